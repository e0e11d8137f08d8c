//! Freeing, in slices, the members that a large removal has taken out of a sorted set.

use std::ops::Range;

use rondo_store::{SortedSet, Value};

use super::Edit;
use crate::prelude::*;

/// One slice frees this many members, in about 100 µs.
const SLICE_LEN: usize = 512;

impl Edit<'_, '_, SortedSet> {
    /// Removes the members at `ranks`, and sees to it that they are freed.
    #[inline]
    pub fn cut(&mut self, ranks: Range<usize>) {
        let garbage = self.remove_range(ranks);
        self.discard(garbage);
        if self.has_backlog() {
            self.cx.note_backlog(self.place);
        }
    }
}

impl Keys<'_> {
    #[cold]
    fn note_backlog(&mut self, place: KeyLocation) {
        self.shards[place.local_index].backlog_keys.insert(place.key.into());
    }

    /// A value that gets another key takes its backlog along.
    pub(super) fn follow_backlog(&mut self, key: &[u8], value: Option<&Value>) {
        if value.and_then(SortedSet::of).is_some_and(SortedSet::has_backlog) {
            let place = self.place(key);
            self.note_backlog(place);
        }
    }

    /// Works on the one held shard. It is no change, so a replica does it too, and nobody hears.
    pub(super) fn clear_backlog_slice(&mut self) {
        let shard = &mut *self.shards[0];
        let Some(key) = shard.backlog_keys.last() else { return };
        // `SWAPDB` may have moved the key, so it is looked for in every database.
        for db in shard.databases.numbers() {
            let keyspace = &mut shard.databases[db];
            if let Some((slot, entry)) = keyspace.find_entry(keyspace.hash(key), key)
                && entry.object().is_some_and(SortedSet::has_backlog)
            {
                let opened = keyspace.open::<SortedSet>(slot);
                let set = SortedSet::of_mut(keyspace.value_mut(slot)).expect("it is a sorted set");
                set.clear_backlog(SLICE_LEN);
                keyspace.close::<SortedSet>(slot, opened);
                return self.shared.lazyfree().note_freed();
            }
        }
        shard.backlog_keys.pop();
    }
}
