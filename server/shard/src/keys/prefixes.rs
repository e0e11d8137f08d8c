//! Counting keys by prefix.

use rondo_prefix::{Counts, Holding, Prefix};

use crate::Shard;
use crate::prelude::*;

/// All that `PREFIX STATS` adds up.
#[derive(Clone, Copy, Default)]
pub struct PrefixStats {
    holding: Holding,
    counts: Counts,
}

impl PrefixStats {
    pub fn add_shard(&mut self, shard: &Shard, prefix: &Prefix) {
        for tally in shard.databases.iter().filter_map(|(_, keyspace)| keyspace.tally()) {
            self.holding += tally.holding(prefix);
        }
        self.counts += shard.prefix_counters.of(prefix);
    }

    pub fn fields(self, prefix: &Prefix) -> [(&'static str, u64); 8] {
        let (PrefixStats { holding, counts }, quota) = (self, prefix.usage.quota());
        [
            ("keys", holding.key_count as u64),
            ("bytes", holding.bytes as u64),
            ("hits", counts.hits),
            ("misses", counts.misses),
            ("expired", counts.expired),
            ("evicted", counts.evicted),
            ("reserve", quota.reserve_bytes as u64),
            ("limit", quota.limit_bytes as u64),
        ]
    }
}

impl Keys<'_> {
    /// Makes the held shards follow the prefixes of the settings, of which `changed` has a new
    /// quota. Their keys are then counted by [`Keys::recount_prefixes`].
    pub fn follow_prefixes(&mut self, changed: &[u8]) {
        let table = Arc::clone(&self.settings().prefixes.table);
        for shard in self.shards.iter_mut() {
            shard.prefix_counters.follow(&table);
            shard.databases.follow_prefixes(&table, table.get(changed));
        }
    }

    /// Whether all keys of the held shards are counted under the present prefixes.
    pub fn are_prefixes_counted(&self) -> bool {
        self.shards().all(|shard| shard.databases.are_prefixes_counted())
    }

    /// One slice of the recount on a held shard. Returns that shard once nothing is left.
    pub fn recount_prefixes(&mut self, shard: usize) -> Option<&Shard> {
        let local_index = self.local_index(shard).expect("a slice holds its shard");
        let (shard, mut is_done) = (&mut *self.shards[local_index], false);
        Keys::repeat_for_slice(self.shared, || {
            is_done = !shard.databases.recount_prefixes();
            !is_done
        });
        is_done.then_some(shard)
    }

    /// Counts a hit or a miss that the gate has not seen.
    pub fn count_read(&mut self, key: &[u8], is_hit: bool) {
        self.shards[self.local_index_of(key)].count_read(key, is_hit);
    }

    /// Counts a key as expired that the gate has not removed for its deadline.
    pub fn count_expired(&mut self, key: &[u8]) {
        self.shards[self.local_index_of(key)].count_expired(key);
    }
}
