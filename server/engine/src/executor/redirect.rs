//! The redirections that an origin cannot decide: those that depend on which keys exist, and those
//! of scripts, waiters and subscribers.

use rondo_config::settings::Router;

use super::Context;
use crate::AllShards;
use crate::prelude::*;
use crate::round::{Guarded, PlannedCall, Round};

/// The fields of a guarded step: its call, the queue of an `EXEC`, and what to do if it passes.
pub(super) type GuardedCall<'r> = (&'r PlannedCall, &'r [PlannedCall], Guarded);

impl Context<'_> {
    fn router(&self) -> Option<Router<'_>> {
        self.settings().router(self.client(), self.caller.flags)
    }

    /// Whether the keys of calls for a migrating slot are here. If not, this answers `call`.
    #[cold]
    pub(super) fn pass_guard(
        &mut self,
        round: &Round,
        (call, queued, kind): GuardedCall,
        reply: &mut Reply,
    ) -> bool {
        let calls = if kind == Guarded::Exec { queued } else { std::slice::from_ref(call) };
        let requests = calls.iter().map(|call| (call.command, round.request(call)));
        let Err(error) = self.require_keys(requests) else { return true };
        let client = Arc::clone(self.client());
        match kind {
            Guarded::Run => {}
            Guarded::Exec => _ = self.unwatch(&client),
            Guarded::Queueing => _ = client.set_flags(ClientFlags::REDIRECTED, true),
        }
        self.refuse(Some(call.command), &error.into(), reply);
        false
    }

    pub(super) fn require_keys<'r>(
        &mut self,
        requests: impl IntoIterator<Item = (&'static Command, Arguments<'r>)>,
    ) -> Result<(), ClusterError> {
        let (mut missing, mut has_any) = (None, false);
        for (command, request) in requests {
            command.for_each_key(request, |key, _| {
                let place = self.place(key);
                match self.find(place) {
                    Some(_) => has_any = true,
                    None => missing = Some(key),
                }
            });
        }
        match missing.zip(self.router()) {
            Some((key, router)) => Err(router.judge_missing(slot_of(key), has_any)),
            None => Ok(()),
        }
    }
}

impl AllShards<'_, '_> {
    /// Ends the waits that this node can no longer serve, in the order in which they began.
    pub(crate) fn redirect_waiters(&mut self) {
        let verdict = |waiter: &Arc<Waiter>| {
            let router = self.settings().router(&waiter.caller.client, waiter.caller.flags)?;
            let slot_request = SlotRequest::of([(waiter.command, waiter.request.all())]).ok()??;
            // A waiter without keys is not redirected, since its work is already under way here.
            let verdict = router.judge_waiter(slot_request.slot, waiter.command.flags).err();
            verdict.filter(|_| !waiter.keys.is_empty()).map(|error| (Arc::clone(waiter), error))
        };
        let waiters = self.shards().flat_map(|shard| shard.blocked.waiters());
        let mut redirected: Vec<_> = waiters.filter_map(verdict).collect();
        redirected.sort_by_key(|(waiter, _)| waiter.ticket);
        for (waiter, error) in redirected {
            self.cancel(&waiter, Some(error.into()));
        }
    }

    /// Ends the subscriptions to the shard channels of slots that have left, and tells the clients.
    pub(crate) fn drop_shard_subscribers(&mut self) {
        let Some((table, map)) = self.subscriber_table().zip(self.slot_map()) else {
            return;
        };
        let mut lost = Vec::new();
        for (name, subscribers) in table.topic(Topic::ShardChannel) {
            if map.has_left(slot_of(name)) {
                let addresses = subscribers.by_core().flat_map(|(_, addresses)| addresses.iter());
                lost.extend(addresses.map(|address| (name.clone(), *address)));
            }
        }
        for (name, address) in lost {
            let client = self.server.client(address.id);
            let count = self.change_subscribers(|table| {
                table.unsubscribe(address, Topic::ShardChannel, &name);
                Some(table.recount(client.as_ref()?, Topic::ShardChannel))
            });
            let Some((client, count)) = client.zip(count) else { continue };
            let mut output = Output::default();
            let mut frame = Reply::new(&mut output, client.flags().protocol());
            frame.push(3);
            frame.bulk("sunsubscribe");
            frame.bulk(name);
            frame.integer(count);
            self.post(address.core, Delivery::Push(address, output));
        }
    }
}
