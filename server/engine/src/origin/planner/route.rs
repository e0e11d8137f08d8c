//! Chooses among the three ways to run a command: on one shard, in pieces, or under a loan.

use super::Planner;
use crate::origin::pending_round::ReplyRange;
use crate::prelude::*;
use crate::round::{Action, Guarded, PlannedCall};

impl Planner<'_> {
    /// Adds the steps of a command, and returns the shards that it needs.
    pub fn route(&mut self, call: PlannedCall) -> ShardSet {
        let for_waiters = self.shards_for_waiters(&call);
        if !self.is_guarded
            && !self.in_tail
            && self.shard_count > 1
            && for_waiters.is_empty()
            && call.can_split()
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

    /// Adds the pieces of a command and returns their shards, unless one shard has all its keys.
    fn split(&mut self, call: &PlannedCall) -> Option<ShardSet> {
        let arguments = call.request.start + call.command.depth..call.request.end;
        match call.command.route {
            Route::Split { stride, merge } => {
                let piece = |planner: &Self, number: usize| {
                    let start = arguments.start + number * stride;
                    let key = planner.round.requests.get(start).unwrap_or_default();
                    (shard_of(key, planner.shard_count), start..start + stride)
                };
                let len = arguments.len() / stride;
                let first_shard = (len > 1).then(|| piece(self, 0).0)?;
                let is_spread = (1..len).any(|number| piece(self, number).0 != first_shard);
                is_spread.then(|| self.push_pieces(call, merge, len, piece))
            }
            Route::EachShard(merge) => {
                let piece = |_: &Self, shard| (shard, arguments.clone());
                Some(self.push_pieces(call, merge, self.shard_count, piece))
            }
            Route::Keys | Route::AllShards | Route::Inspected(_) | Route::Script(_) => None,
        }
    }

    /// `piece` gives the shard and the arguments of each.
    #[inline]
    fn push_pieces(
        &mut self,
        call: &PlannedCall,
        merge: Merge,
        len: usize,
        piece: impl Fn(&Self, usize) -> (usize, Range<usize>),
    ) -> ShardSet {
        let mut shards = ShardSet::default();
        self.plan.reply_ranges.push(ReplyRange::Merge { merge, len: len as u32 });
        for number in 0..len {
            let (shard, arguments) = piece(self, number);
            shards.insert(shard);
            let is_first = number == 0;
            self.push_to(shard, Action::Piece { call: call.clone(), arguments, is_first });
        }
        self.sealed_ranges = self.plan.reply_ranges.len();
        shards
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
    /// A request with a key that lacks its value is not split, so that the handler refuses all of
    /// it.
    pub(super) fn can_split(&self) -> bool {
        match self.command.route {
            Route::Split { stride, .. } => {
                (self.request.len() - self.command.depth).is_multiple_of(stride)
            }
            Route::EachShard(_) => true,
            Route::Keys | Route::AllShards | Route::Inspected(_) | Route::Script(_) => false,
        }
    }
}
