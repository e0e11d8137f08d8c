//! What a key's 32 access bits say: when it was last used, and how it has been used so far.

/// A turnover is the time in which a full cache replaces as many keys as it holds.
pub(crate) const TICKS_PER_TURNOVER: u32 = 1024;
const HISTORY_BITS: u32 = 8;
const TICK_MASK: u32 = u32::MAX >> HISTORY_BITS;

/// Each doubling of the age is split into two to this power of bins.
const BIN_BITS: u32 = 1;
/// The last bin starts at about 50 turnovers, and holds all greater ages too.
pub(crate) const AGE_BINS: usize = 30;

const GAP_BITS: u32 = 2;
const COUNT_MAX: u8 = u8::MAX >> GAP_BITS;
pub(crate) const COUNT_CLASSES: usize = 8;
pub(crate) const GAP_CLASSES: usize = 1 << GAP_BITS;
/// A cell is one class at one age.
pub(crate) const CELLS: usize = COUNT_CLASSES * GAP_CLASSES * AGE_BINS;

/// The gap class of a key whose last use was a write that did not need the old value.
const WRITTEN: u8 = 0;
const SHORT_GAP: u8 = 1;
/// A key that was never hit has no long gap, so this class can mark one that was evicted in a scan.
pub(crate) const SCANNED: u8 = GAP_CLASSES as u8 - 1;
/// The gaps at which the two longer classes begin.
const LONGER_GAPS: [u32; 2] = [TICKS_PER_TURNOVER / 16, TICKS_PER_TURNOVER / 2];
/// Hits that are closer than this mostly belong to one piece of work, and say little of the future.
pub(crate) const BURST_TICKS: u32 = TICKS_PER_TURNOVER / 256;
/// So a hit in a burst is less likely to be counted, by two to this power.
const BURST_ODDS_BITS: u32 = 4;

/// The tick of the last use in the upper 24 bits. Below it are a logarithmic count of hits, and the
/// class of the gap between the last two uses. Any 32 bits are valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage(pub u32);

impl Usage {
    #[inline]
    pub(crate) fn new(tick: u32, history: u8) -> Usage {
        Usage(tick << HISTORY_BITS | u32::from(history))
    }

    #[inline]
    fn of(tick: u32, count: u8, gap_class: u8) -> Usage {
        Usage::new(tick, count << GAP_BITS | gap_class)
    }

    pub(crate) fn with_count(tick: u32, count: u8) -> Usage {
        Usage::of(tick, count.min(COUNT_MAX), WRITTEN)
    }

    /// About the number of hits up to 4, and two more for each doubling from there.
    #[inline]
    pub fn count(self) -> u8 {
        self.history() >> GAP_BITS
    }

    #[inline]
    pub(crate) fn history(self) -> u8 {
        self.0 as u8
    }

    #[inline]
    pub(crate) fn tick(self) -> u32 {
        self.0 >> HISTORY_BITS
    }

    #[inline]
    pub(crate) fn age(self, now: u32) -> u32 {
        now.wrapping_sub(self.tick()) & TICK_MASK
    }

    #[inline]
    pub(crate) fn cell(self, now: u32) -> usize {
        let count = self.count();
        let count_class = if count < 4 { count.into() } else { 2 + count.ilog2() as usize };
        first_cell(count_class, self.gap_class().into()) + age_bin(self.age(now))
    }

    /// The count falls by one for each turnover without a use, so that past fame wears off.
    #[inline]
    pub(crate) fn after_hit(self, now: u32, random: u32) -> Usage {
        let age = self.age(now);
        let count = u32::from(self.count()).saturating_sub(age / TICKS_PER_TURNOVER);
        let (odds_bits, gap_class) = if age < BURST_TICKS {
            (BURST_ODDS_BITS, self.gap_class().max(SHORT_GAP))
        } else {
            (0, SHORT_GAP + u8::from(age >= LONGER_GAPS[0]) + u8::from(age >= LONGER_GAPS[1]))
        };
        let is_counted = random.trailing_zeros() >= odds_bits + count.saturating_sub(2) / 2;
        Usage::of(now, (count as u8 + u8::from(is_counted)).min(COUNT_MAX), gap_class)
    }

    #[inline]
    fn gap_class(self) -> u8 {
        self.history() % GAP_CLASSES as u8
    }

    #[inline]
    pub(crate) fn scanned(self) -> Usage {
        if self.count() == 0 { Usage::of(self.tick(), 0, SCANNED) } else { self }
    }

    #[inline]
    pub(crate) fn after_write(self, now: u32) -> Usage {
        Usage::of(now, self.count(), WRITTEN)
    }
}

/// The cells of a class follow each other by age.
#[inline]
pub(crate) fn first_cell(count_class: usize, gap_class: usize) -> usize {
    (count_class * GAP_CLASSES + gap_class) * AGE_BINS
}

#[inline]
fn age_bin(age: u32) -> usize {
    let shifted = age + (1 << BIN_BITS);
    let doublings = shifted.ilog2() - BIN_BITS;
    (((doublings << BIN_BITS) + (shifted >> doublings) - (1 << BIN_BITS)) as usize)
        .min(AGE_BINS - 1)
}

/// The least age in a bin.
pub(crate) fn first_age(bin: usize) -> u32 {
    let (doublings, step) = (bin as u32 >> BIN_BITS, bin as u32 % (1 << BIN_BITS));
    (((1 << BIN_BITS) + step) << doublings) - (1 << BIN_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_age_lies_in_its_bin() {
        for age in 0..first_age(AGE_BINS) {
            let bin = age_bin(age);
            assert!((first_age(bin)..first_age(bin + 1)).contains(&age), "{age}");
        }
    }

    #[test]
    fn any_bits_are_a_usage_at_any_time() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let (usage, now) = (Usage(rng.u32(..)), rng.u32(..));
            assert!(usage.cell(now) < CELLS);
            assert_eq!(usage.after_hit(now, 0).age(now.wrapping_add(9)), 9);
        }
    }
}
