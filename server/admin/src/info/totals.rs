//! What each shard adds to `INFO`.
//!
//! `INFO` borrows no shards: each gives its figures and goes on, and the last writes the report. So
//! a section takes all that differs between shards from [`Totals`], and nothing from `cx.shards()`.

use std::ops::Deref;

use rondo_shard::Shard;
use rondo_shard::monitoring::Latencies;
use rondo_store::KeySizes;

use crate::memory::DatabaseSize;
use crate::prelude::*;

/// One shard's figures at the position of the command.
pub struct ShardFigures {
    stats: Stats,
    pub call_count: u64,
    pub changes: u64,
    pub data_bytes: usize,
    pub databases: Vec<DatabaseSize>,
    /// By database.
    pub key_sizes: Vec<(usize, KeySizes)>,
    /// The keys of unfinished imports, which `databases` counts too.
    pub hidden_keys: usize,
    pub watched_keys: usize,
    pub awaited_keys: usize,
    pub any_change_keys: usize,
    pub leases: usize,
    /// The keys that a writable replica expires by itself.
    pub local_deadlines: usize,
    /// The blocked clients that have a timeout. One that waits on several shards is listed by each.
    pub timed_waiters: Vec<rondo_model::client::ClientId>,
    /// This takes a walk, so it is counted only for the section that shows it.
    pub tracked_items: usize,
    /// These are large, so they are copied only for the section that shows them.
    pub latencies: Latencies,
}

impl ShardFigures {
    pub fn of(shard: &Shard, shows: impl Fn(&str) -> bool) -> Self {
        let mut stats = Stats::default();
        stats.add(&shard.stats);
        let tracked_items = shard.tracked.values().map(|clients| clients.len());
        let latencies = shows("Latencystats").then(|| shard.stats.latencies.clone());
        let key_sizes = shard.databases.iter().map(|(db, keyspace)| (db, keyspace.sizes().clone()));
        let timed_waiters = shard.blocked.waiters().filter(|waiter| waiter.deadline_ms.is_some());
        let timed_waiters = timed_waiters.map(|waiter| waiter.caller.client.id());
        ShardFigures {
            timed_waiters: if shows("Clients") { timed_waiters.collect() } else { Vec::new() },
            call_count: stats.call_count(),
            stats,
            changes: shard.changes,
            data_bytes: shard.data_bytes(),
            databases: DatabaseSize::list(shard).collect(),
            key_sizes: if shows("Keysizes") { key_sizes.collect() } else { Vec::new() },
            hidden_keys: shard.hidden_key_count(),
            watched_keys: shard.watches.key_count(),
            awaited_keys: shard.blocked.key_count(),
            any_change_keys: shard.blocked.any_change_key_count(),
            leases: shard.leases.count(),
            local_deadlines: shard.local_deadlines.key_count(),
            tracked_items: if shows("Stats") { tracked_items.sum() } else { 0 },
            latencies: latencies.unwrap_or_default(),
        }
    }
}

/// The figures of all shards, in order. It dereferences to the sum of their counters.
pub struct Totals {
    stats: Stats,
    pub shards: Vec<ShardFigures>,
}

impl Totals {
    pub fn new(shards: Vec<ShardFigures>) -> Self {
        let mut stats = Stats::default();
        shards.iter().for_each(|shard| stats.add(&shard.stats));
        Totals { stats, shards }
    }

    pub fn sum<T: std::iter::Sum>(&self, figure: impl Fn(&ShardFigures) -> T) -> T {
        self.shards.iter().map(figure).sum()
    }

    /// Each shard's share of each database.
    pub fn databases(&self) -> impl Iterator<Item = DatabaseSize> {
        self.shards.iter().flat_map(|shard| shard.databases.iter().copied())
    }
}

impl Deref for Totals {
    type Target = Stats;

    fn deref(&self) -> &Stats {
        &self.stats
    }
}
