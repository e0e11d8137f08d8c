//! The keys of a slot, and what follows when slots change hands.

mod foreign;

use std::collections::BTreeSet;
use std::sync::Arc;

use rondo_resp::Requests;

use super::{Context, Disposal, Place};
use crate::Event;
use crate::cluster::{Routing, SlotMap};
use crate::settings::Pause;
use crate::slot::{SLOT_COUNT, shard_of_slot, slot_of};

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
        self.shards[self.seat_of_slot(slot)].databases[0].group_len(slot)
    }

    /// How many keys the shards at hand hold.
    pub fn key_count(&self) -> usize {
        self.shards().map(|shard| shard.databases.totals().key_count).sum()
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

    /// Deletes all keys of `slots` at this position, since the next command may fill them again.
    /// The removals are propagated key by key, which every kind of replica follows. The command
    /// has all shards.
    pub(crate) fn empty_slots(&mut self, slots: &BTreeSet<usize>) {
        let selected = self.db;
        for seat in 0..self.shards.len() {
            for db in self.shards[seat].databases.numbers() {
                self.db = db;
                for key in self.keys_in(seat, slots).all() {
                    let place = self.place(key);
                    self.drop_key(place);
                }
            }
        }
        (self.db, self.call.has_effects) = (selected, true);
    }

    /// The keys that one shard has in `slots`. Only a cluster node has an index of them.
    fn keys_in(&mut self, seat: usize, slots: &BTreeSet<usize>) -> Requests {
        if self.slot_map().is_none() {
            let keys = self.shards[seat].databases[self.db].iter().map(|entry| entry.key());
            return keys.filter(|key| slots.contains(&slot_of(key))).collect();
        }
        let mut keys = Requests::default();
        for &slot in slots {
            if self.seat_of_slot(slot) == seat {
                keys.extend(self.slot_keys(slot, usize::MAX).all());
            }
        }
        keys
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
