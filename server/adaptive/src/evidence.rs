//! From counts of hits and of waiting keys to the worth of a key in each cell.

use crate::usage::{
    AGE_BINS, BURST_TICKS, CELLS, COUNT_CLASSES, GAP_CLASSES, SCANNED, TICKS_PER_TURNOVER,
    first_age, first_cell,
};

/// Evidence loses half its weight in this time.
const HALF_LIFE_TICKS: f32 = 4.0 * TICKS_PER_TURNOVER as f32;
/// Figures that have faded below this are dropped, before they become slow subnormal numbers.
const NEGLIGIBLE: f32 = 1e-6;

/// Without evidence, a key's hits for each tick are taken to be this, times one more than its count
/// class, over its age plus [`GUESSED_AGE_TICKS`].
const GUESSED_HITS: f32 = 0.2;
const GUESSED_AGE_TICKS: f32 = 16.0;
/// That guess weighs as much as this many hits.
const GUESS_WEIGHT: f32 = 1.0;
/// In a class's own rate, that of all keys with its count weighs as much as this many hits.
const POOLED_WEIGHT: f32 = 8.0;

/// A scan shows in hits on new keys that fail to come. The shortfall is a cumulative sum, in which a
/// hit that does come makes up for this many. It is capped, so that a few hits end it.
const SHORTFALL_PER_HIT: f32 = 12.0;
const SHORTFALL_OF_SCAN: f32 = 16.0;
const SHORTFALL_MAX: f32 = 2.0 * SHORTFALL_OF_SCAN;
/// New keys are always expected to get this many hits in a tick, so that a scan does not become
/// usual. That is far more than fingerprints give by matching by chance.
const EXPECTED_RATE_LEAST: f32 = 0.1 / TICKS_PER_TURNOVER as f32;
/// If the keys that were evicted as part of a scan get more hits than this in a tick, and more than
/// a few in all, this traffic only looks like scans. It may write a batch and then read it.
const MISTAKEN_RATE: f32 = 0.05 / TICKS_PER_TURNOVER as f32;
const MISTAKEN_HITS_LEAST: f32 = 8.0;
/// During a scan, keys that were never hit have this density over their age. It is below any other,
/// and lets the newest stay longest, which gives them a chance to show that they are not of the scan.
const SCAN_DENSITY: f32 = 1e-9;
/// The cells of keys that were never hit come first.
const NEVER_HIT_CELLS: usize = GAP_CLASSES * AGE_BINS;

/// What all shards have seen lately.
pub(crate) struct Evidence {
    hits: [f32; CELLS],
    /// The ticks that keys have spent in each cell.
    waits: [f32; CELLS],
    /// The same by age for keys that were never hit, since the densities were last renewed.
    recent_hits: [f32; AGE_BINS],
    recent_waits: [f32; AGE_BINS],
    shortfall: f32,
}

/// What a key that is kept through some bins can expect there.
#[derive(Clone, Copy)]
struct Stay {
    hits: f32,
    ticks: f32,
}

impl Evidence {
    pub fn new() -> Self {
        Evidence {
            hits: [0.0; CELLS],
            waits: [0.0; CELLS],
            recent_hits: [0.0; AGE_BINS],
            recent_waits: [0.0; AGE_BINS],
            shortfall: 0.0,
        }
    }

    #[inline]
    pub fn add_hits(&mut self, cell: usize, hits: f32) {
        self.hits[cell] += hits;
        if cell < NEVER_HIT_CELLS {
            self.recent_hits[cell % AGE_BINS] += hits;
        }
    }

    #[inline]
    pub fn add_wait(&mut self, cell: usize, ticks: f32) {
        self.waits[cell] += ticks;
        if cell < NEVER_HIT_CELLS {
            self.recent_waits[cell % AGE_BINS] += ticks;
        }
    }

    pub fn fade(&mut self, ticks: u32) {
        let kept = (-(ticks as f32) / HALF_LIFE_TICKS).exp2();
        for figure in self.hits.iter_mut().chain(&mut self.waits) {
            *figure = if *figure < NEGLIGIBLE { 0.0 } else { *figure * kept };
        }
    }

    /// Gives each cell's hits for each tick, if its keys are kept for as long as makes that highest.
    /// So a key is worth keeping through a quiet time if hits tend to come after it, as in a loop.
    pub fn renew(&mut self, mut publish: impl FnMut(usize, f32)) {
        self.update_shortfall();
        // The best stay from each later bin that is not part of an earlier one's, earliest last.
        let mut later = Vec::<Stay>::with_capacity(AGE_BINS);
        for count_class in 0..COUNT_CLASSES {
            let pooled_rates = self.pooled_rates(count_class);
            let is_scanned = count_class == 0 && self.is_in_scan();
            for gap_class in 0..GAP_CLASSES {
                later.clear();
                for (bin, &pooled_rate) in pooled_rates.iter().enumerate().rev() {
                    let cell = first_cell(count_class, gap_class) + bin;
                    let rate = blend(self.hits[cell], self.waits[cell], pooled_rate, POOLED_WEIGHT);
                    let mut stay = Stay::in_bin(bin, rate);
                    while let Some(next) = later.pop_if(|next| next.is_denser_than(stay)) {
                        stay = stay.followed_by(next);
                    }
                    later.push(stay);
                    let scan_density = SCAN_DENSITY / first_age(bin + 1) as f32;
                    publish(cell, if is_scanned { scan_density } else { stay.hits / stay.ticks });
                }
            }
        }
    }

    /// Notices when new keys all but stop being hit. The rates would follow that only after the scan
    /// had emptied the cache.
    fn update_shortfall(&mut self) {
        let usual_rates = self.pooled_rates(0);
        let (mut hits, mut usual_hits, mut ticks) = (0.0, 0.0, 0.0);
        for bin in (0..AGE_BINS).filter(|&bin| first_age(bin) >= BURST_TICKS) {
            hits += self.recent_hits[bin];
            usual_hits += self.recent_waits[bin] * usual_rates[bin];
            ticks += self.recent_waits[bin];
        }
        (self.recent_hits, self.recent_waits) = ([0.0; AGE_BINS], [0.0; AGE_BINS]);
        let expected_hits = usual_hits.max(ticks * EXPECTED_RATE_LEAST);
        let shortfall = self.shortfall + expected_hits - SHORTFALL_PER_HIT * hits;
        self.shortfall = shortfall.clamp(0.0, SHORTFALL_MAX);
    }

    /// Whether keys that were never hit go before all others.
    pub fn is_in_scan(&self) -> bool {
        let sum = |figures: &[f32]| {
            figures[first_cell(0, SCANNED.into())..][..AGE_BINS].iter().sum::<f32>()
        };
        let is_mistaken = sum(&self.hits) > MISTAKEN_HITS_LEAST + MISTAKEN_RATE * sum(&self.waits);
        self.shortfall > SHORTFALL_OF_SCAN && !is_mistaken
    }

    /// The hits for each tick at each age, over all gap classes. Each age is the guess for the next.
    fn pooled_rates(&self, count_class: usize) -> [f32; AGE_BINS] {
        let mut guessed_hits = GUESSED_HITS * (1 + count_class) as f32;
        std::array::from_fn(|bin| {
            let sum = |figures| pooled(figures, count_class, bin);
            let age = first_age(bin) as f32 + GUESSED_AGE_TICKS;
            let rate = blend(sum(&self.hits), sum(&self.waits), guessed_hits / age, GUESS_WEIGHT);
            guessed_hits = rate.min(1.0) * age;
            rate
        })
    }
}

/// The sum over all gap classes.
fn pooled(figures: &[f32; CELLS], count_class: usize, bin: usize) -> f32 {
    (0..GAP_CLASSES).map(|gap_class| figures[first_cell(count_class, gap_class) + bin]).sum()
}

/// The hits for each tick, counting a guess as if it came from `weight` further hits.
fn blend(hits: f32, ticks: f32, guessed_rate: f32, weight: f32) -> f32 {
    (hits + weight) / (ticks + weight / guessed_rate)
}

impl Stay {
    /// A hit ends the stay, since the key then starts again in another cell.
    fn in_bin(bin: usize, rate: f32) -> Stay {
        let width = (first_age(bin + 1) - first_age(bin)) as f32;
        let ticks = width / (1.0 + rate * width);
        Stay { hits: rate * ticks, ticks }
    }

    fn is_denser_than(self, other: Stay) -> bool {
        self.hits * other.ticks > other.hits * self.ticks
    }

    fn followed_by(self, next: Stay) -> Stay {
        let unhit = (1.0 - self.hits).max(0.0);
        Stay { hits: self.hits + unhit * next.hits, ticks: self.ticks + unhit * next.ticks }
    }
}
