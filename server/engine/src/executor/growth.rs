//! Refuses the commands of a round that has filled the memory while it ran.

use super::Context;
use crate::admission::{CallSource, NotAdmitted};
use crate::prelude::*;
use crate::round::{Action, Guarded, Round, Step};

impl Context<'_> {
    /// Evicts if that is due, and tells whether the step may run. If not, it has been answered.
    /// The pieces of a split command or transaction always run, since all of them must.
    #[cold]
    pub(super) fn pass_limit(&mut self, round: &Round, step: &Step, reply: &mut Reply) -> bool {
        let (call, queued) = match &step.action {
            Action::Run(_) if step.in_transaction => return true,
            Action::Run(call) | Action::Guarded { call, kind: Guarded::Run, .. } => (call, None),
            Action::Exec { call, queued }
            | Action::Guarded { call, queued, kind: Guarded::Exec } => {
                (call, Some(&round.queued[queued.clone()]))
            }
            _ => return true,
        };
        self.review_growth();
        let calls = queued.unwrap_or(std::slice::from_ref(call));
        let denied_on_oom = calls.iter().find(|call| call.command.flags.contains(Flags::DENYOOM));
        let Some(denied_on_oom) = denied_on_oom.filter(|_| self.is_out_of_memory) else {
            return true;
        };
        let (command, request) = (denied_on_oom.command, round.request(denied_on_oom));
        let Err(NotAdmitted::Refused(mut error @ Error::Cache(_))) =
            self.admit(CallSource::Waiter, command, &request, command.flags)
        else {
            return true;
        };
        if queued.is_some() {
            self.unwatch_caller();
            error = SessionError::ExecRefused(Box::new(error)).into();
        }
        self.refuse(Some(call.command), &error, reply);
        false
    }
}
