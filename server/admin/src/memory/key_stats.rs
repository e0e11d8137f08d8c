//! What the memory is used for, as `INFO` and `MEMORY` report it.

use std::collections::BTreeMap;

use rondo_shard::Shard;
use rondo_store::{CompressedTotals, heap};

use crate::prelude::*;

pub struct KeyStats {
    pub used_bytes: usize,
    /// The free blocks in the pages of keys and values.
    pub slack_bytes: usize,
    pub resident_bytes: usize,
    pub peak_bytes: usize,
    pub startup_bytes: usize,
    pub client_bytes: usize,
    /// The values that unsent replies share with the store, counted for each reply.
    pub client_shared_bytes: usize,
    /// The keys, their values, tables and dictionaries, and what is remembered of evicted keys.
    pub data_bytes: usize,
    pub key_count: usize,
    /// For each database with keys, the bytes of its table and of its bounds on deadlines.
    pub tables: BTreeMap<usize, (usize, usize)>,
}

/// One shard's share of a database.
#[derive(Clone, Copy)]
pub struct DatabaseSize {
    pub db: usize,
    pub key_count: usize,
    pub deadline_count: usize,
    pub deadline_sum_ms: u128,
    pub field_deadline_count: usize,
    pub compressed: CompressedTotals,
    overhead_bytes: (usize, usize),
}

impl DatabaseSize {
    pub fn list(shard: &Shard) -> impl Iterator<Item = DatabaseSize> {
        shard.databases.iter().map(|(db, keyspace)| DatabaseSize {
            db,
            key_count: keyspace.len(),
            deadline_count: keyspace.deadline_count(),
            deadline_sum_ms: keyspace.deadline_sum_ms(),
            field_deadline_count: keyspace.field_deadline_count(),
            compressed: keyspace.compressed_totals(),
            overhead_bytes: keyspace.overhead_bytes(),
        })
    }
}

impl KeyStats {
    pub fn take(cx: &AllShards) -> Self {
        let shares = cx.shards().flat_map(DatabaseSize::list);
        let data_bytes = cx.shards().map(|shard| shard.data_bytes()).sum();
        KeyStats::of(cx, shares, data_bytes, cx.server.platform.allocated_bytes())
    }

    pub fn of(
        cx: &Context,
        shares: impl Iterator<Item = DatabaseSize>,
        data_bytes: usize,
        used_bytes: usize,
    ) -> Self {
        let (server, budget) = (cx.server, &cx.server.memory);
        let mut tables = BTreeMap::<_, (usize, usize)>::new();
        let mut key_count = 0;
        for share in shares {
            let (sums, (main_bytes, expires_bytes)) =
                (tables.entry(share.db).or_default(), share.overhead_bytes);
            *sums = (sums.0 + main_bytes, sums.1 + expires_bytes);
            key_count += share.key_count;
        }
        let clients = server.client_usage();
        KeyStats {
            used_bytes,
            slack_bytes: heap::slack_bytes(),
            resident_bytes: server.platform.resident_bytes(),
            peak_bytes: budget.note_peak(used_bytes),
            startup_bytes: budget.startup_bytes.get() as usize,
            client_bytes: clients.private_bytes,
            client_shared_bytes: clients.total_bytes - clients.private_bytes,
            data_bytes: data_bytes + budget.dictionaries.bytes(),
            key_count,
            tables,
        }
    }

    /// All that `maxmemory` does not bound.
    pub fn uncounted_bytes(&self) -> usize {
        self.grown_bytes().saturating_sub(self.data_bytes)
    }

    pub fn overhead_bytes(&self) -> usize {
        self.used_bytes.saturating_sub(self.dataset_bytes())
    }

    pub fn dataset_bytes(&self) -> usize {
        self.data_bytes - self.table_bytes()
    }

    /// The memory allocated since the server started.
    pub fn grown_bytes(&self) -> usize {
        self.used_bytes.saturating_sub(self.startup_bytes)
    }

    pub fn dataset_percent(&self) -> f64 {
        100.0 * ratio(self.dataset_bytes(), self.grown_bytes())
    }

    pub fn peak_percent(&self) -> f64 {
        100.0 * ratio(self.used_bytes, self.peak_bytes)
    }

    /// The memory in use, with the free blocks in its pages.
    pub fn active_bytes(&self) -> usize {
        self.used_bytes + self.slack_bytes
    }

    pub fn active_ratio(&self) -> f64 {
        ratio(self.active_bytes(), self.used_bytes)
    }

    /// The resident memory over the active memory, as a ratio and as a difference.
    pub fn resident_excess(&self) -> (f64, i64) {
        let (resident_bytes, active_bytes) = (self.resident_bytes, self.active_bytes());
        (ratio(resident_bytes, active_bytes), resident_bytes as i64 - active_bytes as i64)
    }

    pub fn table_bytes(&self) -> usize {
        self.tables.values().map(|(main, expires)| main + expires).sum()
    }

    pub fn fragmentation(&self) -> f64 {
        ratio(self.resident_bytes, self.used_bytes)
    }

    pub fn fragmentation_bytes(&self) -> i64 {
        self.resident_bytes as i64 - self.used_bytes as i64
    }
}

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}
