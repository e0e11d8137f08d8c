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

pub struct BusyResponder {
    worker: Worker,
    shard: Shard,
}

impl Origin {
    pub(super) fn answer_while_busy(&mut self) {
        let mut busy_responder = self.busy_responder.take().unwrap_or_else(|| {
            let shard = Shard::new(0, self.server.seed, &self.settings);
            Box::new(BusyResponder { worker: Worker::new(self.core, self.server.seed), shard })
        });
        busy_responder.shard.settings = Arc::clone(&self.settings);
        self.withdraw_rounds();
        if let Some(pending) = self.plan_round(true) {
            let published =
                Published { number: 0, time_us: self.steady_us, round: Arc::clone(&pending.round) };
            busy_responder.worker.run_outside_sequence(
                &self.server,
                &published,
                &mut busy_responder.shard,
            );
            self.finish_round(pending);
        }
        self.busy_responder = Some(busy_responder);
    }

    /// Takes back the clients' rounds of which nothing has run, so that they too get an answer.
    fn withdraw_rounds(&mut self) {
        let withdraws = |pending: &mut super::PendingRound| {
            pending.round.version.is_some() && pending.round.state.make_void()
        };
        let mut withdrawn: Vec<_> = self.pending_rounds.extract_if(.., withdraws).collect();
        withdrawn.extend(self.unpublished.pop_front_if(withdraws));
        withdrawn.into_iter().for_each(|pending| self.finish_round(pending));
    }

    pub(super) fn stop_answering_busy(&mut self) {
        if let Some(busy_responder) = self.busy_responder.take() {
            let stats = busy_responder.shard.stats;
            self.outbox.push(Task::new(ShardSet::of(self.core), move |cx| cx.stats().add(&stats)));
        }
    }
}
