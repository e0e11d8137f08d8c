//! Answers connections outside the sequence, while a script keeps it past the busy threshold.
//!
//! Rounds are planned as usual, with `BUSY` for all but a few commands, and run at once on an
//! empty shard.

use std::sync::Arc;

use rondo_sequence::{Published, ShardSet};
use rondo_shard::Shard;

use super::Origin;
use crate::Task;
use crate::executor::Worker;

pub struct Lobby {
    worker: Worker,
    shard: Shard,
}

impl Origin {
    pub(super) fn serve_lobby(&mut self) {
        let mut lobby = self.lobby.take().unwrap_or_else(|| {
            let shard = Shard::new(0, self.server.seed, &self.settings);
            Box::new(Lobby { worker: Worker::new(self.core, self.server.seed), shard })
        });
        lobby.shard.settings = Arc::clone(&self.settings);
        self.withdraw_rounds();
        if let Some(flight) = self.plan_round(true) {
            let published =
                Published { number: 0, time_us: self.steady_us, round: Arc::clone(&flight.round) };
            lobby.worker.run_outside_sequence(&self.server, &published, &mut lobby.shard);
            self.land(flight);
        }
        self.lobby = Some(lobby);
    }

    /// Takes back the clients' rounds of which nothing has run, so that they too get an answer.
    fn withdraw_rounds(&mut self) {
        let withdraws = |flight: &mut super::Flight| {
            flight.round.version.is_some() && flight.round.state.make_void()
        };
        let mut withdrawn: Vec<_> = self.flights.extract_if(.., withdraws).collect();
        withdrawn.extend(self.unpublished.pop_front_if(withdraws));
        withdrawn.into_iter().for_each(|flight| self.land(flight));
    }

    pub(super) fn close_lobby(&mut self) {
        if let Some(lobby) = self.lobby.take() {
            let stats = lobby.shard.stats;
            self.outbox.push(Task::new(ShardSet::of(self.core), move |cx| cx.stats().add(&stats)));
        }
    }
}
