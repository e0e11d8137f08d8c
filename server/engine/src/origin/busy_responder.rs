//! Answers connections outside the sequence, while a script keeps it past the busy threshold.
//!
//! Rounds are planned as usual, with `BUSY` for all but a few commands, and run at once on an
//! empty shard.

use super::Origin;
use crate::Task;
use crate::executor::Worker;
use crate::prelude::*;

pub struct BusyResponder {
    worker: Worker,
    shard: Shard,
}

impl Origin {
    pub(super) fn answer_while_busy(&mut self) {
        let mut responder = self.busy_responder.take().unwrap_or_else(|| {
            let shard = Shard::new(0, self.server.seed, &self.settings);
            Box::new(BusyResponder { worker: Worker::new(self.core, self.server.seed), shard })
        });
        responder.shard.settings = Arc::clone(&self.settings);
        self.withdraw_rounds();
        if let Some(pending) = self.plan_round(true) {
            let published =
                Published { number: 0, time_us: self.steady_us, round: &*pending.round };
            responder.worker.run_unpublished(&self.server, &published, &mut responder.shard);
            self.finish_round(pending);
        }
        self.busy_responder = Some(responder);
    }

    /// Cancels the clients' rounds that have not begun, so that they too are answered `BUSY`.
    fn withdraw_rounds(&mut self) {
        let withdraws = |pending: &mut super::PendingRound| {
            pending.round.version.is_some() && pending.round.state.make_void()
        };
        let mut withdrawn: Vec<_> = self.pending_rounds.extract_if(.., withdraws).collect();
        withdrawn.extend(self.unpublished.pop_front_if(withdraws));
        withdrawn.into_iter().for_each(|pending| self.finish_round(pending));
    }

    pub(super) fn stop_answering_busy(&mut self) {
        if let Some(responder) = self.busy_responder.take() {
            let stats = responder.shard.stats;
            self.outbox.push(Task::new(ShardSet::of(self.core), move |cx| cx.stats().add(&stats)));
        }
    }
}
