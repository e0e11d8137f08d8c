//! Decides which rounds and letters may be answered.

use std::sync::atomic::Ordering;

use super::Origin;
use super::flight::Flight;

impl Origin {
    /// Lands the rounds that may be answered, and delivers the mail up to the frontier.
    pub fn collect(&mut self) {
        let (server, mailbox) = (&*self.server, &self.server.mailboxes[self.core]);
        let has_mail = !self.letters.is_empty() || !mailbox.letters.is_empty();
        if self.awaits_journal() {
            server.journal.advance(server);
        }
        if has_mail || self.flights.iter().any(|flight| flight.plan.has_fates) {
            // Read first, so that all letters and own rounds before it are seen below.
            self.frontier = self.answerable_frontier();
            self.letters.extend(std::iter::from_fn(|| mailbox.letters.pop()));
        }
        while let Some(index) = self.flights.iter().position(|flight| self.may_land(flight)) {
            let flight = self.flights.remove(index);
            self.land(flight);
        }
        self.deliver();
        self.feed_replicas();
    }

    /// The first round whose letters have to wait.
    pub(super) fn answerable_frontier(&self) -> u64 {
        if self.is_journaling() {
            self.server.journal.released(true).max(self.frontier)
        } else {
            let frontier = self.server.board.sequence().frontier(self.frontier);
            let held = self
                .flights
                .iter()
                .filter(|flight| flight.number < frontier && !self.may_land(flight));
            held.map(|flight| flight.number).min().unwrap_or(frontier)
        }
    }

    #[inline]
    pub(super) fn is_journaling(&self) -> bool {
        !self.settings.effect_targets.is_empty()
    }

    #[inline]
    fn is_complete(&self, flight: &Flight) -> bool {
        self.server.board.sequence().is_complete(flight.number)
    }

    #[inline]
    pub(super) fn may_land(&self, flight: &Flight) -> bool {
        self.is_complete(flight) && {
            let has_effects = flight.round.has_effects.load(Ordering::Relaxed);
            !(has_effects || self.is_journaling())
                || flight.number < self.server.journal.released(has_effects)
        }
    }

    /// Whether anything here waits for the journal to move on.
    #[inline]
    pub(super) fn awaits_journal(&self) -> bool {
        self.is_journaling() && !self.letters.is_empty()
            || self.flights.iter().any(|flight| self.is_complete(flight) && !self.may_land(flight))
    }
}
