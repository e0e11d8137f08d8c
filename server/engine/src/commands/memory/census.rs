//! What the memory is used for, as `INFO` and `MEMORY` report it.

use std::collections::BTreeMap;

use crate::Context;

pub struct Census {
    /// With the free blocks in slabs.
    pub allocated_bytes: usize,
    pub used_bytes: usize,
    pub resident_bytes: usize,
    pub peak_bytes: usize,
    pub startup_bytes: usize,
    pub client_bytes: usize,
    pub exempt_bytes: usize,
    pub key_count: usize,
    /// For each database with keys, the bytes of its table and of its index of deadlines.
    pub tables: BTreeMap<usize, (usize, usize)>,
}

impl Census {
    /// The command has all shards.
    pub fn take(cx: &Context) -> Self {
        Census::of(cx, cx.server.platform.allocated_bytes())
    }

    pub fn of(cx: &Context, allocated_bytes: usize) -> Self {
        let (server, budget) = (cx.server, &cx.server.memory);
        cx.publish_memory();
        let used_bytes = allocated_bytes.saturating_sub(budget.slack_bytes());
        let (mut tables, mut key_count) = (BTreeMap::<_, (usize, usize)>::new(), 0);
        let keyspaces = cx.shards().flat_map(|shard| shard.databases().iter().enumerate());
        for (db, keyspace) in keyspaces.filter(|(_, keyspace)| !keyspace.is_empty()) {
            let (main_bytes, expires_bytes) = tables.entry(db).or_default();
            *main_bytes += keyspace.bucket_bytes() + keyspace.group_index_bytes();
            *expires_bytes += keyspace.due_index_bytes();
            key_count += keyspace.len();
        }
        Census {
            allocated_bytes,
            used_bytes,
            resident_bytes: server.platform.resident_bytes(),
            peak_bytes: budget.note_peak(used_bytes),
            startup_bytes: budget.startup_bytes.get() as usize,
            client_bytes: server.client_bytes(),
            exempt_bytes: budget.exempt_bytes.get() as usize,
            key_count,
            tables,
        }
    }

    pub fn overhead_bytes(&self) -> usize {
        let table_bytes: usize = self.tables.values().map(|(main, expires)| main + expires).sum();
        self.startup_bytes + self.client_bytes + self.exempt_bytes + table_bytes
    }

    pub fn dataset_bytes(&self) -> usize {
        self.used_bytes.saturating_sub(self.overhead_bytes())
    }

    /// Since the start.
    pub fn grown_bytes(&self) -> usize {
        self.used_bytes.saturating_sub(self.startup_bytes)
    }

    pub fn dataset_percent(&self) -> f64 {
        100.0 * ratio(self.dataset_bytes(), self.grown_bytes())
    }

    pub fn peak_percent(&self) -> f64 {
        100.0 * ratio(self.used_bytes, self.peak_bytes)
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
