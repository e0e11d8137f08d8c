//! Leases on missing keys.
//!
//! A key has a lease only while it is missing, so whatever writes or deletes it first fails to find
//! it. That is where the lease is voided, whether or not the command goes on to change anything.

use super::Wait;
use crate::delivery::Delivery;
use crate::prelude::*;
use crate::state::Lease;

impl Keys<'_> {
    /// Keeps the running command, though it is a write, from voiding the leases on its keys.
    pub fn spare_leases(&mut self) {
        self.call.voids_leases = false;
    }

    /// The lease that keeps other callers from filling a key. That ends with its holder's connection.
    pub fn exclusive_lease(&mut self, key: &[u8]) -> Option<Lease> {
        let place = self.place(key);
        let leases = &self.shards[place.local_index].leases;
        let newest = leases.valid((self.db, place.hash), self.now_ms).next_back().copied();
        newest.filter(|lease| self.shared.client(lease.holder.id).is_some())
    }

    /// Returns the token. It is random, so that none from another run or server matches.
    pub fn grant_lease(&mut self, key: &[u8], lapses_ms: u64) -> u64 {
        let (place, token, holder) =
            (self.place(key), self.rng.u64(..) >> 1, self.client().address);
        let shard = &mut *self.shards[place.local_index];
        shard.leases.grant((self.db, place.hash), key, Lease { token, lapses_ms, holder });
        shard.note_due(Some(lapses_ms));
        shard.stats.granted_leases += 1;
        token
    }

    /// Blocks the caller if another connection is to fill the key, and returns whether it has. The
    /// caller's own connection could not send its fill during the wait.
    pub fn wait_for_lease(
        &mut self,
        key: &[u8],
        deadline_ms: Option<u64>,
        reply: &mut Reply,
    ) -> bool {
        let Some(lease) = self.exclusive_lease(key) else { return false };
        let (place, holder) = (self.place(key), lease.holder);
        if self.is_nested || holder.id == self.client().id() || self.find(place).is_some() {
            return false;
        }
        let shard = &mut *self.shards[place.local_index];
        shard.stats.lease_waits += u64::from(self.waiting.served.is_none());
        if shard.leases.note_awaited(lease, self.db, key) {
            let notice = Delivery::LeaseAwaited { holder, shard: shard.index };
            self.post(holder.core, notice);
        }
        let (wait, retry_ms) = (Wait::new([key], Kind::String, deadline_ms), Some(lease.lapses_ms));
        self.block(Wait { kind: None, retry_ms, stops_queue: true, ..wait }, reply);
        true
    }

    /// Serves those who wait for the leases of a client that has gone, on the one held shard.
    pub fn wake_lease_waiters(&mut self, holder: ClientId) {
        for (db, key) in self.shards[0].leases.take_awaited(holder) {
            self.signal(0, db, &key, true);
        }
    }

    /// Counts a fill, and returns whether it may be stored. Storing it voids the key's leases.
    pub fn redeem_lease(&mut self, key: &[u8], token: Option<u64>) -> bool {
        let place = self.place(key);
        let is_valid = token.is_some_and(|token| self.has_lease(place, token));
        let stats = self.stats();
        *(if is_valid { &mut stats.lease_fills } else { &mut stats.refused_lease_fills }) += 1;
        is_valid
    }

    /// Returns whether the lease still held.
    pub fn release_lease(&mut self, key: &[u8], token: u64) -> bool {
        let place = self.place(key);
        let is_valid = self.has_lease(place, token);
        if is_valid {
            self.shards[place.local_index].leases.remove((self.db, place.hash), token);
            self.signal(place.local_index, self.db, key, true);
        }
        is_valid
    }

    fn has_lease(&self, place: KeyLocation, token: u64) -> bool {
        let leases = &self.shards[place.local_index].leases;
        leases.valid((self.db, place.hash), self.now_ms).any(|lease| lease.token == token)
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
