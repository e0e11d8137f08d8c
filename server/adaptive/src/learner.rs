//! One shard's side of the policy.

use std::sync::Arc;

use crate::evicted_keys::EvictedKeys;
use crate::model::FRACTION_BITS;
use crate::usage::{CELLS, TICKS_PER_TURNOVER};
use crate::{Model, Usage};

/// A step is one key added or evicted, so a turnover takes two for each key.
const STEPS_PER_KEY: u64 = 2;
/// A cache with fewer keys has the clock of one with this many.
const KEY_COUNT_LEAST: usize = 256;
/// This many evicted keys are remembered for each key that may be evicted.
const REMEMBERED_PER_KEY: usize = 2;
/// Reports are at least this many ticks apart, and at least this many steps.
const REPORT_TICKS: u32 = 16;
const REPORT_STEPS: u64 = 256;
/// The evidence of a larger cache is scaled down to this many keys, since the samples of waiting
/// keys do not grow with the cache and could not support more confidence.
const EVIDENCE_KEY_COUNT: f32 = 8192.0;

/// Is told what happens to a shard's keys, and ranks them. The low 32 bits of a key's `hash` must
/// be evenly spread.
pub struct Learner {
    model: Arc<Model>,
    /// The model's clock, as last read.
    now: u32,
    /// The fractions of a tick that one step takes, and those that the model has yet to be told.
    step_fractions: u64,
    unsent_fractions: u64,
    /// The keys that may be evicted, as the model knows them: on this shard, and on all.
    key_count: usize,
    total_key_count: usize,
    reported: u32,
    report_ticks: u32,
    /// The hits in each cell since the last report.
    hits: [u32; CELLS],
    evicted: EvictedKeys,
    rng: fastrand::Rng,
}

impl Learner {
    /// About how many keys [`Learner::report`] should be shown.
    pub const SAMPLE_LEN: usize = 512;

    pub fn new(model: Arc<Model>, seed: u64) -> Self {
        let now = model.now();
        let mut learner = Learner {
            model,
            now,
            step_fractions: 0,
            unsent_fractions: 0,
            key_count: 0,
            total_key_count: 0,
            reported: now,
            report_ticks: 0,
            hits: [0; CELLS],
            evicted: EvictedKeys::default(),
            rng: fastrand::Rng::with_seed(seed),
        };
        learner.recount(0);
        learner
    }

    /// The memory that remembers evicted keys.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.evicted.heap_bytes()
    }

    /// Catches up with the steps of other shards.
    #[inline]
    pub fn read_clock(&mut self) {
        self.now = self.model.now();
    }

    /// A key's value was needed, and was there. Returns the key's new usage.
    #[inline]
    pub fn hit(&mut self, usage: Usage, is_evictable: bool) -> Usage {
        let hits = &mut self.hits[usage.cell(self.now)];
        *hits = hits.saturating_add(is_evictable.into());
        usage.after_hit(self.now, self.rng.u32(..))
    }

    /// A key's value was needed, and was not there.
    #[inline]
    pub fn miss(&mut self, hash: u64) {
        if let Some(usage) = self.evicted.miss(hash, self.now) {
            self.hit(usage, true);
        }
    }

    /// A key got a new value, for which the old one was not needed.
    #[inline]
    pub fn overwrite(&self, usage: Usage) -> Usage {
        usage.after_write(self.now)
    }

    /// Returns the usage of a new key, which goes on from where it was if the key was evicted.
    #[inline]
    pub fn insert(&mut self, hash: u64) -> Usage {
        self.step();
        match self.evicted.take(hash, self.now) {
            Some((usage, true)) => usage.after_hit(self.now, self.rng.u32(..)),
            Some((usage, false)) => usage.after_write(self.now),
            None => self.restored(0),
        }
    }

    /// The usage of a key that comes from elsewhere with this [`Usage::count`].
    #[inline]
    pub fn restored(&self, count: u8) -> Usage {
        Usage::with_count(self.now, count)
    }

    #[inline]
    pub fn evict(&mut self, hash: u64, usage: Usage) {
        self.step();
        self.model.note_eviction();
        let usage = if self.model.is_in_scan() { usage.scanned() } else { usage };
        self.evicted.add(hash, usage, self.now, REMEMBERED_PER_KEY * self.key_count);
    }

    /// What a miss, an insert or an eviction of this key will read, for a prefetch.
    #[inline]
    pub fn address_of(&self, hash: u64) -> Option<usize> {
        self.evicted.address_of(hash)
    }

    /// The hits to expect for each byte and tick. The key with the fewest is the one to evict.
    #[inline]
    pub fn density(&self, usage: Usage, bytes: usize) -> f32 {
        self.model.density(usage.cell(self.now)) / bytes as f32
    }

    /// The ticks since a key's last use, which are fewer than two to the power of 24.
    #[inline]
    pub fn age(&self, usage: Usage) -> u32 {
        usage.age(self.now)
    }

    /// Takes note of how many keys may be evicted. Returns memory that is no longer needed, which
    /// may take long to drop, and its size.
    #[inline]
    pub fn set_key_count(&mut self, key_count: usize) -> Option<(impl Send + use<>, usize)> {
        if key_count.abs_diff(self.key_count) <= self.key_count / 32 {
            return None;
        }
        self.recount(key_count);
        let unneeded = self.evicted.shrink(REMEMBERED_PER_KEY * key_count)?;
        let bytes = unneeded.heap_bytes();
        Some((unneeded, bytes))
    }

    #[inline]
    pub fn is_report_due(&self) -> bool {
        self.now.wrapping_sub(self.reported) >= self.report_ticks
    }

    /// Tells the model of the hits since the last report, and of the keys that have waited for one.
    /// `sample` is a fair sample of the keys that may be evicted.
    pub fn report(&mut self, sample: &[Usage]) {
        self.recount(self.key_count);
        let (now, scale) = (self.now, (EVIDENCE_KEY_COUNT / self.total_key_count as f32).min(1.0));
        let ticks = scale
            * now.wrapping_sub(std::mem::replace(&mut self.reported, now)).min(TICKS_PER_TURNOVER)
                as f32;
        if !self.model.has_evicted() {
            // While a cache first fills, even its hottest keys are new. That would teach the model
            // that new keys are precious.
            return self.hits.fill(0);
        }
        let (evicted, page_count) = self.evicted.sample(now, &mut self.rng);
        self.model.learn(self.report_ticks, |evidence| {
            for (cell, hits) in self.hits.iter_mut().enumerate() {
                evidence.add_hits(cell, scale * std::mem::take(hits) as f32);
            }
            let wait = ticks * self.key_count as f32 / sample.len() as f32;
            sample.iter().for_each(|usage| evidence.add_wait(usage.cell(now), wait));
            evicted.for_each(|usage| evidence.add_wait(usage.cell(now), ticks * page_count as f32));
        });
    }

    fn recount(&mut self, key_count: usize) {
        let old_count = std::mem::replace(&mut self.key_count, key_count);
        self.total_key_count = self.model.recount(old_count, key_count).max(KEY_COUNT_LEAST);
        let turnover_steps = STEPS_PER_KEY * self.total_key_count as u64;
        self.step_fractions = (u64::from(TICKS_PER_TURNOVER) << FRACTION_BITS) / turnover_steps;
        self.report_ticks =
            REPORT_TICKS.max(((REPORT_STEPS * self.step_fractions) >> FRACTION_BITS) as u32);
    }

    /// The shared clock is written only for whole ticks, so seldom in a large cache.
    #[inline]
    fn step(&mut self) {
        self.unsent_fractions += self.step_fractions;
        if self.unsent_fractions >> FRACTION_BITS > 0 {
            self.model.advance(std::mem::take(&mut self.unsent_fractions));
            self.read_clock();
        }
    }
}
