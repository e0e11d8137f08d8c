//! A snapshot of all shards at one position, taken while commands go on and without a fork.
//!
//! [`crate::AllShards::start_snapshot`] gives every shard a walk through its tables. The shards put
//! encoded keys in one queue, and a thread that may wait empties it into any [`io::Write`]: a
//! file, or the way to a replica.

use std::io::{self, Write};
use std::time::Instant;

use rondo_lua::Library;
use rondo_rdb::{FileWriter, Finished, Flavor, Options, Version};
pub use rondo_shard::snapshot::SnapshotProgress;
use rondo_shard::snapshot::{Queue, SnapshotChunk};

use crate::Server;
use crate::prelude::*;

/// What a file holds ahead of its keys.
pub struct SnapshotHeader {
    /// The RDB aux fields, to which the file's writer may add.
    pub aux: Vec<(&'static str, String)>,
    pub options: Options,
    pub(crate) libraries: Vec<Arc<Library>>,
}

impl SnapshotHeader {
    pub(crate) fn open<W: Write>(&self, sink: W, declared: Version) -> io::Result<FileWriter<W>> {
        let mut file = FileWriter::new(sink, declared, self.options)?;
        self.aux.iter().try_for_each(|(name, value)| file.aux(name, value))?;
        self.libraries.iter().try_for_each(|library| file.function(&library.source))?;
        Ok(file)
    }
}

/// A snapshot that has begun. Dropping it cancels it.
pub struct Snapshot {
    pub head: SnapshotHeader,
    pub(crate) queue: Arc<Queue>,
    pub(crate) server: Arc<Server>,
}

impl Snapshot {
    pub fn progress(&self) -> SnapshotProgress {
        SnapshotProgress(Arc::clone(&self.queue))
    }

    /// Blocks on the shards, so a core must not call it. See [`FileWriter::new`] for `declared`.
    pub fn write_to<W: Write>(self, sink: W, declared: Version) -> io::Result<Finished<W>> {
        self.fill(sink, declared)?.finish()
    }

    /// Like [`Snapshot::write_to`], for a sink whose header cannot be patched. The header names
    /// the oldest version, since readers take any type that they know whatever it says. Only
    /// Valkey's own types need its header to be understood.
    pub fn stream_to<W: Write>(self, sink: W) -> io::Result<W> {
        let declared = match self.head.options.flavor {
            Flavor::Redis => Version::BASE,
            flavor => flavor.highest_version(),
        };
        Ok(self.fill(sink, declared)?.finish_as_declared()?.sink)
    }

    fn fill<W: Write>(&self, sink: W, declared: Version) -> io::Result<FileWriter<W>> {
        let mut file = self.head.open(sink, declared)?;
        while let Some(chunk) = self.queue.take()? {
            let started = Instant::now();
            match &chunk {
                SnapshotChunk::EncodedKeys { piece, .. } => file.piece(piece)?,
                SnapshotChunk::LargeKey(large) => file.entry(large.entry())?,
            }
            self.delay(chunk.key_count());
            if self.queue.holds_writes() {
                self.server.note_latency("snapshot-buffer-full", started.elapsed());
            }
            self.queue.settle(chunk);
        }
        Ok(file)
    }

    /// Obeys `rdb-key-save-delay`.
    fn delay(&self, key_count: usize) {
        let delay_us = self.server.config().disk.key_save_delay_us.saturating_mul(key_count as u64);
        sleep_unless(&self.server, delay_us, || self.queue.is_cancelled());
    }
}

/// Sleeps in steps so short that the work can still be cancelled.
pub fn sleep_unless(server: &Server, mut left_us: u64, is_cancelled: impl Fn() -> bool) {
    const STEP_US: u64 = 10_000;
    while left_us > 0 && !is_cancelled() {
        server.platform.sleep(Duration::from_micros(left_us.min(STEP_US)));
        left_us = left_us.saturating_sub(STEP_US);
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        self.queue.cancel();
    }
}
