//! Chooses among the three ways to run a command: on one shard, in pieces, or under a loan.

use rondo_model::command::KeyFlags;
use rondo_shard::keys::Gathering;

use super::Planner;
use crate::origin::pending_round::ReplyRange;
use crate::prelude::*;
use crate::round::{Action, Guarded, PlannedCall, Round, Step};

impl Planner<'_> {
    /// Adds the steps of a command, and returns the shards that it needs.
    pub fn route(&mut self, call: PlannedCall) -> ShardSet {
        let for_waiters = self.shards_for_waiters(&call);
        if !self.is_guarded
            && !self.in_tail
            && self.shard_count > 1
            && for_waiters.is_empty()
            && let Some(shards) = self.split(&call)
        {
            return shards;
        }
        let shards = self.shards_of(&call).union(for_waiters);
        if self.is_guarded {
            self.push(shards, Action::Guarded { call, queued: 0..0, kind: Guarded::Run });
        } else {
            self.push(shards, Action::Run(call));
        }
        shards
    }

    /// Adds the steps of a command whose route can do without a loan, and returns their shards.
    fn split(&mut self, call: &PlannedCall) -> Option<ShardSet> {
        let arguments = call.request.start + call.command.depth..call.request.end;
        match call.command.route {
            Route::Split { stride, merge } if call.can_split() => {
                let (len, shard_count) = (arguments.len() / stride, self.shard_count);
                let start = |number| arguments.start + number * stride;
                let shard = |requests: &Requests, number| {
                    shard_of(requests.get(start(number)).unwrap_or_default(), shard_count)
                };
                Some(self.push_pieces(call, merge, len, shard, |it| start(it)..start(it + 1)))
            }
            Route::EachShard(merge) => Some(self.push_to_each(call, merge)),
            Route::Gathered => {
                self.end_batch_after_report();
                Some(self.gather(call))
            }
            Route::Cursor(shard_of_cursor, inspect)
                if !inspect(self.round.request(call)).flags.contains(Flags::SESSION) =>
            {
                let cursor = self.round.requests.get(arguments.start)?;
                let Some(shard) = shard_of_cursor(cursor) else { return Some(self.gather(call)) };
                let shard = shard.min(self.shard_count - 1);
                self.push_to(shard, Action::Run(call.clone()));
                Some(ShardSet::of(shard))
            }
            Route::Connection => {
                self.end_batch_after_report();
                None
            }
            _ => None,
        }
    }

    /// A report also shows what lies outside the shards, such as the allocator's total. The
    /// connection's later commands could change that first, on a shard that is ahead.
    fn end_batch_after_report(&mut self) {
        self.quota.commands_max = 0;
    }

    fn gather(&mut self, call: &PlannedCall) -> ShardSet {
        self.round.gatherings.insert(call.request.start, Gathering::new(self.shard_count));
        self.push_to_each(call, Merge::First)
    }

    fn push_to_each(&mut self, call: &PlannedCall, merge: Merge) -> ShardSet {
        let arguments = call.request.start + call.command.depth..call.request.end;
        self.push_pieces(call, merge, self.shard_count, |_, shard| shard, |_| arguments.clone())
    }

    /// Adds `len` pieces, each with its `shard` and its `arguments`, and returns their shards. If
    /// that is only one, it adds the whole call there.
    #[inline]
    fn push_pieces(
        &mut self,
        call: &PlannedCall,
        merge: Merge,
        len: usize,
        shard: impl Fn(&Requests, usize) -> usize,
        arguments: impl Fn(usize) -> Range<usize>,
    ) -> ShardSet {
        let (Round { requests, parts, callers, .. }, ranges) =
            (&mut *self.round, &mut self.plan.reply_ranges);
        let (first_range, mut shards) = (ranges.len(), ShardSet::default());
        ranges.push(ReplyRange::Merge { merge, len: len as u32 });
        // Each piece gets a range of its own, since no processor can predict which would join.
        ranges.extend((0..len).map(|number| {
            let shard = shard(requests, number);
            shards.insert(shard);
            ReplyRange::Run { part: shard as u32, len: 1 }
        }));
        if shards.iter().nth(1).is_none() {
            ranges.truncate(first_range);
            self.push(shards, Action::Run(call.clone()));
            return shards;
        }
        let (caller, in_transaction) = (callers.len() as u32, self.batch.phase.is_open);
        for (number, range) in ranges[first_range + 1..].iter().enumerate() {
            let ReplyRange::Run { part, .. } = *range else { continue };
            let (call, arguments, is_first) = (call.clone(), arguments(number), number == 0);
            let action = Action::Piece { call, arguments, is_first };
            let (index, piece) = (self.index, self.piece + 1 + number as u32);
            parts[part as usize].steps.push(Step { action, caller, index, piece, in_transaction });
        }
        self.round.shards = self.round.shards.union(shards);
        self.piece += len as u32;
        self.plan.step_count += len;
        self.sealed_ranges = self.plan.reply_ranges.len();
        shards
    }

    /// Whether a write may turn out to be large, and so needs a batch of its own. One with no
    /// sources, such as `RESTORE`, can be large only if its request is.
    #[inline(never)]
    pub fn may_be_put_off(&self, command: &Command, request: &Arguments) -> bool {
        const PARSED_BYTES_PER_US: usize = 128;
        let threshold_us = usize::try_from(self.admission.settings.config.offload_threshold_us);
        let (mut stores, mut has_sources) = (false, false);
        command.for_each_key(request.clone(), |_, flags| {
            *(if flags.contains(KeyFlags::OW) { &mut stores } else { &mut has_sources }) = true
        });
        let parsing_us = || request.clone().map(<[u8]>::len).sum::<usize>() / PARSED_BYTES_PER_US;
        stores
            && !self.batch.phase.is_open
            && threshold_us.is_ok_and(|threshold_us| has_sources || parsing_us() >= threshold_us)
    }

    pub fn shards_for_waiters(&self, call: &PlannedCall) -> ShardSet {
        if self.shard_count == 1 {
            return ShardSet::default();
        }
        let (request, in_transaction) = (self.round.request(call), self.batch.phase.is_open);
        self.admission.settings.shards_for_waiters(call.command, request, in_transaction)
    }

    pub fn shards_of(&self, call: &PlannedCall) -> ShardSet {
        if self.shard_count == 1 {
            return ShardSet::of(0);
        }
        if let Route::Connection = call.command.route {
            // A batch that has ended a transaction may still be unwatching keys on any shard.
            let own = self.batch.phase.watched.union(ShardSet::of(self.home));
            return if self.batch.ends_queue { self.server.all_shards() } else { own };
        }
        let request = self.round.request(call);
        if !self.admission.settings.inspect(call.command, request.clone()).keeps_to_its_keys {
            return self.server.all_shards();
        }
        let mut shards = ShardSet::default();
        call.command.for_each_key(request, |key, _| shards.insert(shard_of(key, self.shard_count)));
        shards
    }
}

impl PlannedCall {
    /// Whether it may be split even within a transaction. A request with a key that lacks its value
    /// is not split, so that the handler refuses all of it.
    pub(super) fn can_split(&self) -> bool {
        match self.command.route {
            Route::Split { stride, .. } => {
                (self.request.len() - self.command.depth).is_multiple_of(stride)
            }
            Route::EachShard(_) => true,
            _ => false,
        }
    }
}
