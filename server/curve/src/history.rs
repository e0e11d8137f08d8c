//! The distances of recent reads, and the hit rates that follow from them.

use std::collections::VecDeque;

/// The history is this many periods, and forgets a whole one at a time.
const PERIODS: usize = 8;
/// A period has at least this many reads, and enough to expect this many of followed keys.
const PERIOD_READS: u64 = 128 * 1024;
const PERIOD_SAMPLES: f64 = 4096.0;
/// With fewer reads of followed keys to expect, chance alone moves a rate by several points.
const SAMPLES_LEAST: f64 = 1000.0;

const BINS_PER_DOUBLING: usize = 16;
/// The bins begin at two to this power of bytes. The last also holds the reads that never hit.
const FIRST_DOUBLING: usize = 10;
const BINS: usize = 36 * BINS_PER_DOUBLING;

/// The reads of all keys, as the server answered them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reads {
    pub hits: u64,
    pub misses: u64,
}

impl Reads {
    #[inline]
    pub fn total(self) -> u64 {
        self.hits + self.misses
    }
}

struct Period {
    reads: Reads,
    expected_samples: f64,
    /// The server's misses and the reads at each distance, as estimated from the followed keys.
    estimated_misses: f64,
    distances: [f32; BINS],
}

#[derive(Default)]
pub(crate) struct History {
    /// The newest is first.
    periods: VecDeque<Period>,
}

impl History {
    /// Counts reads of which the share `rate` was followed. Returns whether a new period has begun.
    pub fn count(&mut self, reads: Reads, rate: f64) -> bool {
        let is_new = self.periods.front().is_none_or(|period| {
            period.reads.total() >= PERIOD_READS && period.expected_samples >= PERIOD_SAMPLES
        });
        if is_new {
            self.periods.truncate(PERIODS - 1);
            self.periods.push_front(Period {
                reads: Reads::default(),
                expected_samples: 0.0,
                estimated_misses: 0.0,
                distances: [0.0; BINS],
            });
        }
        let period = &mut self.periods[0];
        period.reads.hits += reads.hits;
        period.reads.misses += reads.misses;
        period.expected_samples += reads.total() as f64 * rate;
        is_new
    }

    /// Adds a read of a followed key, which stands for `weight` reads. It must have been counted.
    pub fn add(&mut self, distance: u64, was_hit: bool, weight: f64) {
        let period = &mut self.periods[0];
        period.distances[position(distance) as usize] += weight as f32;
        period.estimated_misses += if was_hit { 0.0 } else { weight };
    }

    /// A few hot keys get much of the traffic, and the sample has too many or too few of them. So
    /// it gives only how many more or fewer reads would miss than really did.
    pub fn hit_rates(&self, sizes: impl Iterator<Item = u64>) -> Option<Vec<f64>> {
        let sum = |figure: &dyn Fn(&Period) -> f64| self.periods.iter().map(figure).sum::<f64>();
        if sum(&|period| period.expected_samples) < SAMPLES_LEAST {
            return None;
        }
        let reads = sum(&|period| period.reads.total() as f64);
        let correction = sum(&|period| period.reads.misses as f64 - period.estimated_misses);
        let hit_rate = |size| {
            let (bin, share) = (position(size) as usize, position(size).fract());
            let misses = sum(&|Period { distances, .. }| {
                let beyond: f64 = distances[bin..].iter().copied().map(f64::from).sum();
                beyond - share * f64::from(distances[bin])
            });
            if size == 0 { 0.0 } else { (1.0 - (misses + correction) / reads).clamp(0.0, 1.0) }
        };
        Some(sizes.map(hit_rate).collect())
    }
}

/// A distance's bin, and how far into that it lies.
fn position(distance: u64) -> f64 {
    let distance = distance.max(1 << FIRST_DOUBLING);
    let doubling = distance.ilog2();
    let within = distance as f64 / (1u64 << doubling) as f64 - 1.0;
    let doublings = (doubling as usize - FIRST_DOUBLING) as f64 + within;
    (doublings * BINS_PER_DOUBLING as f64).min((BINS - 1) as f64)
}
