//! What the shards have saved and the writer has yet to write, bounded by `snapshot-buffer-limit`.
//!
//! At a quarter of the limit the walks pause. Writes still add the old states of the keys that they
//! change, so at the full limit new writes wait at their origins.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard};

use rondo_rdb::{AccessInfo, EncodedKeys, Entry, WRITE_MAX_BYTES};
use rondo_store::{Content, Value};

use super::PIECE_BYTES;
use crate::Shared;
use crate::prelude::*;
use crate::write_hold::WriteHold;

/// The writer's buffer, and its sink's copy of that.
const WRITER_BYTES: usize = 2 * WRITE_MAX_BYTES;
/// A piece in the making, which doubles as it grows.
const WALK_BYTES: usize = 2 * PIECE_BYTES;

/// A key whose value shares its chunks with the live one, until that changes them.
pub struct LargeKey {
    pub db: usize,
    pub key: Box<[u8]>,
    pub value: Value,
    pub deadline_ms: Option<u64>,
    pub usage: Option<AccessInfo>,
}

impl LargeKey {
    pub fn entry(&self) -> Entry<'_> {
        let LargeKey { db, deadline_ms, usage, .. } = *self;
        Entry { db, key: &self.key, content: Content::Value(&self.value), deadline_ms, usage }
    }
}

pub enum SnapshotChunk {
    EncodedKeys { piece: EncodedKeys, key_count: usize },
    LargeKey(LargeKey),
}

impl SnapshotChunk {
    fn spare_bytes(&self) -> usize {
        match self {
            SnapshotChunk::EncodedKeys { piece, .. } => piece.heap_bytes() - piece.len(),
            SnapshotChunk::LargeKey(_) => 0,
        }
    }

    pub fn key_count(&self) -> usize {
        match self {
            SnapshotChunk::EncodedKeys { key_count, .. } => *key_count,
            SnapshotChunk::LargeKey(_) => 1,
        }
    }
}

#[derive(Default)]
struct State {
    chunks: VecDeque<SnapshotChunk>,
    /// The bytes in the queue, and those that the writer has taken but not yet written.
    held_bytes: usize,
    /// The unused capacity of the buffers that hold those bytes.
    spare_bytes: usize,
    /// Tables that were flushed ahead of the walks, and are kept for them.
    retired_bytes: usize,
    /// What this queue has added to [`Shared::snapshot_bytes`].
    reported_bytes: usize,
    walk_count: usize,
    paused: ShardSet,
    write_hold: Option<WriteHold>,
    error: Option<io::Error>,
}

pub struct Queue {
    pub(super) shared: Arc<Shared>,
    /// Submits a task in which the given shard walks its next slice.
    walk_later: Box<dyn Fn(usize) + Send + Sync>,
    pub limit_bytes: usize,
    state: Mutex<State>,
    has_changed: Condvar,
    is_cancelled: AtomicBool,
    key_total: u64,
    written_keys: Gauge,
    peak_bytes: Gauge,
}

impl Queue {
    pub fn new(
        shared: Arc<Shared>,
        walk_later: Box<dyn Fn(usize) + Send + Sync>,
        limit_bytes: usize,
        key_total: u64,
    ) -> Self {
        Queue {
            state: Mutex::new(State { walk_count: shared.shard_count(), ..State::default() }),
            shared,
            walk_later,
            limit_bytes,
            has_changed: Condvar::new(),
            is_cancelled: AtomicBool::new(false),
            key_total,
            written_keys: Gauge::default(),
            peak_bytes: Gauge::default(),
        }
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    pub(crate) fn push(&self, chunk: SnapshotChunk) {
        let mut state = self.state();
        if self.is_cancelled() {
            return;
        }
        state.held_bytes += self.charged_bytes(&chunk);
        state.spare_bytes += chunk.spare_bytes();
        state.chunks.push_back(chunk);
        self.peak_bytes.set(self.peak_bytes.get().max(state.held_bytes as u64));
        self.apply_limits(state);
        self.has_changed.notify_one();
    }

    /// Lets a shard walk its next slice as soon as the queue has room.
    pub fn resume(&self, shard: usize) {
        let mut state = self.state();
        state.paused.insert(shard);
        self.apply_limits(state);
    }

    /// Counts a flushed table for as long as a walk keeps it.
    pub(crate) fn count_retired(&self, change_bytes: isize) {
        let mut state = self.state();
        state.retired_bytes = state.retired_bytes.saturating_add_signed(change_bytes);
        self.apply_limits(state);
    }

    pub(crate) fn end_walk(&self) {
        self.state().walk_count -= 1;
        self.has_changed.notify_one();
    }

    pub(crate) fn fail(&self, error: io::Error) {
        self.state().error = Some(error);
        self.cancel();
    }

    /// Abandons the snapshot. The walks still run to their ends, since they must clear their marks.
    pub fn cancel(&self) {
        let mut state = self.state();
        self.is_cancelled.store(true, Ordering::Relaxed);
        let chunks = std::mem::take(&mut state.chunks);
        self.apply_limits(state);
        self.has_changed.notify_one();
        if !chunks.is_empty() {
            self.shared.lazyfree().dispose(chunks, usize::MAX, 0, true);
        }
    }

    /// Waits for the next chunk, which counts as held until [`Queue::settle`].
    pub fn take(&self) -> io::Result<Option<SnapshotChunk>> {
        let waits = |state: &mut State| {
            state.chunks.is_empty() && state.walk_count > 0 && !self.is_cancelled()
        };
        let waited = self.has_changed.wait_while(self.state(), waits);
        let mut state = waited.expect("a panic ends the process");
        if self.is_cancelled() {
            return Err(state.error.take().unwrap_or_else(|| io::Error::other("it was cancelled")));
        }
        Ok(state.chunks.pop_front())
    }

    pub fn holds_writes(&self) -> bool {
        self.state().write_hold.is_some()
    }

    pub fn settle(&self, chunk: SnapshotChunk) {
        let (byte_count, spare_bytes) = (self.charged_bytes(&chunk), chunk.spare_bytes());
        self.written_keys.add(chunk.key_count());
        drop(chunk);
        let mut state = self.state();
        state.held_bytes -= byte_count;
        state.spare_bytes -= spare_bytes;
        self.apply_limits(state);
    }

    /// A shared value costs only the chunks that change meanwhile. Counting all of a huge one
    /// would stop writes for as long as it takes to encode.
    fn charged_bytes(&self, chunk: &SnapshotChunk) -> usize {
        match chunk {
            SnapshotChunk::EncodedKeys { piece, .. } => piece.len(),
            SnapshotChunk::LargeKey(large) => {
                large.value.drop_cost().saturating_mul(4096).min(self.limit_bytes / 32)
            }
        }
    }

    /// Pauses or resumes walks and writes. The lock is released before anyone is woken.
    fn apply_limits(&self, mut state: MutexGuard<State>) {
        let held_bytes = if self.is_cancelled() { 0 } else { state.held_bytes };
        let working_bytes = state.spare_bytes + WRITER_BYTES + state.walk_count * WALK_BYTES;
        let total_bytes = held_bytes + working_bytes + state.retired_bytes;
        let total_bytes = if self.is_cancelled() { 0 } else { total_bytes };
        let reported = &self.shared.snapshot_bytes;
        reported.add(total_bytes);
        reported.subtract(std::mem::replace(&mut state.reported_bytes, total_bytes));
        let holds_writes = held_bytes >= self.limit_bytes && state.walk_count > 0;
        if holds_writes && state.write_hold.is_none() {
            state.write_hold = Some(WriteHold::new(&self.shared));
        }
        let released_hold = state.write_hold.take_if(|_| !holds_writes);
        let has_room = held_bytes < self.limit_bytes / 4;
        let resumed =
            if has_room { std::mem::take(&mut state.paused) } else { ShardSet::default() };
        drop((state, released_hold));
        resumed.iter().for_each(&self.walk_later);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}

/// A view of a snapshot, for any thread.
#[derive(Clone)]
pub struct SnapshotProgress(pub Arc<Queue>);

impl SnapshotProgress {
    pub fn key_total(&self) -> u64 {
        self.0.key_total
    }

    pub fn written_keys(&self) -> u64 {
        self.0.written_keys.get()
    }

    /// The memory that waits to be written.
    pub fn held_bytes(&self) -> u64 {
        self.0.state().held_bytes as u64
    }

    /// Whether the writer can wait for its sink, and is still far from holding writes.
    pub fn may_wait(&self) -> bool {
        self.held_bytes() < self.0.limit_bytes as u64 / 2
    }

    pub fn peak_bytes(&self) -> u64 {
        self.0.peak_bytes.get()
    }

    /// Makes the writer fail, unless it has all keys already.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}
