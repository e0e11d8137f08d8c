//! Keeps compressed values from handlers, which read plain copies of them, and tells each shard's
//! compressor what commands do. Compressing a value is no change, so nobody else hears of it.

use rondo_compression::{Conditions, Mode};
use rondo_config::settings::Settings;
use rondo_store::Expanded;

use crate::eviction::KeyId;
use crate::prelude::*;

/// About 100 µs.
const SLICE_EFFORT: usize = 16 * 1024;
/// Nobody is served during a load, so its slices are longer.
const LOAD_SLICE_EFFORT: usize = 1 << 20;

pub(crate) fn compression_mode(settings: &Settings) -> Mode {
    match settings.config.memory.compresses_values {
        false => Mode::Off,
        true if settings.forces_compression => Mode::Forced,
        true => Mode::On,
    }
}

impl Keys<'_> {
    /// Must follow each change of the settings.
    pub fn follow_compression_mode(&mut self) {
        let mode = compression_mode(self.settings());
        self.shards.iter_mut().for_each(|shard| shard.compressor.note_mode(mode));
    }

    /// Does the compression that the commands so far owe. It ends each part, so the memory limit
    /// sees values at their stored size.
    #[inline(always)]
    pub fn compress_owed(&mut self) {
        if self.shards().any(|shard| shard.compressor.is_active()) {
            self.compress(0, self.settings().is_loading);
        }
    }

    /// One slice of the compression that is due on the held shards.
    pub fn compress_slice(&mut self) {
        if self.shards().any(|shard| shard.compressor.due_ms() <= self.now_ms) {
            self.compress(SLICE_EFFORT, self.settings().is_loading);
        }
    }

    /// Compresses what a load has brought so far, or a good part of that.
    pub fn compress_loaded(&mut self) {
        self.compress(LOAD_SLICE_EFFORT, true);
    }

    /// The same after a load's last key. Returns whether there is more to do, once the samples that
    /// this has taken are reviewed.
    pub fn finish_compressing_loaded(&mut self) -> bool {
        self.shards.iter_mut().for_each(|shard| shard.compressor.inspect_now());
        self.compress_loaded();
        self.shards().any(|shard| shard.compressor.is_behind())
    }

    #[inline(never)]
    fn compress(&mut self, effort: usize, is_loading: bool) {
        let conditions = Conditions {
            trainer: &self.shared.trainer,
            mode: compression_mode(self.settings()),
            now_ms: self.now_ms,
            shard_count: self.shared.shard_count(),
            limit_bytes: self.config().memory.limit_bytes,
            counted_bytes: self.shared.memory.counted_bytes(),
            is_loading,
        };
        let (started_ns, mut has_worked) = (self.clock_ns(), false);
        for shard in self.shards.iter_mut() {
            shard.expanded.clear();
            let observer = &mut |db, hash, entry: EntryRef| {
                shard.recorder.record_compression(self.shared, KeyId::new(db, hash), entry);
            };
            has_worked |=
                shard.compressor.advance(&mut shard.databases, &conditions, effort, observer);
        }
        if has_worked {
            let elapsed_ns = self.clock_ns().saturating_sub(started_ns);
            self.stats().compression_ns += elapsed_ns;
            self.note_latency("compression-cycle", elapsed_ns);
        }
    }

    /// Must follow each change that may have left a plain string or hash in an entry.
    #[inline(always)]
    pub(super) fn offer_to_compress(&mut self, place: KeyLocation, slot: Slot) {
        let shard = &mut *self.shards[place.local_index];
        if shard.compressor.is_on() {
            shard.compressor.note_written(
                self.db,
                &mut shard.databases[self.db],
                slot,
                self.now_ms,
            );
        }
    }

    /// Where nothing can be evicted, reads must not take the last of the memory from writes.
    fn has_room_for_hot_value(&self, place: KeyLocation, slot: Slot) -> bool {
        let (budget, limit_bytes) = (&self.shared.memory, self.config().memory.limit_bytes);
        let (settings, is_master) = (self.settings(), !self.settings().is_replica());
        let has_room = limit_bytes == 0
            || budget.counted_bytes() < limit_bytes - limit_bytes / 64
            || budget.can_evict() && is_master;
        has_room
            && self.keyspace(place).prefix_at(slot).is_none_or(|prefix| {
                prefix.usage.has_room_for(0) || settings.can_evict_from(prefix) && is_master
            })
    }

    /// Like [`Keys::inspect`], with a value that is never compressed.
    pub fn inspect_value(&mut self, key: &[u8]) -> Option<EntryRef<'_>> {
        let place = self.inspect(key).is_some().then(|| self.place(key));
        self.plain_entries(&[place]).pop()?
    }

    #[inline(never)]
    pub(super) fn use_compressed(&mut self, place: KeyLocation, slot: Slot) -> EntryRef<'_> {
        self.touch(place, slot);
        let may_be_hot = !self.caller.flags.contains(ClientFlags::NO_TOUCH)
            && self.has_room_for_hot_value(place, slot);
        let (started_ns, shard) = (self.clock_ns(), &mut *self.shards[place.local_index]);
        let keyspace = &mut shard.databases[self.db];
        if may_be_hot {
            shard.compressor.note_read(self.db, keyspace, slot, self.now_ms);
        }
        shard.expanded.clear();
        shard.expanded.extend(keyspace.expand(keyspace.entry(slot)));
        shard.stats.compressed_reads += 1;
        shard.stats.decompression_ns +=
            self.shared.platform.monotonic_ns().saturating_sub(started_ns);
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
