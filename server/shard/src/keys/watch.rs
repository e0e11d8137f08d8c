//! `WATCH`, on the held shards.

use rondo_model::client::{Client, registration_bytes};

use super::Keys;

impl Keys<'_> {
    pub fn add_watch(&mut self, key: &[u8]) {
        let (place, id) = (self.place(key), self.client().id());
        let deadline_ms =
            self.find(place).and_then(|slot| self.keyspace(place).entry(slot).deadline_ms());
        if self.shards[place.local_index].watches.add(id, self.db, key, deadline_ms) {
            self.client().activity.watched_keys.add(1);
            self.client().buffers.registered_bytes.add(registration_bytes(key));
        }
    }

    /// Returns whether all keys that the client watched are as they were.
    pub fn unwatch(&mut self, client: &Client) -> bool {
        let mut is_intact = true;
        for shard in self.shards.iter_mut().filter(|shard| shard.watches.key_count() > 0) {
            is_intact &= !shard.watches.is_spoiled(client.id(), self.now_ms);
            for (_, key) in shard.watches.remove(client.id()) {
                client.activity.watched_keys.subtract(1);
                client.buffers.registered_bytes.subtract(registration_bytes(&key));
            }
        }
        is_intact
    }
}
