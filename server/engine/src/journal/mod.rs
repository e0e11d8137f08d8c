//! Merges the shards' effects into one stream, of which every prefix is a state that the server
//! was in, and decides when replies may leave.
//!
//! A part hands its effects in before its round completes, so all effects before the frontier are
//! here. No thread owns the merger: any origin whose replies wait for it runs it. A connection's
//! next round waits for those replies, which bounds what is unmerged.

mod merger;
mod stream_target;
mod unreleased;
mod waits;

use std::sync::{Mutex, MutexGuard};

use merger::Merger;
use rondo_atomic::{ArrayQueue, AtomicU64, SegQueue};
use rondo_sequence::FrontierReader;
use rondo_shard::effects::{BLOCK_BYTES, EffectBlock};
pub(crate) use stream_target::Marker;
pub use stream_target::{Commit, Sink, StreamTarget, StreamTargets};
pub(crate) use unreleased::{Frontiers, Unreleased};
pub use waits::{WaitDemand, WaitGoal};

use crate::prelude::*;
use crate::{Server, Task};

const SPARE_COUNT: usize = 64;
/// A buffer that has grown past this is not kept for reuse.
const SPARE_BYTES: usize = 4 * BLOCK_BYTES;

#[derive(smart_default::SmartDefault)]
pub struct Journal {
    inbox: SegQueue<EffectBlock>,
    markers: SegQueue<Marker>,
    #[default(ArrayQueue::new(SPARE_COUNT))]
    spares: ArrayQueue<EffectBlock>,
    merger: FrontierReader<Merger>,
    /// Only the merger waits for this lock.
    unreleased: Mutex<Unreleased>,
    /// The writes of all rounds before this one may be acknowledged.
    released: AtomicU64,
    /// Other clients may be shown the writes of all rounds before this one.
    released_to_readers: AtomicU64,
    waits: waits::Waits,
    pub aof_buffer_bytes: Gauge,
}

impl Journal {
    /// Takes a part's effects, and leaves an empty buffer.
    pub(crate) fn hand_in(&self, effects: &mut Effects, markers: &mut Vec<Marker>) {
        markers.drain(..).for_each(|marker| self.markers.push(marker));
        let spare = || self.spares.pop().unwrap_or_default();
        effects.take(spare).for_each(|block| self.inbox.push(block));
    }

    /// The first round whose replies may have to wait.
    #[inline]
    pub fn released(&self, has_effects: bool) -> u64 {
        if has_effects { &self.released } else { &self.released_to_readers }.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn frontiers(&self) -> Frontiers {
        let (released, shown) = (self.released(true), self.released(false));
        Frontiers { merged: self.merger.next_round(), shown, released }
    }

    /// The unreleased effects of all parts that have run, unless another thread is using them.
    pub(crate) fn unreleased(&self) -> Option<MutexGuard<'_, Unreleased>> {
        let mut unreleased = self.unreleased.try_lock().ok()?;
        unreleased.take_in(std::iter::from_fn(|| self.inbox.pop()));
        Some(unreleased)
    }

    /// Merges all rounds before `round`, which are complete, waiting for whoever else is merging.
    pub fn drain(&self, server: &Server, round: u64) {
        while self.merger.next_round() < round && !server.is_stopping() {
            self.advance(server);
            server.platform.sleep(std::time::Duration::from_micros(50));
        }
    }

    /// Whether the merger is free and has complete rounds to take in.
    pub fn has_work(&self, server: &Server) -> bool {
        self.merger.has_work(&server.scheduler)
    }

    /// Merges up to the frontier. If someone else is merging, they wake the watchers after it.
    pub fn advance(&self, server: &Server) {
        let Some((mut merger, frontier)) = self.merger.take(&server.scheduler) else { return };
        // Markers are rare, and finding none is much cheaper than a pop that fails.
        if !self.markers.is_empty() {
            merger.markers.extend(std::iter::from_fn(|| self.markers.pop()));
        }
        let mut unreleased = self.unreleased.lock().expect("a panic ends the process");
        unreleased.take_in(std::iter::from_fn(|| self.inbox.pop()));
        merger.merge(unreleased.merge_before(frontier), frontier);
        // The disk may hold up the commit, and readers have to look at the effects meanwhile.
        drop(unreleased);
        let commit = merger.stream_targets.commit(frontier);
        merger.trim();
        self.aof_buffer_bytes.set(merger.stream_targets.aof.heap_bytes() as u64);
        self.settle(frontier, commit);
        self.merger.put_back(&server.scheduler, merger, frontier);
        // Clients whose effects the file does not get go on while it stalls, so those would pile up.
        if commit != Commit::Done
            && let Ok(mut unreleased) = self.unreleased.try_lock()
        {
            if server.settings.load().effect_targets.contains(Targets::AOF) {
                unreleased.forget_unlogged_before(frontier, |block| self.recycle(block));
            } else {
                unreleased.forget_before(frontier, |block| self.recycle(block));
            }
        }
    }

    /// Keeps a round that is still running, and all later ones, out of the stream for good.
    pub fn end_before(&self, round: u64) {
        self.merger.end_before(round);
    }

    fn settle(&self, frontier: u64, commit: Commit) {
        match commit {
            Commit::Done => self.release(frontier),
            Commit::Failing => self.release_to_readers(frontier),
            Commit::Pending => {}
        }
    }

    fn release_to_readers(&self, frontier: u64) {
        self.released_to_readers.fetch_max(frontier, Ordering::AcqRel);
    }

    fn release(&self, frontier: u64) {
        // Readers go first, because an origin takes `released` as the frontier of all its rounds.
        self.release_to_readers(frontier);
        self.released.fetch_max(frontier, Ordering::AcqRel);
        // If the lock is taken, the next release forgets these effects.
        let Ok(mut unreleased) = self.unreleased.try_lock() else { return };
        unreleased.forget_before(frontier, |block| self.recycle(block));
    }

    fn recycle(&self, mut block: EffectBlock) {
        // A block that was shared has given its buffer away.
        let has_buffer = block.frames.len() <= block.frames.capacity();
        if has_buffer && block.heap_bytes() <= SPARE_BYTES {
            block.frames.clear();
            block.entries.clear();
            let _ = self.spares.push(block);
        }
    }
}

impl Server {
    /// Tells the latency monitor of a wait for a disk or a replica. Any thread may call this.
    pub fn note_latency(&self, event: &'static str, elapsed: Duration) {
        let threshold_ms = self.settings.load().config.latency_monitor_threshold_ms;
        if (1..=elapsed.as_millis() as u64).contains(&threshold_ms) {
            let elapsed_ns = elapsed.as_nanos() as u64;
            self.submit(Task::new(ShardSet::of(0), move |cx| cx.note_latency(event, elapsed_ns)));
        }
    }

    /// Lets the replies of the rounds before `frontier` leave, as far as `commit` allows, after a
    /// sink has held them back. Any thread may call this.
    pub fn release_replies(&self, frontier: u64, commit: Commit) {
        self.journal.settle(frontier, commit);
        self.scheduler.wake_watchers();
    }
}
