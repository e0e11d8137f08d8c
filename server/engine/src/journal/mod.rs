//! Merges the shards' effects into one stream, of which every prefix is a state that the server
//! was in, and decides when replies may leave.
//!
//! A part hands its effects in before its round completes, so all effects before the frontier are
//! here. No thread owns the merger: any origin whose replies wait for it runs it. A connection's
//! next round waits for those replies, which bounds what is unmerged.

mod merger;
mod stream_target;

use std::sync::atomic::AtomicU64;

use crossbeam::queue::{ArrayQueue, SegQueue};
use merger::Merger;
use rondo_sequence::FrontierReader;
pub(crate) use stream_target::Marker;
pub use stream_target::{Commit, Sink, StreamTarget, StreamTargets};

use crate::Server;
use crate::prelude::*;

const SPARE_COUNT: usize = 64;
/// A buffer that has grown past this is not kept for reuse.
const SPARE_BYTES: usize = 128 * 1024;

#[derive(smart_default::SmartDefault)]
pub struct Journal {
    inbox: SegQueue<Effects>,
    markers: SegQueue<Marker>,
    #[default(ArrayQueue::new(SPARE_COUNT))]
    spares: ArrayQueue<Effects>,
    merger: FrontierReader<Merger>,
    /// The replies of all rounds before this one may leave.
    released: AtomicU64,
    /// The same for rounds that changed nothing.
    released_to_readers: AtomicU64,
    pub aof_buffer_bytes: Gauge,
}

impl Journal {
    /// Takes a part's effects, and leaves an empty buffer.
    pub(crate) fn hand_in(&self, effects: &mut Effects, markers: &mut Vec<Marker>) {
        markers.drain(..).for_each(|marker| self.markers.push(marker));
        self.inbox.push(std::mem::replace(effects, self.spares.pop().unwrap_or_default()));
    }

    /// The first round whose replies have to wait.
    #[inline]
    pub fn released(&self, has_effects: bool) -> u64 {
        if has_effects { &self.released } else { &self.released_to_readers }.load(Ordering::Acquire)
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
        merger.waiting.extend(std::iter::from_fn(|| self.inbox.pop()));
        // Markers are rare, and finding none is much cheaper than a pop that fails.
        if !self.markers.is_empty() {
            merger.markers.extend(std::iter::from_fn(|| self.markers.pop()));
        }
        merger.merge(frontier, |mut effects| {
            if effects.heap_bytes() <= SPARE_BYTES {
                effects.frames.clear();
                effects.entries.clear();
                let _ = self.spares.push(effects);
            }
        });
        let commit = merger.stream_targets.commit(frontier);
        merger.trim();
        self.aof_buffer_bytes.set(merger.stream_targets.aof.records.capacity() as u64);
        match commit {
            Commit::Done => self.release(frontier),
            Commit::Pending => {}
            Commit::Failing => _ = self.released_to_readers.fetch_max(frontier, Ordering::AcqRel),
        }
        self.merger.put_back(&server.scheduler, merger, frontier);
    }

    /// Keeps a round that is still running, and all later ones, out of the stream for good.
    pub fn end_before(&self, round: u64) {
        self.merger.end_before(round);
    }

    fn release(&self, frontier: u64) {
        // Readers go first, because an origin takes `released` as the frontier of all its rounds.
        self.released_to_readers.fetch_max(frontier, Ordering::AcqRel);
        self.released.fetch_max(frontier, Ordering::AcqRel);
    }
}

impl Server {
    /// Lets the replies of all rounds before `frontier` leave, after [`Commit::Pending`] or
    /// [`Commit::Failing`]. Any thread may call this.
    pub fn release_replies(&self, frontier: u64) {
        self.journal.release(frontier);
        self.scheduler.wake_watchers();
    }
}
