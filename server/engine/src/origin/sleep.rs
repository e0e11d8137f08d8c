//! Whether a core may sleep, and for how long.

use super::Origin;
use crate::io::Driver;
use crate::prelude::*;

impl Origin {
    /// Whether the next turn has work that needs no other core.
    pub fn has_work(&self) -> bool {
        let can_submit = !self.is_stalled() || self.busy_responder.is_some();
        self.connections.has_ready() && can_submit
            || !self.outbox.is_empty() && !self.is_stalled()
            || self.pending_rounds.iter().any(|pending| pending.late_us > 0 && pending.is_small())
    }

    /// Asks to be woken when the frontier moves, if anything here waits for that. Returns whether
    /// so.
    pub fn prepare_to_sleep(&self) -> bool {
        let watches = !self.deliveries.is_empty() || self.awaits_journal();
        if watches {
            self.server.scheduler.watch_frontier(self.core);
        }
        watches
    }

    /// Whether another thread has left something for this core.
    pub fn has_news(&self, watches_frontier: bool) -> bool {
        let (server, inbox) = (&*self.server, &self.server.inboxes[self.core]);
        let mailbox = &server.mailboxes[self.core];
        let is_deliverable =
            |queued: &QueuedDelivery| queued.position.round < self.answerable_frontier();
        self.pending_rounds.iter().any(|pending| self.may_reply(pending))
            || self.awaits_journal() && (!watches_frontier || server.journal.has_work(server))
            || self.has_withheld_news()
            || !mailbox.deliveries.is_empty()
            || !mailbox.disconnections.is_empty()
            || !inbox.feeds.is_empty()
            || !inbox.tasks.is_empty()
            || !inbox.progress.is_empty()
            || !inbox.rounds.is_empty() && !self.is_stalled()
            || !self.paused.is_empty() && self.may_resume()
            || self.deliveries.peek().is_some_and(is_deliverable)
            || server.settings.load().version != self.settings.version
            || server.is_busy() != self.busy_responder.is_some()
            || self.memory_limiter.owes_purge(server)
            || server.is_stopping()
    }

    /// The time left until `alarm_ms`, a Unix time computed under this core's copy of the settings.
    pub fn time_until(&self, alarm_ms: u64, driver: &dyn Driver) -> Duration {
        let alarm_us =
            alarm_ms.saturating_add(self.settings.clock_set_back_ms).saturating_mul(1000);
        let steady_us = self.server.clock.read(|| driver.now_us()).steady_us;
        Duration::from_micros(alarm_us.saturating_sub(steady_us))
    }

    /// The Unix time at which the first timer or pause ends.
    pub fn alarm_ms(&self) -> u64 {
        let timer_ms = self.timers.first().map_or(NEVER, |(due_ms, _)| due_ms.saturating_add(1));
        let others = [
            self.late_journal_due_ms(),
            self.sweep_due_ms(),
            self.idle_trimmer.due_ms(),
            self.budget.review_due_ms,
        ];
        let timer_ms = match others.into_iter().fold(timer_ms, u64::min) {
            NEVER => NEVER,
            // The scheduler takes an alarm of 0 for a core that is awake.
            steady_ms => steady_ms.saturating_sub(self.settings.clock_set_back_ms).max(1),
        };
        let pause = self.settings.pause;
        let awaits_pause = !self.paused.is_empty() && pause.is_on(self.now_ms());
        if awaits_pause { timer_ms.min(pause.end_ms()) } else { timer_ms }
    }
}
