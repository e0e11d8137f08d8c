//! Changes the form in which a keyspace holds a value, and nothing else about its key.

use std::borrow::Cow;
use std::sync::Arc;

use super::Keyspace;
use crate::{CompressedTotals, Dictionary, EntryRef, Expanded, Slot};

impl Keyspace {
    #[inline]
    pub fn compressed_totals(&self) -> CompressedTotals {
        self.dictionaries.totals
    }

    /// A plain copy of one of this keyspace's entries, if that is compressed.
    #[inline(always)]
    pub fn expand(&self, entry: EntryRef) -> Option<Expanded> {
        self.dictionaries.expand(entry)
    }

    /// Shows one of this keyspace's entries to `read`, with a value that is not compressed.
    #[inline(always)]
    pub fn with_expanded<T>(&self, entry: EntryRef, read: impl FnOnce(EntryRef) -> T) -> T {
        read(self.expand(entry).as_ref().map_or(entry, Expanded::entry))
    }

    /// The bytes that [`crate::Content::plain_len`] counts.
    pub fn plain<'a>(&self, entry: EntryRef<'a>) -> Option<Cow<'a, [u8]>> {
        self.dictionaries.plain(entry.content())
    }

    pub fn dictionary_of(&self, entry: EntryRef) -> Option<&Arc<dyn Dictionary>> {
        entry.compressed().map(|compressed| self.dictionaries.of(compressed))
    }

    /// Keeps `payload`, from which `dictionary` restores [`Keyspace::plain`], in place of the
    /// value. Nothing changes if too many dictionaries are in use.
    pub fn compress(&mut self, slot: Slot, dictionary: &Arc<dyn Dictionary>, payload: &[u8]) {
        let entry = self.table.entry(slot);
        let Some(body) = self.dictionaries.admit(entry, dictionary, payload) else { return };
        self.dictionaries.dismiss(entry);
        let old_weight = self.tallied_weight(slot);
        let (_, value) = self.table.edit(slot, |entry| entry.replace_compressed(&body));
        self.tally_change(slot, old_weight);
        self.dismiss(value);
    }

    pub fn decompress(&mut self, slot: Slot) {
        let entry = self.entry(slot);
        let Some(compressed) = entry.compressed() else { return };
        let plain = self.dictionaries.decompress(compressed);
        self.replace(slot, compressed.contents(&plain), entry.deadline_ms());
    }

    /// Counts a read of a compressed value, and returns how many it has had in this form, up to 31.
    pub fn count_read(&mut self, slot: Slot) -> u8 {
        self.table.edit(slot, |entry| entry.count_read()).1
    }

    /// Flags an entry as waiting to be compressed. The flag stays through all changes.
    #[inline]
    pub fn set_queued(&mut self, slot: Slot, is_queued: bool) {
        self.table.edit(slot, |entry| entry.set_queued(is_queued));
    }
}
