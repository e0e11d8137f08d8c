//! When memory is compacted, and how fast.
//!
//! All shards share the pages, so a page is emptied only by a *pass* in which every shard walks its
//! keys. A walk runs in short slices between other commands. The slices grow longer only while
//! sparse pages push the memory further past the limit, which slows the writes that cause it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rondo_atomic::AtomicBool;
use rondo_atomic::Ordering::Relaxed;
use rondo_store::DatabasesCursor;
use rondo_store::heap::{self, Mover};

use crate::prelude::*;
use crate::{Context, Server, Task};

/// A pass is not started if it could free less than this.
const WORTHWHILE_BYTES: usize = 1 << 20;
/// A pass starts when it could free this fraction of the pages, or a quarter of that past the
/// limit.
const WORTHWHILE_DIVISOR: usize = 16;
/// The work of one slice, which takes about 20 µs.
const SLICE_EFFORT: usize = 1000;
/// A slice doubles for each 300th by which the limit is passed, within these bounds.
const URGENT_STEPS: std::ops::RangeInclusive<usize> = 5..=13;
/// Blocks that cannot move may hold pages for long. So after this many passes in a row that freed
/// next to nothing, the same slack is left alone for a while.
const FRUITLESS_MAX: usize = 2;
const REST_LEAST_MS: u64 = 5000;
const REST_PER_PASS: u64 = 20;

#[derive(Default)]
pub struct Compaction {
    is_running: AtomicBool,
    /// The slack that recent passes could not free, and until when it is left alone.
    stuck_bytes: Gauge,
    stuck_until_ms: Gauge,
    pass: Mutex<Pass>,
    pub moved_blocks: Gauge,
    pub kept_blocks: Gauge,
    pub moved_keys: Gauge,
    pub kept_keys: Gauge,
    /// The length of the passes that have ended.
    pub finished_ms: Gauge,
}

#[derive(Default)]
struct Pass {
    started_ms: u64,
    first_slack_bytes: usize,
    walk_count: usize,
    freed_bytes: usize,
    fruitless_count: usize,
    limit_bytes: usize,
    /// The least memory that pages have taken under this limit, or the limit if that is more.
    ceiling_bytes: usize,
}

impl Pass {
    /// Only growth makes a pass urgent, so a limit that was just lowered does not lengthen slices.
    fn slice_effort(&mut self, limit_bytes: usize) -> usize {
        let active_bytes = heap::active_bytes();
        if std::mem::replace(&mut self.limit_bytes, limit_bytes) != limit_bytes {
            self.ceiling_bytes = active_bytes;
        }
        self.ceiling_bytes = self.ceiling_bytes.min(active_bytes).max(limit_bytes);
        let excess_bytes = active_bytes.saturating_sub(self.ceiling_bytes);
        let excess_bytes = excess_bytes.min(heap::reclaimable_bytes());
        let steps = if limit_bytes == 0 { 0 } else { excess_bytes * 300 / self.ceiling_bytes };
        let (least, most) = URGENT_STEPS.into_inner();
        SLICE_EFFORT << (steps.clamp(least, most) - least)
    }
}

impl Compaction {
    pub fn is_running(&self) -> bool {
        self.is_running.load(Relaxed)
    }

    pub fn reset_stats(&self) {
        let Compaction { moved_blocks, kept_blocks, moved_keys, kept_keys, finished_ms, .. } = self;
        for gauge in [moved_blocks, kept_blocks, moved_keys, kept_keys, finished_ms] {
            gauge.set(0);
        }
    }

    /// How long the present pass has run, or 0 if there is none.
    pub fn running_ms(&self, now_ms: u64) -> u64 {
        if self.is_running() { now_ms.saturating_sub(self.pass().started_ms) } else { 0 }
    }

    /// Begins a pass if one is due.
    #[inline]
    pub(super) fn review(&self, server: &Server, limit_bytes: usize, now_ms: u64) {
        let slack_bytes = heap::reclaimable_bytes();
        if slack_bytes < WORTHWHILE_BYTES || self.is_running() {
            return;
        }
        let stuck_bytes =
            if now_ms < self.stuck_until_ms.get() { self.stuck_bytes.get() as usize } else { 0 };
        let active_bytes = heap::active_bytes();
        let is_past_limit = (1..active_bytes).contains(&limit_bytes);
        let worthwhile_bytes =
            (active_bytes / WORTHWHILE_DIVISOR) / if is_past_limit { 4 } else { 1 };
        if slack_bytes >= stuck_bytes + worthwhile_bytes.max(WORTHWHILE_BYTES)
            && !self.is_running.swap(true, Relaxed)
        {
            let mut pass = self.pass();
            (pass.started_ms, pass.first_slack_bytes) = (now_ms, slack_bytes);
            (pass.walk_count, pass.freed_bytes) = (server.shard_count(), 0);
            drop(pass);
            for shard in 0..server.shard_count() {
                walk_later(server, shard, DatabasesCursor::default());
            }
        }
    }

    fn end_walk(&self, now_ms: u64) {
        let mut pass = self.pass();
        pass.walk_count -= 1;
        if pass.walk_count > 0 {
            return;
        }
        let is_fruitless = pass.freed_bytes < pass.first_slack_bytes / 16;
        pass.fruitless_count = if is_fruitless { pass.fruitless_count + 1 } else { 0 };
        if pass.fruitless_count >= FRUITLESS_MAX {
            let rest_ms = now_ms.saturating_sub(pass.started_ms) * REST_PER_PASS;
            self.stuck_bytes.set(pass.first_slack_bytes.min(heap::reclaimable_bytes()) as u64);
            self.stuck_until_ms.set(now_ms + rest_ms.max(REST_LEAST_MS));
            pass.fruitless_count = 0;
        }
        self.finished_ms.add(now_ms.saturating_sub(pass.started_ms) as usize);
        self.is_running.store(false, Relaxed);
    }

    fn pass(&self) -> MutexGuard<'_, Pass> {
        self.pass.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn walk_later(server: &Server, shard: usize, mut cursor: DatabasesCursor) {
    server.submit(Task::new(ShardSet::of(shard), move |cx: &mut Context| {
        let (server, started_ns) = (cx.server, cx.clock_ns());
        let compaction = &server.compaction;
        let effort = compaction.pass().slice_effort(cx.config().memory.limit_bytes);
        let mut mover = Mover::new(effort);
        let is_done = cx.compact(shard, &mut mover, &mut cursor);
        let counts = mover.counts();
        compaction.moved_blocks.add(counts.moved_blocks);
        compaction.kept_blocks.add(counts.kept_blocks);
        compaction.moved_keys.add(counts.moved_keys);
        compaction.kept_keys.add(counts.kept_keys);
        compaction.pass().freed_bytes += mover.freed_bytes();
        drop(mover);
        cx.keys.note_latency("active-defrag-cycle", cx.keys.clock_ns().saturating_sub(started_ns));
        if is_done { compaction.end_walk(cx.now_ms()) } else { walk_later(server, shard, cursor) }
    }));
}

impl Server {
    /// Makes the calling thread the one that frees large values, until the server stops.
    pub fn free_lazily(&self) {
        self.lazyfree().work(&*self.platform, || {
            if heap::reclaimable_bytes() >= WORTHWHILE_BYTES {
                // Cores start a due compaction in any turn, so this empty task wakes one.
                self.submit(Task::new(ShardSet::of(0), |_| ()));
            }
        });
    }
}
