//! The memory limit: one budget for all shards.
//!
//! While there is a limit, each shard publishes its [`Standing`] after every part. Each origin's
//! [`Steward`] reads them before it plans a round, puts evictions on the best shards ahead of it,
//! and has commands refused only when nothing can be evicted.

mod exemption;
mod meter;
mod pool;
mod steward;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crossbeam::utils::CachePadded;
pub use exemption::Exemption;
pub use meter::{Meter, Rank};
pub(crate) use pool::Pool;
use rondo_store::Keyspace;
pub(crate) use steward::{Errand, Steward};

use crate::Server;
use crate::client::Gauge;
use crate::shard::Shard;

/// The rank that a shard publishes while it has sampled no victim.
const UNRANKED: Rank = Rank::MAX;

/// What a shard tells the others.
#[derive(Default)]
struct Standing {
    /// Free blocks in its slabs, which the allocator counts as used.
    slack_bytes: Gauge,
    is_fragmented: AtomicBool,
    evictable_count: Gauge,
    best_rank: Gauge,
}

pub struct Budget {
    standings: Box<[CachePadded<Standing>]>,
    /// Snapshot copies and stream buffers, which cause no eviction. Their owners keep this count.
    pub exempt_bytes: Arc<Gauge>,
    pub startup_bytes: Gauge,
    peak_bytes: AtomicU64,
    /// When the limit was passed, or 0 while it is kept.
    exceeded_since_ms: AtomicU64,
    exceeded_before_ms: Gauge,
    /// How often all cores were asked to give free memory back to the system.
    purges: Gauge,
}

impl Budget {
    pub(crate) fn new(shard_count: usize) -> Self {
        Budget {
            standings: (0..shard_count).map(|_| CachePadded::default()).collect(),
            exempt_bytes: Arc::default(),
            startup_bytes: Gauge::default(),
            peak_bytes: AtomicU64::new(0),
            exceeded_since_ms: AtomicU64::new(0),
            exceeded_before_ms: Gauge::default(),
            purges: Gauge::default(),
        }
    }

    pub(crate) fn publish(&self, shard: &Shard) {
        let (standing, policy) =
            (&self.standings[shard.index], shard.settings.config.memory.policy);
        let keyspaces = || shard.databases.iter();
        let counts = keyspaces().map(|keyspace| pool::evictable_count(keyspace, policy.scope));
        standing.evictable_count.set(counts.sum::<usize>() as u64);
        standing.slack_bytes.set(keyspaces().map(Keyspace::slack_bytes).sum::<usize>() as u64);
        standing.is_fragmented.store(keyspaces().any(Keyspace::is_fragmented), Relaxed);
        standing.best_rank.set(shard.victims.best_rank(policy).unwrap_or(UNRANKED));
    }

    /// The best rank on the shards that `is_asked`.
    pub(crate) fn best_rank(&self, is_asked: impl Fn(usize) -> bool) -> Rank {
        let asked = self.evictable().filter(|(shard, _)| is_asked(*shard));
        asked.map(|(_, standing)| standing.best_rank.get()).min().unwrap_or(UNRANKED)
    }

    /// Breaks ties between shards, of which a policy by chance has nothing else. The odds of
    /// drawing the lowest lot follow a shard's number of keys.
    pub(crate) fn draw_lot(&self, shard: usize, rng: &mut fastrand::Rng) -> u64 {
        let count = self.standings[shard].evictable_count.get();
        ((1.0 - rng.f64()).ln().abs() / count as f64).to_bits()
    }

    fn evictable(&self) -> impl Iterator<Item = (usize, &Standing)> {
        let standings = self.standings.iter().map(|standing| &**standing).enumerate();
        standings.filter(|(_, standing)| standing.evictable_count.get() > 0)
    }

    pub fn slack_bytes(&self) -> usize {
        self.standings.iter().map(|standing| standing.slack_bytes.get() as usize).sum()
    }

    /// Returns the peak.
    pub fn note_peak(&self, used_bytes: usize) -> usize {
        used_bytes.max(self.peak_bytes.fetch_max(used_bytes as u64, Relaxed) as usize)
    }

    fn note_exceeded(&self, is_exceeded: bool, now_ms: u64) {
        if is_exceeded == (self.exceeded_since_ms.load(Relaxed) != 0) {
            return;
        }
        let since_ms = self.exceeded_since_ms.swap(if is_exceeded { now_ms } else { 0 }, Relaxed);
        if since_ms != 0 {
            self.exceeded_before_ms.add(now_ms.saturating_sub(since_ms) as usize);
        }
    }

    /// For how long the limit has been passed: this time, and in all.
    pub fn exceeded_ms(&self, now_ms: u64) -> (u64, u64) {
        let since_ms = self.exceeded_since_ms.load(Relaxed);
        let current_ms = if since_ms == 0 { 0 } else { now_ms.saturating_sub(since_ms) };
        (current_ms, current_ms + self.exceeded_before_ms.get())
    }

    pub fn reset_stats(&self) {
        self.peak_bytes.store(0, Relaxed);
        self.exceeded_before_ms.set(0);
    }
}

impl Server {
    /// The bytes in use, by what the shards last published.
    pub fn used_bytes(&self) -> usize {
        self.platform.allocated_bytes().saturating_sub(self.memory.slack_bytes())
    }

    /// The part of `used_bytes` that counts against the limit.
    pub fn counted_bytes(&self, used_bytes: usize) -> usize {
        let uncounted = self.memory.exempt_bytes.get() + self.lazyfree().pending_bytes.get();
        used_bytes.saturating_sub(uncounted as usize)
    }

    /// Has every core give the memory that it has freed back to the system.
    pub fn purge(&self) {
        self.platform.release_memory();
        self.memory.purges.add(1);
        self.wake_all();
    }
}
