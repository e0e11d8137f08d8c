//! The keys of a cluster slot.

use rondo_config::settings::SlotMap;
use rondo_model::slot::shard_of_slot;
use rondo_resp::slot::slot_of;
use rondo_store::{Content, Expanded};

use crate::Shard;
use crate::prelude::*;
use crate::state::SlotCopy;

impl Keys<'_> {
    /// The map at this position, in cluster mode.
    #[inline]
    pub fn slot_map(&self) -> Option<&SlotMap> {
        self.settings().routing.as_deref().map(|routing| &routing.map)
    }

    /// Counts a slot's keys, even expired ones that are not yet removed. Its shard must be held.
    pub fn slot_len(&self, slot: usize) -> usize {
        self.shards[self.local_index_of_slot(slot)].databases[0].group_len(slot)
    }

    /// How many keys the held shards hold.
    pub fn key_count(&self) -> usize {
        self.shards().map(|shard| shard.databases.totals().key_count).sum()
    }

    /// Up to `limit` of the keys that [`Keys::slot_len`] counts.
    pub fn slot_keys(&mut self, slot: usize, limit: usize) -> Requests {
        let mut keys = Requests::default();
        let keyspace = self.shards[self.local_index_of_slot(slot)].database(0);
        keyspace.list_group(slot, limit, |entry| keys.push(entry.key()));
        keys
    }

    pub fn local_index_of_slot(&self, slot: usize) -> usize {
        self.local_index(shard_of_slot(slot, self.shared.shard_count()))
            .expect("the slot's shard is held")
    }

    /// The keys that one shard has in `slots`. Only a cluster node has an index of them.
    pub fn keys_in(&mut self, local_index: usize, slots: &BTreeSet<usize>) -> Requests {
        if self.slot_map().is_none() {
            let keys = self.shards[local_index].databases[self.db].iter().map(|entry| entry.key());
            return keys.filter(|key| slots.contains(&slot_of(key))).collect();
        }
        let mut keys = Requests::default();
        for &slot in slots {
            if self.local_index_of_slot(slot) == local_index {
                keys.extend(self.slot_keys(slot, usize::MAX).all());
            }
        }
        keys
    }

    /// How many of the held shards' keys are part of an unfinished import.
    pub fn hidden_key_count(&self) -> usize {
        self.shards().map(Shard::hidden_key_count).sum()
    }

    /// Whether a scan shows an entry of the held shards.
    #[inline]
    pub fn is_listed(&self, entry: EntryRef) -> bool {
        let is_hidden = |key| self.shards[self.local_index_of(key)].foreign_slots.hides(key);
        self.is_live(entry) && !(self.slot_map().is_some() && is_hidden(entry.key()))
    }

    /// Shows `copy` more of a slot's keys, each with its value and its deadline, until soon after
    /// that returns false. All calls together show the slot as it was at the first. Returns whether
    /// it has ended. A migration copies one slot of a shard at a time.
    pub fn copy_slot(
        &mut self,
        migration: u64,
        slot: usize,
        mut copy: impl FnMut(&[u8], Content, Option<u64>) -> bool,
    ) -> bool {
        let shard = &mut *self.shards[self.local_index_of_slot(slot)];
        let begun = shard.slot_copies.extract_if(.., |it| it.migration == migration).next();
        let mut state = begun.unwrap_or(SlotCopy { migration, slot, ..SlotCopy::default() });
        for (key, value) in state.saved.drain(..) {
            copy(&key, value.content(), value.deadline_ms);
        }
        let next = shard.databases[0].scan_group(slot, state.cursor, true, |entry, expand| {
            if !state.skipped.is_empty() && state.skipped.remove(entry.key()) {
                return true;
            }
            let expanded = expand();
            let entry = expanded.as_ref().map_or(entry, Expanded::entry);
            copy(entry.key(), entry.content(), entry.deadline_ms())
        });
        shard.slot_copies.extend(next.map(|cursor| SlotCopy { cursor, ..state }));
        next.is_none()
    }

    pub fn abandon_slot_copies(&mut self, migration: u64) {
        for shard in self.shards.iter_mut() {
            for copy in shard.slot_copies.extract_if(.., |it| it.migration == migration) {
                self.shared.lazyfree().dispose_large(copy);
            }
        }
    }

    /// Removes a key, expired or not, that now lives on another server.
    pub fn drop_key(&mut self, place: KeyLocation, event: Option<Event>) {
        if let Some(slot) = self.keyspace(place).find(place.hash, place.key) {
            self.erase(place, slot, FreeReason::Replacement);
            self.propagate_removal(place.key);
            self.announce_at(place, event);
        }
    }
}
