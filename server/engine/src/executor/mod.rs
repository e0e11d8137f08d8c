//! Runs the parts of rounds, for whichever core holds their shards.
//!
//! The rest of the engine uses only [`Worker`]. `run` takes a part step by step, and the other
//! files each add one concern to that: prefetching, waiters, redirections, timing, traffic.

mod access;
mod blocking;
mod growth;
mod hotkeys;
mod observe;
mod offload;
mod pieces;
mod prefetcher;
mod redirect;
mod repeated;
mod run;
mod traffic;
mod walks;

use rondo_sequence::Executor;
pub(crate) use traffic::needs_measuring;

use crate::prelude::*;
use crate::round::Round;
use crate::scripts::ScriptEngine;
use crate::{Context, Server};

/// What a core keeps for running commands. It is never shared.
pub(crate) struct Worker {
    core: usize,
    rng: fastrand::Rng,
    /// Made when the core first needs it.
    pub(crate) lua: Option<Box<ScriptEngine>>,
}

impl Worker {
    pub(crate) fn new(core: usize, seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed.wrapping_add(core as u64)).fork();
        Worker { core, rng, lua: None }
    }

    /// Runs the published parts of those of `shards` that nobody holds. A busy script calls
    /// `poll_sockets`, so that the core's clients are still answered.
    #[inline]
    pub fn advance(&mut self, server: &Server, shards: ShardSet, poll_sockets: &mut dyn FnMut()) {
        let mut executor = CoreExecutor { server, worker: self, poll_sockets };
        shards.iter().for_each(|shard| server.scheduler.advance(shard, &mut executor));
    }

    /// Runs a round that was never published on a stand-in for the shards.
    pub fn run_unpublished(
        &mut self,
        server: &Server,
        round: &Published<Round>,
        shard: &mut Shard,
    ) {
        let mut executor = CoreExecutor { server, worker: self, poll_sockets: &mut || () };
        executor.run_part(round, 0, &mut [shard]);
    }
}

/// What a core lends to the steps that it runs.
struct CoreExecutor<'a> {
    server: &'a Server,
    worker: &'a mut Worker,
    poll_sockets: &'a mut dyn FnMut(),
}

impl CoreExecutor<'_> {
    fn run_part(&mut self, published: &Published<Round>, part: usize, shards: &mut [&mut Shard]) {
        let Published { number, time_us, round } = published;
        let slot = &round.parts[part];
        if slot.steps.is_empty() || !round.state.begin() {
            return;
        }
        let settings = &shards[0].settings;
        debug_assert!(
            round.version.is_none_or(|version| version == settings.version),
            "a round that was planned under stale settings runs nowhere"
        );
        let set_back_ms = settings.clock_set_back_ms;
        let mut outcome = slot.outcome.take().unwrap_or_default();
        let CoreExecutor { server, worker, poll_sockets } = self;
        let executor = CoreExecutor { server, worker, poll_sockets: *poll_sockets };
        let cores_to_wake: ShardSet = match shards {
            [shard] => Context::run_part(executor, published, part, &mut [shard], &mut outcome),
            _ => {
                let mut shards: Vec<_> = shards.iter_mut().map(|shard| &mut **shard).collect();
                Context::run_part(executor, published, part, &mut shards, &mut outcome)
            }
        };
        if let Some(tracer) = self.server.tracer.get().filter(|_| round.version.is_some()) {
            let wall_us = time_us - set_back_ms * 1000;
            let offloads = outcome.follow_up.offloads.iter().map(|(offload, _)| offload);
            let put_off =
                Vec::from_iter(offloads.filter(|it| it.is_write).map(|it| it.position.index));
            for step in slot.steps.iter().filter(|step| !put_off.contains(&step.index)) {
                let position =
                    Position { round: *number, index: step.index, ..Position::default() };
                tracer(position, wall_us, round.callers[step.caller as usize].client.address);
            }
        }
        if let Some(auditor) = self.server.auditor.get() {
            shards.iter().for_each(|shard| auditor(self.server, shard));
        }
        let (effects, markers) = (&mut outcome.effects, &mut outcome.follow_up.markers);
        if !(effects.is_empty() && markers.is_empty()) {
            debug_assert!(
                round.is_outside_sequence || !self.server.scheduler.sequence().is_complete(*number),
                "effects reach the journal before the frontier passes their round"
            );
            effects.round = *number;
            // Only the first part writes, since every part reads the fields beside it.
            if !round.has_effects.load(Ordering::Relaxed) {
                round.has_effects.store(true, Ordering::Relaxed);
            }
            self.server.journal.hand_in(effects, markers);
        }
        slot.outcome.put(outcome);
        cores_to_wake.iter().for_each(|core| self.server.scheduler.wake(core));
    }
}

impl Executor<Round, Shard> for CoreExecutor<'_> {
    fn is_stale(round: &Round, shard: &Shard) -> bool {
        round.is_stale(&shard.settings)
    }

    fn due_ms(shard: &Shard) -> u64 {
        shard.due_ms().min(shard.compressor.due_ms())
    }

    fn execute_part(&mut self, published: &Published<Round>, shard: &mut Shard) {
        self.run_part(published, shard.index, &mut [shard]);
    }

    fn execute_tail(&mut self, published: &Published<Round>, shards: &mut [&mut Shard]) {
        self.run_part(published, published.round.tail(), shards);
    }
}
