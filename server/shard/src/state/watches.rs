//! The marks that `WATCH` leaves on a shard's keys.

use foldhash::{HashMap, HashSet};
use rondo_model::client::ClientId;

use super::key_map::KeyMap;

#[derive(Default)]
struct Watcher {
    keys: Vec<(usize, Box<[u8]>)>,
    /// The time from which `EXEC` must fail: 0 once a watched key has changed, or else just after
    /// the earliest deadline of a watched key.
    dirty_from_ms: Option<u64>,
}

#[derive(Default)]
pub struct Watches {
    by_key: KeyMap<HashSet<ClientId>>,
    by_client: HashMap<ClientId, Watcher>,
}

impl Watches {
    #[inline]
    pub fn key_count(&self) -> usize {
        self.by_key.len()
    }

    /// Returns whether the client did not yet watch the key.
    pub fn add(&mut self, id: ClientId, db: usize, key: &[u8], deadline_ms: Option<u64>) -> bool {
        let is_new = self.by_key.get_or_default(db, key).insert(id);
        if is_new {
            let watcher = self.by_client.entry(id).or_default();
            watcher.keys.push((db, key.into()));
            let expiry_ms = deadline_ms.map(|deadline_ms| deadline_ms + 1);
            watcher.dirty_from_ms = watcher.dirty_from_ms.into_iter().chain(expiry_ms).min();
        }
        is_new
    }

    pub(crate) fn touch(&mut self, db: usize, key: &[u8]) {
        for id in self.by_key.get(db, key).into_iter().flatten() {
            self.by_client.entry(*id).or_default().dirty_from_ms = Some(0);
        }
    }

    /// An expired key has been removed. That is no change for a client that began to watch it after
    /// its deadline. For the others it is final, even if the clock goes back.
    pub(crate) fn touch_expired(&mut self, db: usize, key: &[u8], now_ms: u64) {
        for id in self.by_key.get(db, key).into_iter().flatten() {
            if self.is_spoiled(*id, now_ms) {
                self.by_client.entry(*id).or_default().dirty_from_ms = Some(0);
            }
        }
    }

    pub(crate) fn keys(&self, db: usize) -> Vec<Box<[u8]>> {
        self.by_key.keys(db)
    }

    pub fn is_spoiled(&self, id: ClientId, now_ms: u64) -> bool {
        let dirty_from_ms = self.by_client.get(&id).and_then(|watcher| watcher.dirty_from_ms);
        dirty_from_ms.is_some_and(|dirty_from_ms| dirty_from_ms <= now_ms)
    }

    /// Returns the keys that the client watched.
    pub(crate) fn remove(&mut self, id: ClientId) -> Vec<(usize, Box<[u8]>)> {
        let keys = self.by_client.remove(&id).unwrap_or_default().keys;
        for (db, key) in &keys {
            if self.by_key.get_mut(*db, key).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                self.by_key.remove(*db, key);
            }
        }
        keys
    }
}
