//! Refuses the commands of a round that has filled the memory while it ran, and keeps the limits
//! of prefixes.

use super::Context;
use crate::Task;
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
        if !self.may_refuse_for_memory() {
            return true;
        }
        let calls = queued.unwrap_or(std::slice::from_ref(call)).iter();
        let mut growing = calls.filter(|call| call.command.flags.contains(Flags::DENYOOM));
        let refusal = growing.find_map(|call| {
            let (command, request) = (call.command, round.request(call));
            match self.admit(CallSource::Waiter, command, &request, command.flags) {
                Err(NotAdmitted::Refused(error @ Error::Cache(_))) => Some(error),
                _ => None,
            }
        });
        let Some(mut error) = refusal else { return true };
        if queued.is_some() {
            self.unwatch_caller();
            error = SessionError::ExecRefused(Box::new(error)).into();
        }
        self.refuse(Some(call.command), &error, reply);
        false
    }

    /// Ends a part. What its shards cannot evict from a prefix is left to a task with all shards.
    #[cold]
    pub(super) fn keep_prefix_limits(&mut self) {
        self.trim_grown_prefixes();
        self.serve_waiters();
        if self.must_trim_prefixes()
            && !self.settings().prefixes.is_trimming.swap(true, Ordering::Relaxed)
        {
            self.follow_up.tasks.push(Task::with_all_shards(self.server, |cx| {
                cx.settings().prefixes.is_trimming.store(false, Ordering::Relaxed);
                cx.trim_prefixes(usize::MAX);
            }));
        }
    }
}
