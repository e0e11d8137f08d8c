//! What an entry's access field says, and how good a victim that makes the entry.
//!
//! The field is the time of the last use in 256ths of a second, and wraps after 194 days, as
//! Redis's does. A small, busy cache replaces all its keys within a second, so a coarser clock could
//! not order them. Under a policy by frequency, a logarithmic count of uses takes the place of the
//! lowest eight bits.
//! Under an adaptive policy the field is a [`Usage`], which only the shard's learner writes.

use rondo_adaptive::Usage;
use rondo_config::{Basis, MemoryConfig, Scope};
use rondo_rdb::AccessInfo;
use rondo_store::{ACCESS_BITS, EntryRef};

const TICKS_PER_SECOND: u64 = 256;
const FIELD_MASK: u64 = (1 << ACCESS_BITS) - 1;
/// A restored idle time stays well short of the wrap, which would make the oldest keys the newest.
const RESTORED_IDLE_MAX_SECONDS: u64 = 150 * 86_400;
const COUNT_MASK: u64 = 0xff;
/// A new key starts with this count, so that it is not evicted before it can be used again.
const FIRST_COUNT: u8 = 5;
/// A rank by frequency has the count above this many bits of time.
const COUNT_SHIFT: u32 = 48;
/// A rank by density has the bits of an `f32` above this many bits of age.
const DENSITY_SHIFT: u32 = 24;
/// Densities whose bits differ by this much are at most a quarter apart.
const DENSITY_TOLERANCE: Rank = 1 << (f32::MANTISSA_DIGITS - 3 + DENSITY_SHIFT);

/// The key with the lowest rank goes first. Ranks of different shards and times can be compared.
pub type Rank = u64;

/// Of two keys with the same density the older goes first.
#[inline]
pub(super) fn density_rank(density: f32, age: u32) -> Rank {
    (Rank::from(density.to_bits()) + 1) * (1 << DENSITY_SHIFT) - Rank::from(age)
}

/// Reads and writes access fields at one moment.
#[derive(Clone, Copy)]
pub struct AccessTracker {
    basis: Basis,
    /// Whether the policy picks its victims by their usage.
    goes_by_usage: bool,
    now_ms: u64,
    /// The time, as precisely as it is recorded.
    now_ticks: u64,
    log_factor: u32,
    decay_minutes: u32,
}

impl AccessTracker {
    #[inline]
    pub fn new(config: &MemoryConfig, now_ms: u64) -> Self {
        let unrecorded = match config.policy.basis {
            Basis::Frequency => COUNT_MASK,
            _ => 0,
        };
        AccessTracker {
            basis: config.policy.basis,
            goes_by_usage: config.policy.scope != Scope::NoKeys
                && !matches!(config.policy.basis, Basis::Deadline | Basis::Chance),
            now_ms,
            now_ticks: (now_ms * TICKS_PER_SECOND / 1000) & !unrecorded,
            log_factor: config.lfu_log_factor,
            decay_minutes: config.lfu_decay_minutes,
        }
    }

    #[inline]
    pub(crate) fn basis(&self) -> Basis {
        self.basis
    }

    /// The field of a new key.
    #[inline]
    pub(crate) fn fresh(&self) -> u32 {
        self.stamp(if self.basis == Basis::Frequency { FIRST_COUNT } else { 0 })
    }

    /// The field after a use.
    #[inline]
    pub(crate) fn used(&self, access: u32, rng: &mut fastrand::Rng) -> u32 {
        match self.basis {
            Basis::Frequency => self.counted(access, rng),
            Basis::Modification => access,
            _ => self.stamp(0),
        }
    }

    /// Where an adaptive policy's clock starts, so that it finds the fields that another policy has
    /// written to be in the past, and in their order.
    pub(crate) fn first_adaptive_tick(&self) -> u32 {
        (self.now_ticks >> COUNT_MASK.count_ones()) as u32
    }

    /// An adaptive policy keeps no time, and gives 0.
    pub(crate) fn idle_seconds(&self, access: u32) -> u64 {
        if self.basis == Basis::HitDensity {
            return 0;
        }
        let now_seconds = self.now_ticks / TICKS_PER_SECOND;
        now_seconds.saturating_sub(self.last_ticks(access) / TICKS_PER_SECOND)
    }

    pub(crate) fn usage(&self, access: u32) -> AccessInfo {
        match self.basis {
            Basis::Frequency => AccessInfo::Frequency(self.frequency(access)),
            Basis::HitDensity => AccessInfo::Frequency(Usage(access).count()),
            _ => AccessInfo::IdleSeconds(self.idle_seconds(access)),
        }
    }

    /// What a snapshot is to keep of a field.
    #[inline]
    pub(crate) fn usage_to_save(&self, access: u32) -> Option<AccessInfo> {
        self.goes_by_usage.then(|| self.usage(access))
    }

    /// The field of a restored key. An idle time is ignored under LFU, and a frequency under LRU.
    pub(crate) fn restored(&self, usage: AccessInfo) -> u32 {
        match (usage, self.basis == Basis::Frequency) {
            (AccessInfo::Frequency(count), true) => self.stamp(count),
            (AccessInfo::IdleSeconds(seconds), false) => {
                let ticks = seconds.min(RESTORED_IDLE_MAX_SECONDS) * TICKS_PER_SECOND;
                (self.now_ticks.wrapping_sub(ticks) & FIELD_MASK) as u32
            }
            _ => self.fresh(),
        }
    }

    /// How good a victim the entry is, unless the policy is adaptive. Under a random policy all ranks are equal.
    #[inline]
    pub(crate) fn rank(&self, entry: EntryRef) -> Rank {
        let access = entry.access();
        match self.basis {
            Basis::Recency | Basis::Modification => self.last_ticks(access),
            Basis::Frequency => {
                // The time is only good to a second, so many keys tie. The largest goes first,
                // which makes the most room for the same loss.
                let smallness = u64::from(entry.memory_bytes().leading_zeros());
                u64::from(self.frequency(access)) << COUNT_SHIFT
                    | self.last_ticks(access)
                    | smallness
            }
            Basis::Deadline => entry.deadline_ms().unwrap_or(Rank::MAX),
            Basis::Chance | Basis::HitDensity => 0,
        }
    }

    /// The highest rank that is about as good a victim as `best`. Samples are noisy, so a shard may
    /// evict keys up to this rank even though another shard has a better one.
    pub(crate) fn tolerated(&self, best: Rank) -> Rank {
        best.saturating_add(match self.basis {
            Basis::Recency | Basis::Modification => self.now_ticks.saturating_sub(best) / 2 + 1,
            // One sample of Redis's often lacks the lowest count too. Without that noise, keys that
            // were hit once long ago would never leave.
            Basis::Frequency => !best & ((1 << COUNT_SHIFT) - 1) | 1 << COUNT_SHIFT,
            Basis::Deadline => best.saturating_sub(self.now_ms) / 4,
            Basis::Chance => Rank::MAX,
            Basis::HitDensity => DENSITY_TOLERANCE,
        })
    }

    #[inline]
    fn stamp(&self, count: u8) -> u32 {
        (self.now_ticks & FIELD_MASK) as u32 | u32::from(count)
    }

    #[inline]
    fn last_ticks(&self, access: u32) -> u64 {
        let count_mask = if self.basis == Basis::Frequency { COUNT_MASK } else { 0 };
        // Another setting may have recorded the time more finely, and so ahead of `now_ticks`.
        let latest = self.now_ticks | COUNT_MASK;
        latest.saturating_sub(latest.wrapping_sub(u64::from(access) & !count_mask) & FIELD_MASK)
    }

    /// The count, less one for each period of decay since the last use.
    #[inline]
    fn frequency(&self, access: u32) -> u8 {
        let minute = |ticks: u64| ticks / (60 * TICKS_PER_SECOND);
        let idle_minutes = minute(self.now_ticks).saturating_sub(minute(self.last_ticks(access)));
        let periods = (idle_minutes as u32).checked_div(self.decay_minutes).unwrap_or(0);
        u32::from(access as u8).saturating_sub(periods) as u8
    }

    /// The higher the count, the less likely a use is to raise it.
    fn counted(&self, access: u32, rng: &mut fastrand::Rng) -> u32 {
        let count = self.frequency(access);
        let odds = u64::from(count.saturating_sub(FIRST_COUNT)) * u64::from(self.log_factor);
        self.stamp(count.saturating_add(u8::from(rng.u64(..=odds) == 0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rondo_config::Policy;

    /// A whole minute, shortly before the field wraps.
    const START_MS: u64 = ((15 << 27) / 60 - 1) * 60_000;

    fn access_tracker(basis: Basis, later_ms: u64) -> AccessTracker {
        let policy = Policy { scope: Scope::AllKeys, basis };
        AccessTracker::new(
            &MemoryConfig { limit_bytes: 1, policy, ..Default::default() },
            START_MS + later_ms,
        )
    }

    #[test]
    fn idle_time_is_kept_across_the_wrap_and_a_restore() {
        let (access, later) =
            (access_tracker(Basis::Recency, 0).fresh(), access_tracker(Basis::Recency, 500_900));
        assert_eq!(later.idle_seconds(access), 500);
        assert_eq!(
            later.idle_seconds(later.restored(AccessInfo::IdleSeconds(1_000_000))),
            1_000_000
        );
        assert!(
            later.last_ticks(access) < later.last_ticks(access_tracker(Basis::Recency, 40).fresh())
        );
    }

    #[test]
    fn frequency_grows_slowly_and_decays_by_the_minute() {
        let (now, rng) =
            (access_tracker(Basis::Frequency, 10_000), &mut fastrand::Rng::with_seed(1));
        let access = (0..1000).fold(now.fresh(), |access, _| now.used(access, rng));
        let count = now.frequency(access);
        assert!((15..25).contains(&count), "{count}");
        assert_eq!(access_tracker(Basis::Frequency, 190_000).frequency(access), count - 3);
        assert_eq!(access_tracker(Basis::Frequency, 86_400_000).frequency(access), 0);
    }
}
