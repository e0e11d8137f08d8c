//! The two positions of a `MIGRATE`.

use std::sync::Arc;

use super::Context;
use crate::migration::{Arrival, Transit};
use crate::shard::Waiter;

impl Context<'_> {
    /// The command has all shards and its own round.
    pub(crate) fn begin_transit(&mut self, keys: impl Iterator<Item = Box<[u8]>>) {
        let transit = Arc::new(Transit { keys: keys.collect() });
        self.change_settings(|settings| settings.transit = Some(transit));
    }

    /// Gives the arrival back if its keys may not be deleted yet.
    pub(crate) fn end_transit(&mut self, mut arrival: Arrival) -> Option<Arrival> {
        let settings = self.settings();
        if settings.standing.link_number != arrival.link_number {
            // The keys now follow a master's stream, or have done so since they were sent.
            arrival.gone_keys.clear();
        }
        let is_paused = settings.pause.is_on(self.now_ms) || settings.standing.holds_writes();
        if is_paused && !arrival.gone_keys.is_empty() {
            return Some(arrival);
        }
        self.change_settings(|settings| settings.transit = None);
        self.db = arrival.db;
        for key in &arrival.gone_keys {
            let place = self.place(key);
            self.drop_key(place);
        }
        for seat in 0..self.shards.len() {
            for waiter in self.shards[seat].lines.take_postponed() {
                self.signal_keys(&waiter, false);
            }
        }
        match arrival.error {
            Some(error) => self.resume_with_error(&arrival.deferral, error),
            None => self.resume(&arrival.deferral, |reply| reply.ok()),
        }
        None
    }

    /// Whether running a waiter again could change a key in transit.
    #[inline]
    pub(super) fn is_held_by_transit(&self, waiter: &Waiter) -> bool {
        let settings = self.settings();
        let holds = |transit: &Arc<Transit>| {
            !waiter.keys.is_empty() && transit.holds(settings, waiter.command, waiter.request.all())
        };
        settings.transit.as_ref().is_some_and(holds)
    }
}
