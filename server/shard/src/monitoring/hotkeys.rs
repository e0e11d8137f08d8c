//! Which keys cost the most time and traffic, while `HOTKEYS START` is in force.

use std::sync::OnceLock;

use crate::prelude::*;
use crate::shared::{CpuTimes, Platform};

/// The most keys counted. A key with over `2 / TALLY_LEN` of a shard's cost is never dropped.
const TALLY_LEN: usize = 2048;
/// Longer keys are counted and shown by their first bytes.
pub const KEY_BYTES_MAX: usize = 1024;

/// One run of tracking, which all shards share.
pub struct HotKeysSession {
    pub by_time: bool,
    pub by_traffic: bool,
    pub shown_count: usize,
    /// One command in so many is counted.
    pub sample_ratio: u32,
    /// Only commands for these slots are sampled, unless there are none.
    pub slots: BTreeSet<usize>,
    pub started_ms: u64,
    pub started_cpu: CpuTimes,
    pub expires_ms: Option<u64>,
    pub end: OnceLock<(u64, CpuTimes)>,
}

impl HotKeysSession {
    /// Returns whether tracking is still on, and stops it if its duration has passed.
    pub fn is_active(&self, now_ms: u64, platform: &dyn Platform) -> bool {
        if let Some(expires_ms) = self.expires_ms.filter(|&expires_ms| expires_ms <= now_ms) {
            self.stop(expires_ms, platform);
        }
        self.end.get().is_none()
    }

    pub fn stop(&self, now_ms: u64, platform: &dyn Platform) {
        self.end.get_or_init(|| (now_ms, platform.cpu_times()));
    }
}

/// What one shard has measured.
pub struct ShardHotKeys {
    pub session: Arc<HotKeysSession>,
    pub time_ns: TopKeys,
    pub traffic_bytes: TopKeys,
}

#[derive(Default)]
struct Count {
    /// The cost since the key last entered the table, so it never overstates the true cost.
    cost: u64,
    /// The cost less what pruning has subtracted. The key is dropped when this reaches zero.
    credit: u64,
}

/// The costliest keys in bounded memory, by Misra and Gries's summary.
#[derive(Default)]
pub struct TopKeys {
    counts: HashMap<Box<[u8]>, Count>,
    /// The cost of all commands, sampled or not.
    pub total: u64,
    /// The cost of the commands for the selected slots.
    pub selected_total: u64,
    /// The cost that the sampled commands added to their keys.
    pub sampled_total: u64,
}

impl TopKeys {
    pub fn add(&mut self, key: &[u8], cost: u64) {
        let key = &key[..key.len().min(KEY_BYTES_MAX)];
        self.sampled_total += cost;
        if let Some(count) = self.counts.get_mut(key) {
            (count.cost, count.credit) = (count.cost + cost, count.credit + cost);
            return;
        }
        if self.counts.len() >= TALLY_LEN {
            self.prune();
        }
        self.counts.insert(key.into(), Count { cost, credit: cost });
    }

    pub fn costs(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.counts.iter().map(|(key, count)| (&**key, count.cost))
    }

    /// Cuts every credit by the median, and drops the keys that have none left.
    fn prune(&mut self) {
        let mut credits: Vec<_> = self.counts.values().map(|count| count.credit).collect();
        let median = *credits.select_nth_unstable(TALLY_LEN / 2).1;
        self.counts.retain(|_, count| {
            count.credit = count.credit.saturating_sub(median);
            count.credit > 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hot_key_outlasts_any_number_of_cold_ones() {
        let mut top_keys = TopKeys::default();
        for number in 0..50_000u32 {
            top_keys.add(&number.to_le_bytes(), 10);
            if number % 100 == 0 {
                top_keys.add(b"hot", 10);
            }
        }
        assert!(top_keys.costs().count() <= TALLY_LEN);
        assert_eq!(top_keys.costs().max_by_key(|(_, cost)| *cost), Some((&b"hot"[..], 5000)));
    }
}
