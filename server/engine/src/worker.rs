//! Advances shards through the sequence, for whichever core holds them.

use std::sync::atomic::Ordering;

use rondo_sequence::{Published, ShardSet};

use crate::Context;
use crate::context::Bench;
use crate::position::Position;
use crate::round::{Round, Seat};
use crate::scripts::Runner;
use crate::shard::Shard;

/// A core then turns to its sockets, however fast the others publish.
const ROUNDS_PER_TAKE: usize = 64;

/// What a core keeps for running commands. It is never shared.
pub struct Worker {
    pub core: usize,
    pub(crate) rng: fastrand::Rng,
    /// Made when the core first needs it.
    pub(crate) lua: Option<Box<Runner>>,
}

impl Worker {
    pub(crate) fn new(core: usize, seed: u64) -> Self {
        Worker {
            core,
            lua: None,
            rng: fastrand::Rng::with_seed(seed.wrapping_add(core as u64)).fork(),
        }
    }
}

impl Bench<'_> {
    /// Runs a shard's parts of all published rounds, unless someone else holds the shard.
    pub fn advance(&mut self, shard: usize) {
        let Some(mut seat) = self.server.board.take(shard) else { return };
        for _ in 0..ROUNDS_PER_TAKE {
            let Some(published) = seat.cursor.advance() else { break };
            match self.meet(&published, seat) {
                Some(kept) => seat = kept,
                None => return,
            }
        }
        self.put_down(seat);
    }

    /// Gives the seat back, unless it stays lent to the round's tail.
    fn meet(&mut self, published: &Published<Round>, mut seat: Box<Seat>) -> Option<Box<Seat>> {
        let (round, shard) = (&*published.round, seat.shard.index);
        let is_stale = round.is_stale(&seat.shard.settings);
        if is_stale {
            round.make_void();
        }
        self.run_part(published, shard, &mut [&mut seat.shard]);
        if is_stale || !round.lenders.contains(shard) {
            self.finish(published, 1);
            return Some(seat);
        }
        round.parts[shard].lent.put(seat);
        round.lenders_due.count_down(1).then(|| self.run_tail(published, shard))
    }

    /// Runs the tail as the last lender to arrive, and gives back the seat of `own_shard`.
    fn run_tail(&mut self, published: &Published<Round>, own_shard: usize) -> Box<Seat> {
        let round = &*published.round;
        let take = |shard: usize| round.parts[shard].lent.take().expect("all lenders have arrived");
        let mut seats: Vec<_> = round.lenders.iter().map(take).collect();
        let mut shards: Vec<_> = seats.iter_mut().map(|seat| &mut seat.shard).collect();
        self.run_part(published, round.tail(), &mut shards);
        self.finish(published, seats.len());
        let own_seat =
            seats.swap_remove(seats.partition_point(|seat| seat.shard.index < own_shard));
        seats.into_iter().for_each(|seat| self.put_down(seat));
        own_seat
    }

    pub fn run_part<'s>(
        &'s mut self,
        published: &'s Published<Round>,
        part: usize,
        shards: &mut [&mut Shard],
    ) {
        let slot = &published.round.parts[part];
        if slot.steps.is_empty() || !published.round.begin() {
            return;
        }
        if let Some(tracer) = self.server.tracer.get().filter(|_| published.round.version.is_some())
        {
            for step in &slot.steps {
                let position =
                    Position { round: published.number, index: step.index, ..Position::default() };
                tracer(
                    position,
                    published.time_us - shards[0].settings.clock_set_back_ms * 1000,
                    published.round.callers[step.caller as usize].client.address,
                );
            }
        }
        let mut outcome = slot.outcome.take().unwrap_or_default();
        let bench = Bench { server: self.server, worker: self.worker, attend: self.attend };
        let mailed: ShardSet = match shards {
            [shard] => Context::run_part(bench, published, part, &mut [shard], &mut outcome),
            _ => {
                let mut shards: Vec<_> = shards.iter_mut().map(|shard| &mut **shard).collect();
                Context::run_part(bench, published, part, &mut shards, &mut outcome)
            }
        };
        let effects = &mut outcome.aftermath.effects;
        if !effects.is_empty() {
            effects.round = published.number;
            published.round.has_effects.store(true, Ordering::Relaxed);
            self.server.journal.hand_in(effects, &self.server.memory);
        }
        slot.outcome.put(outcome);
        mailed.iter().for_each(|core| self.server.board.wake(core));
    }

    fn finish(&self, published: &Published<Round>, shard_count: usize) {
        if published.round.shards_due.count_down(shard_count) {
            self.server.board.complete(published.number, published.round.origin);
        }
    }

    fn put_down(&self, seat: Box<Seat>) {
        let due_ms = seat.shard.due_ms();
        self.server.board.put_down(seat, due_ms);
    }
}
