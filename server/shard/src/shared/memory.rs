//! The memory limit: one budget for all shards.
//!
//! The limit bounds the bytes of an empty server plus the sum of the shards' data, so no buffer can
//! cause an eviction. While there is a limit, each shard publishes its [`ShardMemory`] after every
//! part. Each origin's memory limiter reads the sum before it plans a round, puts evictions on the
//! best shards ahead of it, and has commands refused only when nothing can be evicted.

use crossbeam::utils::CachePadded;
use rondo_atomic::AtomicU64;
use rondo_atomic::Ordering::Relaxed;
use rondo_store::heap;

use crate::eviction::{Rank, evictable_count};
use crate::prelude::*;
use crate::{Shard, Shared};

/// The rank that a shard publishes while it has sampled no victim.
const UNRANKED: Rank = Rank::MAX;
/// The shared total may be off by the limit divided by this, so that shards seldom write it.
const DRIFT_DIVISOR: usize = 1024;
const DRIFT_MAX_BYTES: usize = 64 * 1024;

/// What a shard tells the others.
#[derive(Default)]
struct ShardMemory {
    evictable_count: Gauge,
    /// Those of them that are in no prefix's reserve.
    unreserved_count: Gauge,
    best_rank: Gauge,
}

#[derive(Default)]
pub struct MemoryBudget {
    data_bytes: CachePadded<Gauge>,
    per_shard: Box<[CachePadded<ShardMemory>]>,
    pub startup_bytes: Gauge,
    /// The dictionaries of compressed values, which are data too.
    pub dictionaries: Arc<rondo_compression::Footprint>,
    peak_bytes: AtomicU64,
    /// When a core last compared the memory in use with the peak.
    pub peak_read_ms: Gauge,
    /// That time, as it was when the peak last rose.
    pub peak_ms: Gauge,
    /// When the limit was passed, or 0 while it is kept.
    exceeded_since_ms: AtomicU64,
    exceeded_before_ms: Gauge,
    /// How often all cores were asked to give free memory back to the system.
    pub purges: Gauge,
}

impl MemoryBudget {
    pub(crate) fn new(shard_count: usize) -> Self {
        let per_shard = (0..shard_count).map(|_| CachePadded::default()).collect();
        MemoryBudget { per_shard, ..Self::default() }
    }

    /// Publishes a shard's figures. Unless `is_exact`, small changes of its size are held back.
    #[inline]
    pub(crate) fn publish(&self, shard: &mut Shard, is_exact: bool) {
        let (config, totals) = (&shard.settings.config.memory, shard.databases.totals());
        let bytes = shard.data_bytes();
        let drift_bytes = bytes.abs_diff(shard.published_bytes);
        let has_drifted = drift_bytes > DRIFT_MAX_BYTES
            || drift_bytes * DRIFT_DIVISOR * self.per_shard.len() > config.limit_bytes;
        if has_drifted || is_exact && drift_bytes > 0 {
            self.data_bytes.add(bytes.wrapping_sub(shard.published_bytes));
            shard.published_bytes = bytes;
        }
        let (shard_memory, policy) = (&self.per_shard[shard.index], config.policy);
        let count = evictable_count(policy.scope, totals.key_count, totals.deadline_count);
        shard_memory.evictable_count.set(count as u64);
        shard_memory
            .unreserved_count
            .set(count.saturating_sub(shard.victims.reserved_count) as u64);
        shard_memory.best_rank.set(shard.victims.best_rank(policy).unwrap_or(UNRANKED));
    }

    /// The bytes that count against `maxmemory`. Shards publish them only while there is a limit.
    #[inline]
    pub fn counted_bytes(&self) -> usize {
        (self.startup_bytes.get() + self.data_bytes.get()) as usize + self.dictionaries.bytes()
    }

    pub fn can_evict(&self) -> bool {
        self.per_shard.iter().any(|shard_memory| shard_memory.evictable_count.get() > 0)
    }

    /// The best rank among the shards for which `is_asked` is true.
    pub(crate) fn best_rank(&self, is_asked: impl Fn(usize) -> bool) -> Rank {
        let asked = self.evictable().filter(|(shard, _)| is_asked(*shard));
        asked.map(|(_, shard_memory)| shard_memory.best_rank.get()).min().unwrap_or(UNRANKED)
    }

    /// A random number that breaks ties between shards, and alone decides under a random policy. A
    /// shard's chance of drawing the lowest is proportional to its number of keys.
    pub(crate) fn tie_breaker(&self, shard: usize, rng: &mut fastrand::Rng) -> u64 {
        let count = self.per_shard[shard].evictable_count.get();
        ((1.0 - rng.f64()).ln().abs() / count as f64).to_bits()
    }

    /// Whether any shard has a key to evict that is in no reserve.
    pub(crate) fn spares_reserves(&self) -> bool {
        self.per_shard.iter().any(|shard_memory| shard_memory.unreserved_count.get() > 0)
    }

    fn evictable(&self) -> impl Iterator<Item = (usize, &ShardMemory)> {
        let spares_reserves = self.spares_reserves();
        let per_shard = self.per_shard.iter().map(|shard_memory| &**shard_memory).enumerate();
        per_shard.filter(move |(_, it)| {
            (if spares_reserves { &it.unreserved_count } else { &it.evictable_count }).get() > 0
        })
    }

    /// Raises the peak to `used_bytes` if that is higher, and returns the peak.
    pub fn note_peak(&self, used_bytes: usize) -> usize {
        let old_bytes = self.peak_bytes.fetch_max(used_bytes as u64, Relaxed) as usize;
        if used_bytes > old_bytes {
            self.peak_ms.set(self.peak_read_ms.get());
        }
        used_bytes.max(old_bytes)
    }

    pub fn note_exceeded(&self, is_exceeded: bool, now_ms: u64) {
        if is_exceeded == (self.exceeded_since_ms.load(Relaxed) != 0) {
            return;
        }
        let since_ms = self.exceeded_since_ms.swap(if is_exceeded { now_ms } else { 0 }, Relaxed);
        if since_ms != 0 {
            self.exceeded_before_ms.add(now_ms.saturating_sub(since_ms) as usize);
        }
    }

    /// How long the limit has been exceeded: currently, and in total.
    pub fn exceeded_ms(&self, now_ms: u64) -> (u64, u64) {
        let since_ms = self.exceeded_since_ms.load(Relaxed);
        let current_ms = if since_ms == 0 { 0 } else { now_ms.saturating_sub(since_ms) };
        (current_ms, current_ms + self.exceeded_before_ms.get())
    }

    pub fn reset_stats(&self) {
        self.peak_bytes.store(0, Relaxed);
        self.exceeded_before_ms.set(0);
    }

    /// Whether a shard has keys to evict, and has sampled none.
    pub fn has_unranked_shard(&self) -> bool {
        self.evictable().any(|(_, shard_memory)| shard_memory.best_rank.get() == UNRANKED)
    }

    /// Up to `count` of the shards with the best victims.
    pub fn best_shards(&self, count: usize, rng: &mut fastrand::Rng) -> ShardSet {
        let turns = self.evictable().map(|(shard, shard_memory)| {
            (shard_memory.best_rank.get(), self.tie_breaker(shard, rng), shard)
        });
        let mut turns: SmallVec<[_; 16]> = turns.collect();
        turns.sort_unstable();
        turns.iter().take(count).map(|(_, _, shard)| *shard).collect()
    }
}

impl Shared {
    pub fn used_bytes(&self) -> usize {
        self.platform.allocated_bytes()
    }

    /// Makes every core give the memory that it has freed back to the system.
    pub fn purge(&self) {
        heap::flush_thread_cache();
        heap::release_all();
        self.platform.release_memory();
        self.memory.purges.add(1);
        self.wake_all();
    }
}
