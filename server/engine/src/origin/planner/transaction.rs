//! `MULTI` to `EXEC`. Commands are queued at the origin, and reach the shards only with `EXEC`.

use rondo_model::slot::shard_of_slot;

use super::Planner;
use crate::origin::connection::Phase;
use crate::origin::pending_round::ReplyRange;
use crate::prelude::*;
use crate::round::{Action, Guarded, PlannedCall};

impl Planner<'_> {
    pub fn enqueue(&mut self, call: PlannedCall, flags: Flags) {
        self.add_to_queue(call, flags);
        self.plan.reply_ranges.push(ReplyRange::Queued);
    }

    /// Queues a command for a migrating slot. Its shard answers, since only it knows where the keys
    /// are.
    pub fn enqueue_guarded(&mut self, call: PlannedCall, flags: Flags, slot: usize) {
        self.add_to_queue(call.clone(), flags);
        let action = Action::Guarded { call, queued: 0..0, kind: Guarded::Queueing };
        self.push(ShardSet::of(shard_of_slot(slot, self.shard_count)), action);
    }

    fn add_to_queue(&mut self, call: PlannedCall, flags: Flags) {
        self.batch.phase.flags = self.batch.phase.flags.combined_with(flags);
        self.plan.queued.push(call);
    }

    /// The commands that `EXEC` would run now.
    pub fn queue(&self) -> impl Iterator<Item = (&'static Command, Arguments<'_>)> {
        let earlier = (!self.batch.ends_queue).then(|| self.transaction.requests());
        let own = self.plan.queued[self.batch.queued.start..].iter();
        let own = own.map(|call| (call.command, self.round.request(call)));
        earlier.into_iter().flatten().chain(own)
    }

    pub fn control(&mut self, control: Control, call: PlannedCall) {
        let Phase { is_open, is_spoiled, .. } = self.batch.phase;
        let refusal = match control {
            Control::Multi if is_open => SessionError::NestedMulti,
            Control::Watch if is_open => SessionError::WatchInsideMulti,
            Control::Exec if !is_open => SessionError::WithoutMulti("EXEC"),
            Control::Discard if !is_open => SessionError::WithoutMulti("DISCARD"),
            Control::Exec if is_spoiled => {
                self.end_transaction();
                SessionError::ExecAborted
            }
            Control::Exec => return self.exec(call),
            Control::Unwatch if is_open => return self.enqueue(call, Flags::PERMITS),
            Control::Multi => {
                self.route(call);
                return (self.batch.phase.is_open, self.batch.phase.flags) = (true, Flags::PERMITS);
            }
            Control::Watch => {
                let mut shards = self.route(call);
                if self.round.is_outside_sequence {
                    shards = self.server.all_shards();
                }
                return self.batch.phase.watched = self.batch.phase.watched.union(shards);
            }
            Control::Quit => {
                self.push(self.shards_to_leave(), Action::Run(call));
                return self.end_transaction();
            }
            Control::Unwatch | Control::Discard | Control::Reset => {
                self.route(call);
                return self.end_transaction();
            }
        };
        self.push_refusal(Some(call.command), refusal.into());
    }

    /// Drops the queued commands and unwatches all keys.
    pub fn end_transaction(&mut self) {
        let watched = self.take_phase().watched;
        if self.round.is_outside_sequence && !watched.is_empty() {
            self.push_to(self.home, Action::Unwatch);
        } else {
            watched.iter().for_each(|shard| self.push_to(shard, Action::Unwatch));
        }
    }

    fn take_phase(&mut self) -> Phase {
        self.plan.queued.truncate(self.batch.queued.start);
        self.batch.ends_queue = true;
        std::mem::take(&mut self.batch.phase)
    }

    fn exec(&mut self, call: PlannedCall) {
        let start = self.round.queued.len();
        if !self.batch.ends_queue {
            self.transaction.copy_queue(&mut self.round.requests, &mut self.round.queued);
        }
        self.round.queued.extend_from_slice(&self.plan.queued[self.batch.queued.start..]);
        let queued = start..self.round.queued.len();

        let Phase { watched, flags, .. } = self.batch.phase;
        let mut is_whole =
            self.in_tail || !watched.is_empty() || flags.intersects(Flags::SESSION | Flags::ALONE);
        let is_limited = self.admission.settings.has_memory_limit();
        let mut shards = watched;
        for call in &self.round.queued[queued.clone()] {
            let for_waiters = self.shards_for_waiters(call);
            let needed = self.shards_of(call).union(for_waiters);
            is_whole |= needed.len() > 1 && !(call.can_split() && for_waiters.is_empty());
            // Only an unsplit transaction checks the ACL again for each command.
            is_whole |= !self.admission.is_allowed(call.command, &self.round.request(call));
            // A split one cannot be refused for memory, whatever earlier commands have stored.
            let may_store_much =
                call.command.flags & (Flags::DENYOOM | Flags::BRIEF) == Flags::DENYOOM;
            is_whole |=
                is_limited && may_store_much && !matches!(call.command.route, Route::Split { .. });
            shards = shards.union(needed);
            // A function may have been replaced since its call was queued.
            self.round.may_publish |= matches!(call.command.route, Route::Script(_));
        }
        if self.is_guarded {
            self.push(shards, Action::Guarded { call, queued, kind: Guarded::Exec });
        } else if is_whole || shards.len() < 2 {
            self.push(shards, Action::Exec { call, queued });
        } else {
            self.push(ShardSet::default(), Action::OpenExec { call, len: queued.len() });
            queued.for_each(|index| _ = self.route(self.round.queued[index].clone()));
        }
        self.take_phase();
    }
}
