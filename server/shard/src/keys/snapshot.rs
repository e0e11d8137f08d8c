//! The gate's part in keeping a snapshot at one point in time.

use super::{KeyLocation, Keys};
use rondo_store::Slot;

impl Keys<'_> {
    pub fn is_taking_snapshot(&self) -> bool {
        self.shards().any(|shard| shard.walk.is_some())
    }

    /// Takes the walk of the one shard at hand a slice further.
    pub fn walk_slice(&mut self) {
        let shard = &mut *self.shards[0];
        let Some(walk) = &mut shard.walk else { return };
        if walk.advance(&mut shard.databases, &self.access_tracker) {
            walk.queue().end_walk();
            shard.walk = None;
        } else {
            walk.queue().resume(shard.index);
        }
    }

    /// Comes before any change to an entry, and before its removal.
    #[inline]
    pub(super) fn preserve(&mut self, place: KeyLocation, slot: Slot) {
        let shard = &mut *self.shards[place.local_index];
        if let Some(walk) = &mut shard.walk {
            walk.preserve(self.db, &mut shard.databases[self.db], slot, &self.access_tracker);
        }
    }

    /// Comes after an entry is made.
    #[inline]
    pub(super) fn exclude_from_snapshot(&mut self, place: KeyLocation, slot: Slot) {
        let shard = &mut *self.shards[place.local_index];
        if let Some(walk) = &shard.walk {
            walk.exclude(self.db, &mut shard.databases[self.db], slot);
        }
    }
}
