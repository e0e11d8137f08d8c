//! Otmar Ertl's improved estimator, from "New cardinality estimation algorithms for HyperLogLog
//! sketches". It needs only how many registers hold each rank, and no table of corrections.

use std::f64::consts::LOG2_E;

use super::REGISTER_COUNT;
use super::dense::GROUP_LEN;
use super::hash::MAX_RANK;

/// Every value that six bits can hold, since a client may have written any of them.
const RANK_COUNT: usize = 64;

/// Most registers share a few ranks. With one tally for each place in a group, an increment
/// seldom has to wait for the one before it.
pub struct Histogram([[u16; RANK_COUNT]; GROUP_LEN]);

impl Default for Histogram {
    fn default() -> Self {
        Histogram([[0; RANK_COUNT]; GROUP_LEN])
    }
}

impl Histogram {
    #[inline]
    pub fn add_group(&mut self, ranks: [u8; GROUP_LEN]) {
        for (tally, rank) in self.0.iter_mut().zip(ranks) {
            tally[usize::from(rank) % RANK_COUNT] += 1;
        }
    }

    #[inline]
    pub fn add_run(&mut self, rank: u8, len: usize) {
        self.0[0][usize::from(rank)] += len as u16;
    }

    pub fn estimate(&self) -> u64 {
        let count = |rank: usize| self.0.iter().map(|tally| f64::from(tally[rank])).sum::<f64>();
        let registers = REGISTER_COUNT as f64;
        let saturated = registers * tau(1.0 - count(MAX_RANK) / registers);
        let middle = (1..MAX_RANK).rfold(saturated, |sum, rank| (sum + count(rank)) / 2.0);
        let harmonic_sum = middle + registers * sigma(count(0) / registers);
        let estimate = LOG2_E / 2.0 * registers * registers / harmonic_sum;
        // With the top bit set, an estimate too large to state is never cached as a fresh one.
        (estimate.round() as u64).min(1 << 63)
    }
}

/// The correction for registers that are still zero: x + Σ x^(2^k) · 2^(k-1).
fn sigma(share: f64) -> f64 {
    if share == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (share, 0.5);
    converge(share, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// The correction for registers that are saturated: (1 - x - Σ (1 - x^(2^-k))² · 2^-k) / 3.
fn tau(share: f64) -> f64 {
    if share == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (share, 1.0);
    converge(1.0 - share, || {
        (root, weight) = (root.sqrt(), weight / 2.0);
        -(1.0 - root) * (1.0 - root) * weight
    }) / 3.0
}

/// Adds terms to `sum` until one no longer changes it.
fn converge(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}
