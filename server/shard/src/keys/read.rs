//! Finding keys. A key whose deadline has passed is never found.

use rondo_store::Text;

use crate::Shard;
use crate::prelude::*;

impl Keys<'_> {
    /// Reads a key of any type. That counts as a hit or a miss, and as a use of the key.
    #[inline]
    pub fn lookup(&mut self, key: &[u8]) -> Option<EntryRef<'_>> {
        let place = self.place(key);
        let slot = self.find_to_read(place)?;
        Some(self.use_value(place, slot))
    }

    /// Like [`Keys::lookup`], but not a use of the key: for `EXISTS`, `TYPE` and the like.
    /// The value may be compressed.
    pub fn peek(&mut self, key: &[u8]) -> Option<EntryRef<'_>> {
        let place = self.place(key);
        let slot = self.find_to_read(place)?;
        Some(self.keyspace(place).entry(slot))
    }

    /// Like [`Keys::peek`], but neither a hit nor a miss: for looking at how a key is kept.
    pub fn inspect(&mut self, key: &[u8]) -> Option<EntryRef<'_>> {
        let place = self.place(key);
        let slot = self.find(place);
        if self.call.tracks_reads {
            self.remember_read(place);
        }
        Some(self.keyspace(place).entry(slot?))
    }

    /// Like [`Keys::lookup`], but neither a hit nor a miss: for a key that may be written next.
    #[inline]
    pub fn existing(&mut self, key: &[u8]) -> Option<EntryRef<'_>> {
        let place = self.place(key);
        let Some(slot) = self.find(place) else {
            self.note_needed(place);
            return None;
        };
        self.note_use(place);
        Some(self.use_value(place, slot))
    }

    /// Reads a collection.
    #[inline]
    pub fn read<T: Typed>(&mut self, key: &[u8]) -> Result<Option<&T>> {
        self.lookup(key).map(typed).transpose()
    }

    /// Reads a string.
    #[inline]
    pub fn read_text(&mut self, key: &[u8]) -> Result<Option<Text<'_>>> {
        self.lookup(key).map(|entry| entry.text().ok_or(Error::WrongType)).transpose()
    }

    /// Like [`Keys::read_text`], but neither a hit nor a miss.
    #[inline]
    pub fn existing_text(&mut self, key: &[u8]) -> Result<Option<Text<'_>>> {
        self.existing(key).map(|entry| entry.text().ok_or(Error::WrongType)).transpose()
    }

    /// Reads several keys, to be held at once. It ends with the first that is of none of `kinds`,
    /// so the rest are neither hits nor misses.
    pub fn lookup_each<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k [u8]>,
        kinds: &[Kind],
    ) -> Vec<Option<EntryRef<'_>>> {
        let mut places = SmallVec::<[_; 4]>::new();
        for key in keys {
            let kind = self.lookup(key).map(|entry| entry.content().kind());
            places.push(kind.map(|_| self.place(key)));
            if kind.is_some_and(|kind| !kinds.contains(&kind)) {
                break;
            }
        }
        self.plain_entries(&places)
    }

    /// Reads several collections of one type, to be held at once.
    pub fn read_each<'k, T: Typed>(
        &mut self,
        keys: impl IntoIterator<Item = &'k [u8]>,
    ) -> Result<Vec<Option<&T>>> {
        let entries = self.lookup_each(keys, &[T::KIND]).into_iter();
        entries.map(|entry| entry.map(typed).transpose()).collect()
    }

    /// Reads several strings, to be held at once. A missing one is empty.
    pub fn read_each_text<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k [u8]>,
    ) -> Result<Vec<Text<'_>>> {
        let entries = self.lookup_each(keys, &[Kind::String]).into_iter();
        let texts = entries.map(|entry| entry.map_or(Some(Text::default()), EntryRef::text));
        texts.collect::<Option<_>>().ok_or(Error::WrongType)
    }

    /// Starts loading keys that the command is about to need, so that their misses overlap.
    pub fn prefetch<'k>(&mut self, keys: impl ExactSizeIterator<Item = &'k [u8]>) {
        const AHEAD: usize = 32;
        if keys.len() < 2 || self.shards.len() > 1 {
            return;
        }
        let keyspace = &*self.shards[0].database(self.db);
        let hashes: smallvec::SmallVec<[_; AHEAD]> =
            keys.take(AHEAD).map(|key| keyspace.hash(key)).collect();
        hashes.iter().for_each(|&hash| keyspace.bucket_lines(hash).prefetch());
        hashes.iter().for_each(|&hash| keyspace.entry_lines(hash).prefetch());
    }

    #[inline(always)]
    pub fn find(&mut self, place: KeyLocation) -> Option<Slot> {
        let Some((slot, entry)) = self.keyspace(place).find_entry(place.hash, place.key) else {
            self.note_missing(place);
            return None;
        };
        match entry.due_ms() {
            Some(due_ms) if due_ms < self.expiry_clock_ms => self.expire(place, slot, None),
            _ => Some(slot),
        }
    }

    #[inline(always)]
    fn find_to_read(&mut self, place: KeyLocation) -> Option<Slot> {
        let slot = self.find(place);
        self.note_read(place, slot);
        self.shards[place.local_index].count_read(place.key, slot.is_some());
        if slot.is_none() {
            self.notify(place.key, Event::MISS);
        }
        if self.call.tracks_reads {
            self.remember_read(place);
        }
        slot
    }

    #[inline(always)]
    fn use_value(&mut self, place: KeyLocation, slot: Slot) -> EntryRef<'_> {
        if self.keyspace(place).entry(slot).is_compressed() {
            return self.use_compressed(place, slot);
        }
        self.touch(place, slot)
    }

    #[inline(always)]
    pub(super) fn touch(&mut self, place: KeyLocation, slot: Slot) -> EntryRef<'_> {
        if self.caller.flags.contains(ClientFlags::NO_TOUCH) {
            self.keyspace(place).entry(slot)
        } else {
            self.record_use(place, slot)
        }
    }

    /// Counts as a use of the key even under `CLIENT NO-TOUCH`. Returns whether it exists.
    pub fn touch_key(&mut self, key: &[u8]) -> bool {
        let place = self.place(key);
        self.find_to_read(place).map(|slot| _ = self.record_use(place, slot)).is_some()
    }

    #[inline(always)]
    fn record_use(&mut self, place: KeyLocation, slot: Slot) -> EntryRef<'_> {
        let Shard { databases, recorder, .. } = &mut *self.shards[place.local_index];
        databases[self.db].touch(slot, |entry| recorder.used(&self.access_tracker, entry, self.rng))
    }

    /// Like [`Keys::touch`], for a key whose value is about to be replaced unread.
    #[inline(always)]
    pub(super) fn touch_to_overwrite(&mut self, place: KeyLocation, slot: Slot) -> EntryRef<'_> {
        let Shard { databases, recorder, .. } = &mut *self.shards[place.local_index];
        if self.caller.flags.contains(ClientFlags::NO_TOUCH) {
            return databases[self.db].entry(slot);
        }
        databases[self.db].touch(slot, |entry| {
            recorder.overwritten(&self.access_tracker, entry.access(), self.rng)
        })
    }
}

/// The collection in an entry.
#[inline]
pub fn typed<T: Typed>(entry: EntryRef<'_>) -> Result<&T> {
    entry.object().ok_or(Error::WrongType)
}
