//! What an origin does to keep `maxmemory`.
//!
//! Normally the shards with the best victims evict side by side, each for a slice of time. If
//! writes outrun that, one eviction borrows all shards, and so holds the writes behind it until it
//! has taken back what they added. A lowered limit is therefore reached in slices, while the
//! memory in use never grows.

use rondo_shard::eviction::EvictionSlice;
use rondo_store::heap;

use super::Origin;
use crate::prelude::*;
use crate::{Server, Task};

/// One more shard evicts for each this many bytes over the limit.
const BATCH_BYTES: usize = 32 * 1024;
/// The most that an eviction under a loan must free, which is more than a round brings.
const CATCH_UP_BYTES: usize = 1 << 20;
/// Memory may grow by this fraction of the limit before an eviction borrows all shards.
const GROWTH_DIVISOR: usize = 128;
const ROUND_LEAST_BYTES: usize = 4096;
const PEAK_INTERVAL_MS: u64 = 16;

/// What the memory limit leaves for the next round.
#[derive(Clone, Copy, smart_default::SmartDefault)]
pub struct Headroom {
    /// The limit is passed and nothing can be evicted.
    pub is_exhausted: bool,
    /// A round's requests are capped at this size, since the limit is checked once for all of them.
    #[default(usize::MAX)]
    pub round_bytes: usize,
}

/// Tells whether any eviction that it has made has yet to run.
#[derive(Default)]
struct PendingEvictions(Arc<()>);

impl PendingEvictions {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    fn task(&self, shards: ShardSet, slice: EvictionSlice) -> Task {
        let token = Arc::clone(&self.0);
        Task::new(shards, move |cx| {
            cx.relieve(slice);
            drop(token);
        })
    }
}

#[derive(Default)]
pub struct MemoryLimiter {
    pub headroom: Headroom,
    limit_bytes: usize,
    /// The least that was in use since the limit was passed.
    floor_bytes: usize,
    purges: u64,
    slices: PendingEvictions,
    loans: PendingEvictions,
    rng: fastrand::Rng,
}

impl MemoryLimiter {
    pub fn new(seed: u64) -> Self {
        MemoryLimiter { rng: fastrand::Rng::with_seed(seed), ..Self::default() }
    }

    #[inline]
    pub fn owes_purge(&self, server: &Server) -> bool {
        self.purges != server.memory.purges.get()
    }
}

impl Origin {
    /// Updates the headroom, and adds the evictions that are due to the outbox.
    #[inline]
    pub(super) fn review_memory(&mut self) {
        let (now_ms, limit_bytes) = (self.now_ms(), self.settings.config.memory.limit_bytes);
        let (server, limiter) = (&*self.server, &mut self.memory_limiter);
        // The total is a sum over all threads, so one core reads it for all.
        if now_ms.abs_diff(server.memory.peak_read_ms.get()) >= PEAK_INTERVAL_MS {
            server.memory.peak_read_ms.set(now_ms);
            server.memory.note_peak(server.used_bytes());
        }
        server.compaction.review(server, limit_bytes, now_ms);
        if heap::idle_bytes() > 0 {
            server.lazyfree().note_freed();
        }
        if limiter.owes_purge(server) {
            limiter.purges = server.memory.purges.get();
            heap::flush_thread_cache();
            server.platform.release_memory();
        }
        if limit_bytes > 0 && self.settings.may_expire(now_ms) {
            self.keep_limit(limit_bytes, now_ms);
        } else if limiter.limit_bytes > 0 {
            (limiter.headroom, limiter.limit_bytes) = (Headroom::default(), 0);
            server.memory.note_exceeded(false, now_ms);
        }
    }

    fn keep_limit(&mut self, limit_bytes: usize, now_ms: u64) {
        let (budget, limiter) = (&self.server.memory, &mut self.memory_limiter);
        let counted_bytes = budget.counted_bytes();
        let excess_bytes = counted_bytes.saturating_sub(limit_bytes);
        if std::mem::replace(&mut limiter.limit_bytes, limit_bytes) != limit_bytes {
            limiter.floor_bytes = usize::MAX;
        }
        limiter.floor_bytes = limiter.floor_bytes.min(limit_bytes + excess_bytes);
        budget.note_exceeded(excess_bytes > 0, now_ms);

        let free_bytes = limit_bytes.saturating_sub(counted_bytes) + limit_bytes / GROWTH_DIVISOR;
        limiter.headroom = Headroom {
            is_exhausted: excess_bytes > 0 && !budget.can_evict(),
            // All origins plan at once, and a key may take twice the bytes of its request.
            round_bytes: (free_bytes / 2 / self.server.shard_count()).max(ROUND_LEAST_BYTES),
        };
        if excess_bytes > 0 && !limiter.headroom.is_exhausted {
            self.evict(counted_bytes);
        }
    }

    /// If this were inlined, the compiler would work out the length of a slice on every turn.
    #[inline(never)]
    fn evict(&mut self, counted_bytes: usize) {
        let (server, limiter) = (&*self.server, &self.memory_limiter);
        let time_ns = self.settings.config.memory.slice_ns();
        let growth_bytes = counted_bytes.saturating_sub(limiter.floor_bytes);
        let is_tolerated = growth_bytes <= limiter.limit_bytes / GROWTH_DIVISOR;
        // The ranks of all shards are read only when there is something to decide.
        if is_tolerated && !limiter.slices.is_idle() {
            return;
        }
        if is_tolerated && !server.memory.has_unranked_shard() {
            self.evict_in_parallel(counted_bytes - limiter.limit_bytes, time_ns);
        } else if limiter.loans.is_idle() {
            let least_bytes = growth_bytes.min(CATCH_UP_BYTES);
            let slice = EvictionSlice { least_bytes, most_bytes: usize::MAX, time_ns };
            self.outbox.push(limiter.loans.task(server.all_shards(), slice));
        }
    }

    /// Has the shards with the best victims evict, and one random shard sample its keys.
    fn evict_in_parallel(&mut self, excess_bytes: usize, time_ns: u64) {
        let (server, limiter) = (&*self.server, &mut self.memory_limiter);
        let best = server.memory.best_shards(excess_bytes.div_ceil(BATCH_BYTES), &mut limiter.rng);
        // A shard that is never the best would otherwise never notice that it has become so.
        let inspected = limiter.rng.usize(..server.shard_count());
        for shard in best.union(ShardSet::of(inspected)).iter() {
            let slice = if best.contains(shard) {
                let count = best.len();
                let most_bytes = if count == 1 { usize::MAX } else { excess_bytes / count };
                EvictionSlice { least_bytes: 0, most_bytes, time_ns: time_ns / count as u64 }
            } else {
                EvictionSlice::SAMPLING
            };
            self.outbox.push(limiter.slices.task(ShardSet::of(shard), slice));
        }
    }
}
