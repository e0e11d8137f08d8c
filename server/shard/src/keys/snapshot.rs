//! Keeps a snapshot at one point in time, by saving each entry before it changes.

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

    /// Must be called before an entry is changed or removed, so that a snapshot gets its old state.
    #[inline]
    pub(super) fn preserve(&mut self, place: KeyLocation, slot: Slot) {
        let shard = &mut *self.shards[place.local_index];
        if let Some(walk) = &mut shard.walk {
            walk.preserve(self.db, &mut shard.databases[self.db], slot, &self.access_tracker);
        }
    }

    /// Must be called after an entry is created, so that a running snapshot leaves it out.
    #[inline]
    pub(super) fn exclude_from_snapshot(&mut self, place: KeyLocation, slot: Slot) {
        let shard = &mut *self.shards[place.local_index];
        if let Some(walk) = &shard.walk {
            walk.exclude(self.db, &mut shard.databases[self.db], slot);
        }
    }
}
