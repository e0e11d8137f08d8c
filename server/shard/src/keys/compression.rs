//! Keeps compressed values from handlers, which read plain copies of them.

use rondo_store::Expanded;

use crate::prelude::*;

impl Keys<'_> {
    /// Like [`Keys::inspect`], with a value that is never compressed.
    pub fn inspect_value(&mut self, key: &[u8]) -> Option<EntryRef<'_>> {
        let place = self.inspect(key).is_some().then(|| self.place(key));
        self.plain_entries(&[place]).pop()?
    }

    #[inline(never)]
    pub(super) fn use_compressed(&mut self, place: KeyLocation, slot: Slot) -> EntryRef<'_> {
        self.touch(place, slot);
        let shard = &mut *self.shards[place.local_index];
        let keyspace = &shard.databases[self.db];
        shard.expanded.clear();
        shard.expanded.extend(keyspace.expand(keyspace.entry(slot)));
        shard.expanded.first().map_or(keyspace.entry(slot), Expanded::entry)
    }

    /// The entries at `places`, with values that are not compressed.
    pub(super) fn plain_entries(
        &mut self,
        places: &[Option<KeyLocation>],
    ) -> Vec<Option<EntryRef<'_>>> {
        let expand = |&place: &KeyLocation| {
            let keyspace =
                Some(self.keyspace(place)).filter(|it| it.compressed_totals().count > 0)?;
            keyspace.expand(keyspace.find_entry(place.hash, place.key)?.1)
        };
        self.shards[0].expanded = places.iter().flatten().filter_map(expand).collect();
        let mut expanded = self.shards[0].expanded.iter().map(Expanded::entry);
        let entry = |&place: &Option<KeyLocation>| {
            let (_, entry) = self.keyspace(place?).find_entry(place?.hash, place?.key)?;
            if entry.is_compressed() { expanded.next() } else { Some(entry) }
        };
        places.iter().map(entry).collect()
    }
}
