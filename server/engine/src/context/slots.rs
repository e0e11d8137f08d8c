//! The keys of a slot, and what follows when slots change hands.

use std::sync::Arc;

use rondo_resp::Requests;
use rondo_store::Keyspace;

use super::{Context, Disposal, Place};
use crate::Event;
use crate::cluster::{Routing, SlotMap};
use crate::settings::Pause;
use crate::slot::{SLOT_COUNT, shard_of_slot};

/// Keys that one slice of a lost slot's deletion removes.
const SLICE_LEN: usize = 256;

impl Context<'_> {
    /// The map at this position, in cluster mode.
    #[inline]
    pub fn slot_map(&self) -> Option<&SlotMap> {
        self.settings().routing.as_deref().map(|routing| &routing.map)
    }

    /// Puts a map in force, unless it is so already. The command has all shards and its own round.
    pub fn install_slot_map(&mut self, map: SlotMap) {
        if self.slot_map() != Some(&map) {
            // A slot may come back within a lease, after writes that this node has not seen.
            let leaves = |old: &SlotMap, slot| map.has_left(slot) && !old.has_left(slot);
            if self.slot_map().is_some_and(|old| (0..SLOT_COUNT).any(|slot| leaves(old, slot))) {
                self.void_all_leases();
            }
            self.change_settings(|settings| settings.routing = Some(Arc::new(Routing::new(map))));
            self.redirect_waiters();
            self.drop_shard_subscribers();
        }
    }

    /// Holds writes, expiry and eviction for a manual failover. With 0 it lets them go on. The
    /// command has all shards and its own round.
    pub fn pause_for_failover(&mut self, until_ms: u64) {
        self.change_settings(|settings| {
            settings.pause = Pause { failover_until_ms: until_ms, ..settings.pause }
        });
    }

    /// The slot's shard is at hand. Keys past their deadlines count until they are removed.
    pub fn slot_len(&self, slot: usize) -> usize {
        let databases = &self.shards[self.seat_of_slot(slot)].databases;
        databases.first().map_or(0, |keyspace| keyspace.group_len(slot))
    }

    /// How many keys the shards at hand hold.
    pub fn key_count(&self) -> usize {
        self.shards().flat_map(|shard| shard.databases()).map(Keyspace::len).sum()
    }

    /// Up to `limit` of the keys that [`Context::slot_len`] counts.
    pub fn slot_keys(&mut self, slot: usize, limit: usize) -> Requests {
        let mut keys = Requests::default();
        let keyspace = self.shards[self.seat_of_slot(slot)].database(0);
        keyspace.list_group(slot, limit, |entry| keys.push(entry.key()));
        keys
    }

    fn seat_of_slot(&self, slot: usize) -> usize {
        self.seat(shard_of_slot(slot, self.server.shard_count()))
            .expect("the slot's shard is at hand")
    }

    /// Deletes some keys of `slots`, which lie on the one shard at hand, and has the rest follow.
    /// A slot that has come back is left alone, and a replica leaves all to its master.
    pub(crate) fn delete_slice(&mut self, mut slots: Vec<usize>) {
        let mut budget = SLICE_LEN;
        while let Some(&slot) = slots.last().filter(|_| budget > 0) {
            let is_due = self.slot_map().is_some_and(|map| map.has_left(slot))
                && !self.settings().is_replica();
            let keys = self.slot_keys(slot, if is_due { budget } else { 0 });
            if keys.len() < budget {
                slots.pop();
            }
            budget -= keys.len();
            for key in keys.all() {
                let place = self.place(key);
                self.drop_key(place);
                // Each removal is a record of its own.
                self.position.index += 1;
            }
        }
        self.server.continue_deleting(self.shards[0].index, slots);
    }

    /// Removes a key, expired or not, that now lives on another server.
    pub(super) fn drop_key(&mut self, place: Place) {
        if let Some(slot) = self.keyspace(place).find(place.hash, place.key) {
            self.erase(place, slot, Disposal::Replacement);
            self.side_effect(|effect| _ = effect.arg("DEL").arg(place.key));
            self.announce_at(place, [Event::DEL]);
        }
    }
}
