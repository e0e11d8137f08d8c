//! Where the gate tells a shard's [`UsageRecorder`] what is done with its keys.

use rondo_rdb::AccessInfo;

use crate::eviction::{AccessTracker, KeyId, UsageRecorder, discard, follow_policy};
use crate::prelude::*;

impl Keys<'_> {
    /// Ends the part.
    #[inline(always)]
    pub fn finish_recording(&mut self) {
        for shard in self.shards.iter_mut() {
            shard.recorder.end(self.shared, &mut shard.databases, self.rng);
        }
    }

    /// Has all shards record uses as the policy in their settings asks.
    pub fn follow_policy(&mut self) {
        debug_assert!(self.holds_all_shards());
        self.access_tracker =
            AccessTracker::new(&self.config().memory, self.steady_ms(self.now_ms));
        let shards = self.shards.iter_mut().map(|shard| &mut **shard);
        for learner in follow_policy(shards, self.access_tracker.first_adaptive_tick()) {
            let bytes = learner.heap_bytes();
            discard(self.shared, learner, bytes);
        }
    }

    /// Gives a key that has just been loaded the usage that it had, if that is known.
    pub fn note_loaded(&mut self, place: KeyLocation, slot: Slot, usage: Option<AccessInfo>) {
        if let Some(usage) = usage {
            let access = self.recorder(place).restored(&self.access_tracker, usage);
            self.keyspace_mut(place).set_access(slot, access);
        }
        self.note_use(place);
    }

    /// The hit rates that recent reads would get with room for each of these amounts of data.
    pub fn hit_rates(&self, sizes: impl Iterator<Item = u64>) -> Option<Vec<f64>> {
        self.shared.curve.hit_rates(sizes)
    }

    /// Forgets the reads so far.
    pub fn reset_curve(&mut self) {
        self.shards.iter_mut().for_each(|shard| shard.recorder.flush(self.shared));
        self.shared.curve.reset();
    }

    #[inline(always)]
    pub(super) fn recorder(&self, place: KeyLocation) -> &UsageRecorder {
        &self.shards[place.local_index].recorder
    }

    /// Counts a hit or a miss.
    #[inline(always)]
    pub(super) fn note_read(&mut self, place: KeyLocation, slot: Option<Slot>) {
        let (id, shard) = (KeyId::new(self.db, place.hash), &mut *self.shards[place.local_index]);
        if self.is_scripted {
            shard.recorder.end_batch();
        }
        match slot {
            Some(slot) => {
                shard.recorder.count_hit(self.shared, id, shard.databases[self.db].entry(slot))
            }
            None => shard.recorder.miss(self.shared, id),
        }
    }

    /// A command would have used the value of a key that is missing.
    #[inline(always)]
    pub(super) fn note_needed(&mut self, place: KeyLocation) {
        self.shards[place.local_index].recorder.needed(KeyId::new(self.db, place.hash));
    }

    /// A key has been changed or deleted, or used by something other than a read.
    #[inline(always)]
    pub(super) fn note_use(&mut self, place: KeyLocation) {
        if self.recorder(place).follows(KeyId::new(self.db, place.hash)) {
            self.note_followed_use(place);
        }
    }

    #[cold]
    fn note_followed_use(&mut self, place: KeyLocation) {
        let shard = &mut *self.shards[place.local_index];
        let found = shard.databases[self.db].find_entry(place.hash, place.key);
        let entry = found.map(|(_, entry)| entry);
        shard.recorder.record_use(self.shared, KeyId::new(self.db, place.hash), entry);
    }

    /// One database, or all, no longer have the keys that they had. Every shard runs such a command,
    /// and the first speaks for all.
    pub(super) fn note_emptied(&mut self, only_db: Option<usize>) {
        if self.shards[0].index == 0 {
            self.shards[0].recorder.forget_keys(self.shared, only_db);
        }
    }
}
