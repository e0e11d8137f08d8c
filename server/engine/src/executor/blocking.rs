//! Commands that wait for keys, first come first served.
//!
//! A waiter is served by running its command again, right after the write that may feed it. A
//! client's write has borrowed the shards that this needs: see `CrossShardKeys`. Expiry, eviction
//! and a master's stream have not, so after them the queue stops, and the origin publishes a re-run
//! under a loan. Only its queues say whether a client still waits, so a re-run or a cancellation
//! that comes too late finds nothing to do.

use std::ops::Bound;

use rondo_shard::state::Walking;

use super::Context;
use crate::AllShards;
use crate::admission::{CallSource, NotAdmitted};
use crate::prelude::*;

impl Context<'_> {
    /// Blocks the caller if the command that has just run asked for that.
    #[inline]
    pub(super) fn block_if_requested<'r>(
        &mut self,
        command: &'static Command,
        request: impl FnOnce() -> Arguments<'r>,
    ) {
        if let Some(wait) = self.waiting.wait_request.take() {
            self.block_caller(*wait, command, request());
        }
    }

    /// Lists a blocking request's keys in the settings, so that later writes to them borrow the
    /// shards that serving it needs. The planner gave the request all shards if any key is new.
    pub(super) fn list_cross_shard_keys(&mut self, command: &'static Command, request: Arguments) {
        let Some(mut all) =
            self.all_shards().filter(|all| all.settings().must_list_keys(command, &request))
        else {
            return;
        };
        let (mut keys, shard_count) = (all.settings().cross_shard_keys.clone(), all.shards.len());
        if keys.is_due_for_pruning() {
            let waiters = all.shards().flat_map(|shard| shard.blocked.waiters());
            keys.prune(waiters.map(|waiter| (waiter.command, waiter.request.all())), shard_count);
        }
        keys.add(command, request, shard_count);
        all.amend_settings(|settings| settings.cross_shard_keys = keys);
    }

    fn block_caller(&mut self, wait: Wait, command: &'static Command, request: Arguments) {
        let mut shards = ShardSet::default();
        let mut add = |key| shards.insert(shard_of(key, self.server.shard_count()));
        command.for_each_key(request.clone(), |key, _| add(key));
        wait.keys.all().for_each(add);
        if wait.keys.is_empty() {
            shards.insert(self.shards[0].index);
        }
        let waiter = Arc::new(Waiter {
            caller: Caller::clone(&self.caller),
            command,
            request: request.clone().collect(),
            arguments: wait.arguments.unwrap_or_else(|| request.skip(command.depth).collect()),
            keys: wait.keys,
            shards,
            kind: wait.kind,
            stops_queue: wait.stops_queue,
            deadline_ms: wait.deadline_ms.map(|deadline_ms| self.steady_ms(deadline_ms)),
            ticket: self.position,
            walking: self.waiting.walker.take().map(Walking::start),
        });
        for key in waiter.keys.all() {
            self.keys.shards[self.keys.local_index_of(key)].blocked.join(key, &waiter);
        }
        if waiter.keys.is_empty() {
            self.shards[0].blocked.admit(&waiter);
        }
        // The call counts when it is answered.
        self.stats().commands[command.id].calls -= 1;
        self.server.set_blocked(self.client(), true);
        self.resume_walk(&waiter);
        self.follow_up.blocked.push(waiter);
        self.set_alarm(wait.retry_ms);
    }

    pub(super) fn set_alarm(&mut self, retry_ms: Option<u64>) {
        if let Some(retry_ms) = retry_ms {
            let address = self.client().address;
            let alarm = Delivery::Alarm(address, self.steady_ms(retry_ms));
            self.post(address.core, alarm);
        }
    }

    /// Ends a wait with `error` or a timeout, unless it has ended. The waiter's shards must be
    /// held.
    pub(crate) fn cancel(&mut self, waiter: &Arc<Waiter>, error: Option<Error>) {
        if !self.still_waits(waiter) {
            return;
        }
        let mut answer = Output::default();
        let mut reply = Reply::new(&mut answer, waiter.caller.flags.protocol());
        match error {
            Some(error) => self.fail(waiter.command, &error, &mut reply),
            None => {
                let db = std::mem::replace(&mut self.db, waiter.caller.db);
                let mut args = Args::new(waiter.command, waiter.arguments.all());
                match self.server.handlers[waiter.command.id].on_timeout {
                    Some(handler) => {
                        if let Err(error) = handler.run(self, &mut args, &mut reply) {
                            self.fail(waiter.command, &error, &mut reply)
                        }
                    }
                    None => reply.null_array(),
                }
                self.db = db;
            }
        }
        if !waiter.caller.client.flags().contains(ClientFlags::CLOSING) {
            self.count_answer(waiter, self.clock_ns(), answer.len());
        }
        self.answer(waiter, answer);
        // If it kept its queue's alarm, the next waiter has to run again to take that over.
        self.signal_keys(waiter, waiter.stops_queue);
    }

    pub(super) fn still_waits(&self, waiter: &Arc<Waiter>) -> bool {
        self.waiter(waiter.caller.client.id()).is_some_and(|known| Arc::ptr_eq(&known, waiter))
    }

    pub(crate) fn answer(&mut self, waiter: &Waiter, answer: Output) {
        let position = self.next_position();
        self.answer_at(position, waiter, answer);
    }

    fn answer_at(&mut self, position: Position, waiter: &Waiter, answer: Output) {
        if waiter.keys.is_empty() {
            self.shards.iter_mut().for_each(|shard| shard.blocked.dismiss(waiter));
        }
        for key in waiter.keys.all() {
            self.keys.shards[self.keys.local_index_of(key)].blocked.leave(key, waiter);
        }
        let client = &waiter.caller.client;
        self.server.set_blocked(client, false);
        self.post_at(position, client.address.core, Delivery::Answer(client.address, answer));
    }

    /// Serves the queues that the command or transaction at this position has signalled.
    #[inline]
    pub(super) fn serve_waiters(&mut self) {
        while let Some((local_index, db, key)) = self.waiting.signalled.pop_front() {
            self.serve_queue(local_index, db, &key);
        }
    }

    fn serve_queue(&mut self, local_index: usize, db: usize, key: &[u8]) {
        (self.db, self.is_nested, self.position.piece) = (db, false, Position::WAITERS);
        self.shards[local_index].blocked.open(db, key);
        let (place, mut after) = (self.place(key), Bound::Unbounded);
        loop {
            let kind =
                self.find(place).map(|slot| self.keyspace(place).entry(slot).content().kind());
            let Some(waiter) = self.shards[local_index].blocked.next(db, key, after, kind) else {
                return;
            };
            after = Bound::Excluded(waiter.ticket);
            if waiter.caller.client.flags().contains(ClientFlags::CLOSING) {
                continue;
            }
            if !self.held().covers(waiter.shards) {
                self.shards[local_index].blocked.hold(key, &waiter);
                return self.follow_up.reruns.push(waiter);
            }
            self.caller = Cow::Owned(waiter.caller.clone());
            let refusal = match self.admit_again(&waiter) {
                Ok(()) => None,
                Err(NotAdmitted::Refused(error)) => Some(error),
                Err(NotAdmitted::Postponed) => return self.postpone(local_index, key, waiter),
            };
            self.shards[local_index].blocked.mark_tried(key, &waiter);
            if !self.run_again(&waiter, refusal) && waiter.stops_queue {
                return;
            }
        }
    }

    fn admit_again(&mut self, waiter: &Waiter) -> Result<(), NotAdmitted> {
        let Waiter { command, request, .. } = waiter;
        self.admit(CallSource::Waiter, command, &request.all(), command.flags)?;
        Ok(())
    }

    /// Stops a queue at a waiter, until the settings change or the pause runs out.
    fn postpone(&mut self, local_index: usize, key: &[u8], waiter: Arc<Waiter>) {
        self.shards[local_index].blocked.hold(key, &waiter);
        self.shards[local_index].blocked.postpone(waiter);
        let pause = self.settings().pause;
        // An alarm fires once its millisecond is over.
        self.set_alarm((self.now_ms < pause.until_ms).then(|| pause.until_ms - 1));
    }

    /// Returns whether the waiter is answered.
    fn run_again(&mut self, waiter: &Waiter, refusal: Option<Error>) -> bool {
        self.waiting.served = Some(waiter.ticket);
        let started_ns = self.clock_ns();
        // The position is taken first, so that the answer precedes any push that the command
        // causes.
        let position = self.next_position();
        let mut answer = Output::default();
        let mut reply = Reply::new(&mut answer, waiter.caller.flags.protocol());
        match refusal {
            None => {
                self.invoke(waiter.command, || None, waiter.arguments.all(), true, &mut reply);
                if self.waiting.wait_request.is_none() {
                    let reply_bytes = reply.output().len();
                    self.waiting.served_ns += self.count_answer(waiter, started_ns, reply_bytes);
                }
            }
            Some(error) => self.refuse(Some(waiter.command), &error, &mut reply),
        }
        self.waiting.served = None;
        if let Some(wait) = self.waiting.wait_request.take() {
            self.set_alarm(wait.retry_ms);
            return false;
        }
        self.answer_at(position, waiter, answer);
        // Its other queues may have stopped for it.
        if waiter.shards.len() > 1 {
            self.signal_keys(waiter, false);
        }
        true
    }
}

impl AllShards<'_, '_> {
    /// Ends a client's wait with `error`, or else as a timeout. Returns whether it waited. A
    /// command that walks the keyspace is running, and goes on.
    pub fn unblock(&mut self, id: ClientId, error: Option<Error>) -> bool {
        let waiter = self.waiter(id).filter(|waiter| waiter.walking.is_none());
        waiter.inspect(|waiter| self.cancel(waiter, error)).is_some()
    }

    /// Tries the postponed waiters again, since new settings may admit them.
    pub(crate) fn retry_postponed_waiters(&mut self) {
        let postponed = self.shards.iter_mut().flat_map(|shard| shard.blocked.take_postponed());
        let mut waiters = Vec::from_iter(postponed);
        waiters.sort_by_key(|waiter| waiter.ticket);
        waiters.iter().for_each(|waiter| self.signal_keys(waiter, false));
    }
}
