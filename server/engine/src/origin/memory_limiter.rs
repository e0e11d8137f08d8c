//! What an origin does to keep `maxmemory`.
//!
//! Normally the shards with the best victims evict side by side, each for a slice of time. If
//! writes outrun that, one eviction borrows all shards, and so holds the writes behind it until it
//! has taken back what they added. A lowered limit is therefore reached in slices, while the
//! memory in use never grows.

use rondo_config::MemoryConfig;
use rondo_shard::eviction::EvictionSlice;
use rondo_store::heap;

use crate::prelude::*;
use crate::{Context, Server, Task};

/// One more shard evicts for each this many bytes over the limit.
const BATCH_BYTES: usize = 32 * 1024;
/// The most that an eviction under a loan must free, which is more than a round brings.
const CATCH_UP_BYTES: usize = 1 << 20;
/// Memory may grow by this fraction of the limit before an eviction borrows all shards.
const GROWTH_DIVISOR: usize = 128;
const ROUND_LEAST_BYTES: usize = 4096;
const PEAK_INTERVAL_MS: u64 = 16;

/// What the memory limit leaves for the next round.
#[derive(Clone, Copy)]
pub struct Headroom {
    /// The limit is passed and nothing can be evicted.
    pub is_exhausted: bool,
    /// A round's requests are capped at this size, since the limit is checked once for all of them.
    pub round_bytes: usize,
}

impl Default for Headroom {
    fn default() -> Self {
        Headroom { is_exhausted: false, round_bytes: usize::MAX }
    }
}

/// Tells whether any task that it has made has yet to run.
#[derive(Default)]
struct PendingTasks(Arc<()>);

impl PendingTasks {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    fn task(&self, shards: ShardSet, job: impl FnOnce(&mut Context) + Send + 'static) -> Task {
        let token = Arc::clone(&self.0);
        Task::new(shards, move |cx| {
            job(cx);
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
    peak_due_ms: u64,
    purges: u64,
    slices: PendingTasks,
    loans: PendingTasks,
    rng: fastrand::Rng,
}

impl MemoryLimiter {
    pub fn new(seed: u64) -> Self {
        MemoryLimiter { rng: fastrand::Rng::with_seed(seed), ..Self::default() }
    }

    /// Updates the headroom, and adds the evictions that are due to `outbox`.
    #[inline]
    pub fn review(
        &mut self,
        server: &Server,
        settings: &Settings,
        now_ms: u64,
        outbox: &mut Vec<Task>,
    ) {
        let config = &settings.config.memory;
        if now_ms >= self.peak_due_ms {
            self.peak_due_ms = now_ms + PEAK_INTERVAL_MS;
            server.memory.note_peak(server.used_bytes());
        }
        server.compaction.review(server, config.limit_bytes, now_ms);
        if heap::idle_bytes() > 0 {
            server.lazyfree().note_freed();
        }
        if self.owes_purge(server) {
            self.purges = server.memory.purges.get();
            heap::flush_thread_cache();
            server.platform.release_memory();
        }
        if config.limit_bytes > 0 && settings.may_expire(now_ms) {
            self.keep_limit(server, config, now_ms, outbox);
        } else if self.limit_bytes > 0 {
            (self.headroom, self.limit_bytes) = (Headroom::default(), 0);
            server.memory.note_exceeded(false, now_ms);
        }
    }

    #[inline]
    pub fn owes_purge(&self, server: &Server) -> bool {
        self.purges != server.memory.purges.get()
    }

    fn keep_limit(
        &mut self,
        server: &Server,
        config: &MemoryConfig,
        now_ms: u64,
        outbox: &mut Vec<Task>,
    ) {
        let (budget, limit_bytes) = (&server.memory, config.limit_bytes);
        let counted_bytes = budget.counted_bytes();
        let excess_bytes = counted_bytes.saturating_sub(limit_bytes);
        if std::mem::replace(&mut self.limit_bytes, limit_bytes) != limit_bytes {
            self.floor_bytes = usize::MAX;
        }
        self.floor_bytes = self.floor_bytes.min(limit_bytes + excess_bytes);
        budget.note_exceeded(excess_bytes > 0, now_ms);

        let tolerated_bytes = limit_bytes / GROWTH_DIVISOR;
        let free_bytes = limit_bytes.saturating_sub(counted_bytes) + tolerated_bytes;
        self.headroom = Headroom {
            is_exhausted: excess_bytes > 0 && !budget.can_evict(),
            // All origins plan at once, and a key may take twice the bytes of its request.
            round_bytes: (free_bytes / 2 / server.shard_count()).max(ROUND_LEAST_BYTES),
        };

        if excess_bytes > 0 && !self.headroom.is_exhausted {
            self.evict(server, config, counted_bytes, outbox);
        }
    }

    /// If this were inlined, the compiler would work out the length of a slice on every turn.
    #[inline(never)]
    fn evict(
        &mut self,
        server: &Server,
        config: &MemoryConfig,
        counted_bytes: usize,
        outbox: &mut Vec<Task>,
    ) {
        let (budget, excess_bytes) = (&server.memory, counted_bytes - config.limit_bytes);
        let growth_bytes = counted_bytes.saturating_sub(self.floor_bytes);
        let tolerated_bytes = config.limit_bytes / GROWTH_DIVISOR;
        if growth_bytes <= tolerated_bytes && !budget.has_unranked_shard() {
            self.dispatch(server, config, excess_bytes, outbox);
        } else if self.loans.is_idle() {
            let slice = EvictionSlice {
                least_bytes: growth_bytes.min(CATCH_UP_BYTES),
                most_bytes: usize::MAX,
                time_ns: config.slice_ns(),
            };
            outbox.push(self.loans.task(server.all_shards(), move |cx| cx.relieve(slice)));
        }
    }

    /// Has the shards with the best victims evict, and one random shard sample its keys.
    fn dispatch(
        &mut self,
        server: &Server,
        config: &MemoryConfig,
        excess_bytes: usize,
        outbox: &mut Vec<Task>,
    ) {
        if !self.slices.is_idle() {
            return;
        }
        let best = server.memory.best_shards(excess_bytes.div_ceil(BATCH_BYTES), &mut self.rng);
        // A shard that is never the best would otherwise never notice that it has become so.
        let inspected = self.rng.usize(..server.shard_count());
        for shard in best.union(ShardSet::of(inspected)).iter() {
            let slice = if best.contains(shard) {
                let most_bytes =
                    if best.len() == 1 { usize::MAX } else { excess_bytes / best.len() };
                let time_ns = config.slice_ns() / best.len() as u64;
                EvictionSlice { least_bytes: 0, most_bytes, time_ns }
            } else {
                EvictionSlice::SAMPLING
            };
            outbox.push(self.slices.task(ShardSet::of(shard), move |cx| cx.relieve(slice)));
        }
    }
}
