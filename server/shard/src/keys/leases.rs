//! Leases on missing keys.
//!
//! A key has a lease only while it is missing, so whatever writes or deletes it first fails to find
//! it. That is where the lease is voided, whether or not the command goes on to change anything.

use super::{KeyLocation, Keys};
use crate::state::Lease;

impl Keys<'_> {
    /// Keeps the running command, though it is a write, from voiding the leases on its keys.
    pub fn spare_leases(&mut self) {
        self.call.voids_leases = false;
    }

    pub fn lease(&mut self, key: &[u8]) -> Option<Lease> {
        let place = self.place(key);
        self.shards[place.local_index].leases.get((self.db, place.hash), self.now_ms)
    }

    /// Returns the token. It is random, so that none from another run or server matches.
    pub fn grant_lease(&mut self, key: &[u8], lapses_ms: u64) -> u64 {
        let (place, token) = (self.place(key), self.rng.u64(..) >> 1);
        let shard = &mut *self.shards[place.local_index];
        shard.leases.grant((self.db, place.hash), Some(key), Lease { token, lapses_ms });
        shard.note_due(Some(lapses_ms));
        token
    }

    pub fn release_lease(&mut self, key: &[u8]) {
        let place = self.place(key);
        self.void_lease(place);
    }

    /// Voids all leases on the held shards, as a server must that stops being a master.
    pub fn void_all_leases(&mut self) {
        for local_index in 0..self.shards.len() {
            for db in self.shards[local_index].leases.databases() {
                self.void_database(local_index, db);
            }
        }
    }

    /// Voids a held shard's leases on those keys of the current database that are picked.
    pub fn void_leases_if(&mut self, shard: usize, is_picked: impl Fn(&Keys, &[u8]) -> bool) {
        let local_index = self.local_index(shard).expect("a slice holds its shard");
        let picked = self.shards[local_index].leases.picked(self.db, |key| is_picked(self, key));
        for &subject in &picked {
            self.shards[local_index].leases.void(subject);
        }
        if !picked.is_empty() {
            self.signal_database(local_index, self.db);
        }
    }

    #[inline]
    pub(super) fn note_missing(&mut self, place: KeyLocation) {
        if self.call.voids_leases && self.shards[place.local_index].leases.count() > 0 {
            self.void_lease(place);
        }
    }

    pub(super) fn void_database(&mut self, local_index: usize, db: usize) {
        if self.shards[local_index].leases.count() > 0 {
            self.shards[local_index].leases.void_database(db);
            self.signal_database(local_index, db);
        }
    }

    fn signal_database(&mut self, local_index: usize, db: usize) {
        for key in self.shards[local_index].blocked.keys(db) {
            self.signal(local_index, db, &key, true);
        }
    }

    #[cold]
    fn void_lease(&mut self, place: KeyLocation) {
        if self.shards[place.local_index].leases.void((self.db, place.hash)) {
            self.signal(place.local_index, self.db, place.key, true);
        }
    }
}
