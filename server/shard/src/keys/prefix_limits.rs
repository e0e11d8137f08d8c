//! Evicts the keys of a prefix that is past its limit.
//!
//! A part evicts on its own shards for what it has written, which is fair while those have many of
//! the prefix's keys. The engine has the rest evicted under a loan of all shards.

use rondo_config::Scope;
use rondo_prefix::Prefix;

use crate::eviction::{Rank, Ranking};
use crate::prelude::*;

/// About half a millisecond of work.
const EVICTIONS_MAX: usize = 1024;
/// Keys are sampled for this many evictions at once.
const BATCH_LEN: usize = 8;
/// Without the other shards, at most this fraction of the held keys is evicted at a time.
const LOCAL_DIVISOR: usize = 8;
/// Eviction goes on until this fraction of the limit is free, so that not every write needs it.
pub(super) const MARGIN_DIVISOR: usize = 128;

/// A sampled key: its rank, its shard's local index, its database and its hash.
type Candidate = (Rank, usize, usize, KeyHash);

impl Keys<'_> {
    /// Whether a prefix is past its limit, and may lose keys for that now.
    #[inline]
    pub fn must_trim_prefixes(&self) -> bool {
        let settings = self.settings();
        settings.prefixes.is_any_over_limit()
            && settings.may_expire(self.now_ms)
            && settings.prefixes.table.all().iter().any(|prefix| self.must_trim(prefix))
    }

    fn must_trim(&self, prefix: &Prefix) -> bool {
        prefix.usage.is_over_limit() && self.settings().can_evict_from(prefix)
    }

    /// Evicts about `most_bytes` from each prefix that is past its limit, but only a slice of keys.
    pub fn trim_prefixes(&mut self, most_bytes: usize) {
        // Until a recount ends, the keys that it has passed would be the only victims.
        if most_bytes == 0 || !self.must_trim_prefixes() || !self.are_prefixes_counted() {
            return;
        }
        let (table, own_db) = (Arc::clone(&self.settings().prefixes.table), self.db);
        let mut left_count = EVICTIONS_MAX;
        for prefix in table.all() {
            if self.must_trim(prefix) {
                left_count -= self.trim(prefix, most_bytes, left_count);
            }
        }
        self.db = own_db;
    }

    /// Returns how many keys it has evicted.
    fn trim(&mut self, prefix: &Prefix, most_bytes: usize, mut most_count: usize) -> usize {
        let limit_bytes = prefix.usage.quota().limit_bytes;
        let margin_bytes = limit_bytes / MARGIN_DIVISOR;
        if !self.holds_all_shards() {
            let held_count: usize = self.holders(prefix).map(|(_, _, count)| count).sum();
            most_count = most_count.min(held_count / LOCAL_DIVISOR);
        }
        let (mut victims, mut freed_bytes) = (Vec::new(), 0);
        for count in 0..most_count {
            let bytes = prefix.usage.bytes();
            let is_spent = freed_bytes >= most_bytes && victims.is_empty();
            if is_spent || bytes <= limit_bytes - margin_bytes {
                return count;
            }
            if victims.is_empty() {
                victims = self.best_victims(prefix);
            }
            let Some((_, local_index, db, hash)) = victims.pop() else { return count };
            if let Some(slot) = self.shards[local_index].databases[db].find_hashed(hash)
                && !self.is_hidden(local_index, db, slot)
            {
                freed_bytes += self.evict_key(local_index, db, slot);
            }
        }
        most_count
    }

    fn is_volatile_only(&self) -> bool {
        self.config().memory.policy.scope == Scope::Volatile
    }

    /// The local index and the database of each keyspace that has victims, and their number.
    fn holders(&self, prefix: &Prefix) -> impl Iterator<Item = (usize, usize, usize)> {
        self.shards().enumerate().flat_map(move |(local_index, shard)| {
            shard.databases.iter().filter_map(move |(db, keyspace)| {
                let count = keyspace.tally()?.indexed_count(prefix, self.is_volatile_only());
                (count > 0).then_some((local_index, db, count))
            })
        })
    }

    /// The best of a sample, with the very best last.
    fn best_victims(&mut self, prefix: &Prefix) -> Vec<Candidate> {
        let (holders, samples) =
            (Vec::from_iter(self.holders(prefix)), self.config().memory.samples);
        let (total, is_volatile_only) =
            (holders.iter().map(|(_, _, count)| count).sum(), self.is_volatile_only());
        let mut candidates = Vec::new();
        for (local_index, db, count) in holders {
            let shard = &mut *self.shards[local_index];
            let ranking = Ranking::new(&self.access_tracker, &shard.recorder);
            let (keyspace, wanted) =
                (&mut shard.databases[db], (BATCH_LEN * samples * count).div_ceil(total));
            let Some(tally) = keyspace.tally_mut() else { continue };
            let hashes = tally.sample(prefix, is_volatile_only, wanted);
            hashes.iter().for_each(|&hash| keyspace.bucket_lines(hash).prefetch());
            hashes.iter().for_each(|&hash| keyspace.entry_lines(hash).prefetch());
            candidates.extend(hashes.into_iter().filter_map(|hash| {
                let rank = ranking.rank(keyspace.entry(keyspace.find_hashed(hash)?));
                Some((rank, local_index, db, hash))
            }));
        }
        // Equal ranks must not favour a shard.
        self.rng.shuffle(&mut candidates);
        candidates.sort_by_key(|&(rank, ..)| rank);
        candidates.truncate(candidates.len().div_ceil(samples));
        candidates.reverse();
        candidates
    }
}
