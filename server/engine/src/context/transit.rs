//! The two positions of a `MIGRATE`.

use std::sync::Arc;

use rondo_config::settings::Transit;

use crate::AllShards;
use crate::services::migration::Arrival;

impl AllShards<'_, '_> {
    /// The command has its own round.
    pub fn begin_transit(&mut self, keys: impl Iterator<Item = Box<[u8]>>) {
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
        if settings.holds_writes(self.now_ms) && !arrival.gone_keys.is_empty() {
            return Some(arrival);
        }
        self.change_settings(|settings| settings.transit = None);
        self.db = arrival.db;
        for key in &arrival.gone_keys {
            let place = self.place(key);
            self.drop_key(place);
        }
        match arrival.error {
            Some(error) => self.resume_with_error(&arrival.deferral, error),
            None => self.resume(&arrival.deferral, |reply| reply.ok()),
        }
        None
    }
}
