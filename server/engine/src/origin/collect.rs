//! Decides which rounds and deliveries may be answered.

use super::Origin;
use super::pending_round::PendingRound;
use crate::prelude::*;

impl Origin {
    /// Finishes the rounds that may be answered, and hands out the deliveries before the frontier.
    pub fn collect(&mut self) {
        let (server, mailbox) = (&*self.server, &self.server.mailboxes[self.core]);
        let has_deliveries = !self.deliveries.is_empty() || !mailbox.deliveries.is_empty();
        if self.awaits_journal() {
            server.journal.advance(server);
        }
        if has_deliveries || self.pending_rounds.iter().any(|pending| pending.plan.has_reply_modes)
        {
            // The frontier is read first, so that the code below sees everything that precedes it.
            self.frontier = self.answerable_frontier();
            self.deliveries.extend(std::iter::from_fn(|| mailbox.deliveries.pop()));
        }
        while let Some(index) =
            self.pending_rounds.iter().position(|pending| self.may_reply(pending))
        {
            let pending = self.pending_rounds.remove(index);
            self.finish_round(pending);
        }
        self.deliver();
        if self.may_find_journal_late() {
            self.pass_late_journal();
        }
        self.feed_replicas();
    }

    /// The first round whose deliveries have to wait.
    pub(super) fn answerable_frontier(&self) -> u64 {
        if self.is_journaling() {
            self.server.journal.released(true).max(self.frontier)
        } else {
            let frontier = self.server.scheduler.sequence().frontier(self.frontier);
            let unanswered = self.pending_rounds.iter().filter(|pending| !self.may_reply(pending));
            unanswered.map(|pending| pending.number).fold(frontier, u64::min)
        }
    }

    #[inline]
    pub(super) fn is_journaling(&self) -> bool {
        !self.settings.effect_targets.is_empty()
    }

    #[inline]
    pub(super) fn is_complete(&self, pending: &PendingRound) -> bool {
        self.server.scheduler.sequence().is_complete(pending.number)
    }

    #[inline]
    pub(super) fn may_reply(&self, pending: &PendingRound) -> bool {
        self.is_complete(pending) && {
            let has_effects = pending.round.has_effects.load(Ordering::Relaxed);
            !(has_effects || self.is_journaling())
                || pending.number < self.server.journal.released(has_effects)
        }
    }

    #[inline]
    pub(super) fn has_unreleased_round(&self) -> bool {
        self.pending_rounds.iter().any(|it| self.is_complete(it) && !self.may_reply(it))
    }

    /// Whether anything here waits for the journal to move on.
    #[inline]
    pub(super) fn awaits_journal(&self) -> bool {
        self.is_journaling() && !self.deliveries.is_empty()
            || self.has_unreleased_round()
            || self.withholds_for_journal()
    }
}
