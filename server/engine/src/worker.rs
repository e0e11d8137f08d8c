//! Advances shards through the sequence, for whichever core holds them.

use std::sync::atomic::Ordering;

use rondo_sequence::{Executor, Published, RoundState, ShardSet};

use crate::Context;
use crate::context::Bench;
use crate::position::Position;
use crate::round::Round;
use crate::scripts::Runner;
use crate::shard::Shard;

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
        self.server.board.advance(shard, self);
    }

    pub fn run_part<'s>(
        &'s mut self,
        published: &'s Published<Round>,
        part: usize,
        shards: &mut [&mut Shard],
    ) {
        let slot = &published.round.parts[part];
        if slot.steps.is_empty() || !published.round.state.begin() {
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
            self.server.journal.hand_in(effects);
        }
        slot.outcome.put(outcome);
        mailed.iter().for_each(|core| self.server.board.wake(core));
    }
}

impl Executor<Round, Shard> for Bench<'_> {
    fn state(round: &Round) -> &RoundState<Round, Shard> {
        &round.state
    }

    fn is_stale(round: &Round, shard: &Shard) -> bool {
        round.is_stale(&shard.settings)
    }

    fn due_ms(shard: &Shard) -> u64 {
        shard.due_ms()
    }

    fn execute_part(&mut self, published: &Published<Round>, shard: &mut Shard) {
        self.run_part(published, shard.index, &mut [shard]);
    }

    fn execute_tail(&mut self, published: &Published<Round>, shards: &mut [&mut Shard]) {
        self.run_part(published, published.round.tail(), shards);
    }
}
