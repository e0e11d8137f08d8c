//! The planner's checks for keys that may be elsewhere: in another node's slot, or on their way.

use rondo_resp::Arguments;
use rondo_sequence::ShardSet;

use super::plan::Planner;
use crate::cluster::Demand;
use crate::command::Control;
use crate::error::ClusterError;
use crate::round::{Action, Call, Guarded};
use crate::slot::shard_of_slot;
use crate::{Command, Flags};

impl Planner<'_> {
    /// What a call runs: itself, or for `EXEC` the queue.
    fn requests_of<'s>(
        &'s self,
        call: &'s Call,
    ) -> impl Iterator<Item = (&'static Command, Arguments<'s>)> {
        let is_exec = call.command.control == Some(Control::Exec);
        let earlier = (is_exec && !self.share.ends_queue).then(|| self.transaction.requests());
        let own = if is_exec { &self.plan.queued[self.share.queued.start..] } else { &[] };
        let own = own.iter().chain((!is_exec).then_some(call));
        let own = own.map(|call| (call.command, self.round.request(call)));
        earlier.into_iter().flatten().chain(own)
    }

    /// Returns the call's slot if that is on the move, so that its keys decide at its position.
    pub fn check_slot(&self, call: &Call, flags: Flags) -> Result<Option<usize>, ClusterError> {
        let (settings, client) = (self.applicant.settings, self.applicant.client);
        let Some(router) = settings.router(client, self.share.flags) else { return Ok(None) };
        let Some(demand) = Demand::of(self.requests_of(call))? else { return Ok(None) };
        Ok(router.judge(demand, flags)?.then_some(demand.slot))
    }

    /// Whether the call may change a key that `MIGRATE` is sending.
    pub fn awaits_transit(&self, call: &Call) -> bool {
        let settings = self.applicant.settings;
        settings.transit.as_ref().is_some_and(|transit| {
            self.requests_of(call)
                .any(|(command, request)| transit.holds(settings, command, request))
        })
    }

    /// Has the shard of `slot` answer a command that is being queued.
    pub fn enqueue_guarded(&mut self, call: Call, flags: Flags, slot: usize) {
        self.share.phase.flags |= flags;
        self.plan.queued.push(call.clone());
        let action = Action::Guarded { call, queued: 0..0, kind: Guarded::Queueing };
        self.push(ShardSet::of(shard_of_slot(slot, self.shard_count)), action);
    }
}
