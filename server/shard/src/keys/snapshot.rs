//! Keeps a snapshot, a `KEYS` or a slot's copy at one point in time, by showing it each entry before
//! that changes.

use crate::prelude::*;

impl Keys<'_> {
    pub fn is_taking_snapshot(&self) -> bool {
        self.shards().any(|shard| shard.walk.is_some())
    }

    /// Saves the next slice of the held shard's keys.
    pub fn walk_slice(&mut self) {
        debug_assert_eq!(self.shards.len(), 1, "a snapshot holds up one shard at a time");
        let shard = &mut *self.shards[0];
        let Some(walk) = &mut shard.walk else { return };
        if walk.advance(&mut shard.databases, &self.access_tracker) {
            walk.queue().end_walk();
            shard.walk = None;
        } else {
            walk.queue().resume(shard.index);
        }
    }

    /// Starts to list the keys that match `pattern` now, on each held shard.
    pub fn begin_listing(&mut self, id: u64, pattern: &[u8]) {
        for shard in self.shards.iter_mut() {
            let hidden_slots = shard.foreign_slots.imported.keys().copied().collect();
            shard.listings.begin(id, self.db, pattern, self.expiry_clock_ms, hidden_slots);
        }
    }

    /// Lists the next slice of the held shard's keys, and returns whether another has to follow.
    pub fn list_slice(&mut self) -> bool {
        let (shard, shared) = (&mut *self.shards[0], self.shared);
        shard
            .listings
            .advance(&shard.databases, shared.lazyfree(), || shared.platform.monotonic_ns())
    }

    #[inline(always)]
    fn show_to_walks(&mut self, place: KeyLocation, slot: Slot, existed: bool) {
        let shard = &mut *self.shards[place.local_index];
        if !shard.listings.is_empty() {
            let entry = shard.databases[self.db].entry(slot);
            shard.listings.note_change(self.db, entry, slot.hash(), existed);
        }
        for copy in &mut shard.slot_copies {
            copy.note_change(&shard.databases[self.db], slot, existed);
        }
    }

    /// Must be called before an entry is changed or removed, so that a snapshot gets its old state.
    #[inline]
    pub(super) fn preserve(&mut self, place: KeyLocation, slot: Slot) {
        self.show_to_walks(place, slot, true);
        let shard = &mut *self.shards[place.local_index];
        if let Some(walk) = &mut shard.walk {
            walk.preserve(self.db, &mut shard.databases[self.db], slot, &self.access_tracker);
        }
    }

    /// Must be called after an entry is created, so that a running snapshot leaves it out.
    #[inline]
    pub(super) fn exclude_from_snapshot(&mut self, place: KeyLocation, slot: Slot) {
        self.show_to_walks(place, slot, false);
        let shard = &mut *self.shards[place.local_index];
        if let Some(walk) = &shard.walk {
            walk.exclude(self.db, &mut shard.databases[self.db], slot);
        }
    }
}
