//! The steps of a `MIGRATE` that run in the sequence: marking its keys, and deleting them.

use rondo_config::settings::MigratingKeys;
use rondo_model::Event;

use crate::AllShards;
use crate::prelude::*;
use crate::services::migration::MigrateCompletion;

impl AllShards<'_, '_> {
    /// Marks `keys` as migrating. The calling command must be alone in its round.
    pub fn begin_migration(&mut self, keys: impl Iterator<Item = Box<[u8]>>) {
        let migrating_keys = Arc::new(MigratingKeys { keys: keys.collect() });
        self.change_settings(|settings| settings.migrating_keys = Some(migrating_keys));
    }

    /// Returns `completion` if writes are paused, since its keys may not be deleted yet.
    pub(crate) fn end_migration(
        &mut self,
        mut completion: MigrateCompletion,
    ) -> Option<MigrateCompletion> {
        let settings = self.settings();
        if settings.replication_state.link_number != completion.link_number {
            // The keys now follow a master's stream, or have done so since they were sent.
            completion.gone_keys.clear();
        }
        if settings.holds_writes(self.now_ms) && !completion.gone_keys.is_empty() {
            return Some(completion);
        }
        self.change_settings(|settings| settings.migrating_keys = None);
        self.db = completion.db;
        for key in &completion.gone_keys {
            let place = self.place(key);
            self.drop_key(place, Some(Event::DEL));
        }
        match completion.error {
            Some(error) => self.resume_with_error(&completion.deferral, error),
            None => self.resume(&completion.deferral, |reply| reply.ok()),
        }
        None
    }
}
