//! The policy in a small cache of its own, under kinds of traffic that defeat LRU or LFU.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;

use rondo_adaptive::{Learner, Model, Usage};

const CAPACITY: usize = 400;
/// This cache has no pool of victims, and makes up for that with more samples.
const SAMPLES: usize = 40;

struct Resident {
    key: usize,
    usage: Usage,
    size: usize,
}

struct Cache {
    learner: Learner,
    residents: Vec<Resident>,
    /// Where each key is among the residents.
    indexes: Vec<Option<usize>>,
    used: usize,
    rng: fastrand::Rng,
}

fn hash(key: usize) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(key)
}

impl Cache {
    /// Its clock is about to wrap.
    fn new() -> Self {
        Cache {
            learner: Learner::new(Arc::new(Model::new(u32::MAX - 3000)), 1),
            residents: Vec::new(),
            indexes: vec![None; 20_000],
            used: 0,
            rng: fastrand::Rng::with_seed(2),
        }
    }

    /// Fills a miss, and tells whether it was a hit.
    fn read(&mut self, key: usize, size: usize) -> bool {
        let Some(index) = self.indexes[key] else {
            self.learner.miss(hash(key));
            self.write(key, size);
            return false;
        };
        self.residents[index].usage = self.learner.hit(self.residents[index].usage, true);
        true
    }

    fn write(&mut self, key: usize, size: usize) {
        if let Some(index) = self.indexes[key] {
            self.residents[index].usage = self.learner.overwrite(self.residents[index].usage);
            return;
        }
        self.indexes[key] = Some(self.residents.len());
        self.residents.push(Resident { key, usage: self.learner.insert(hash(key)), size });
        self.used += size;
        while self.used > CAPACITY {
            self.evict();
        }
        self.learner.set_key_count(self.residents.len());
        if self.learner.is_report_due() {
            self.learner.report(&Vec::from_iter(self.residents.iter().map(|key| key.usage)));
        }
    }

    fn evict(&mut self) {
        let samples = (0..SAMPLES).map(|_| self.rng.usize(..self.residents.len()));
        let index = samples.min_by_key(|&index| {
            let Resident { usage, size, .. } = self.residents[index];
            self.learner.density(usage, size).to_bits()
        });
        let Resident { key, usage, size } = self.residents.swap_remove(index.unwrap());
        if let Some(moved) = self.residents.get(index.unwrap()) {
            self.indexes[moved.key] = index;
        }
        (self.indexes[key], self.used) = (None, self.used - size);
        self.learner.evict(hash(key), usage);
    }

    /// Reads the keys in order `passes` times, and returns the hit rate of the last pass.
    fn cycle(&mut self, keys: Range<usize>, passes: usize) -> f64 {
        let rates = (0..passes).map(|_| keys.clone().filter(|&key| self.read(key, 1)).count());
        rates.fold(0, |_, last| last) as f64 / keys.len() as f64
    }

    fn resident_count(&self, keys: Range<usize>) -> usize {
        self.indexes[keys].iter().flatten().count()
    }
}

#[test]
fn keys_in_use_outlast_a_scan_during_which_nobody_reads_them() {
    for earlier_keys in [0..0, 15_000..16_000] {
        let mut cache = Cache::new();
        cache.cycle(earlier_keys, 1);
        cache.cycle(0..150, 3);
        cache.cycle(1000..1000 + 12 * CAPACITY, 1);
        assert!(cache.resident_count(0..150) > 130, "{}", cache.resident_count(0..150));
    }
}

#[test]
fn batches_that_are_written_and_then_read_once_are_not_taken_for_scans() {
    let mut cache = Cache::new();
    let rates = (0..30).map(|batch| {
        let keys = 200 * batch..200 * (batch + 1);
        keys.clone().for_each(|key| cache.write(key, 1));
        cache.cycle(keys, 1)
    });
    let rate = rates.sum::<f64>() / 30.0;
    assert!(rate > 0.9, "{rate}");
}

#[test]
fn new_favourites_replace_old_ones() {
    let mut cache = Cache::new();
    cache.cycle(0..380, 200);
    let rate = cache.cycle(1000..1380, 12);
    assert!(rate > 0.9, "{rate}");
}

#[test]
fn most_of_a_loop_that_does_not_fit_is_kept() {
    let rate = Cache::new().cycle(0..CAPACITY * 3 / 2, 20);
    assert!(rate > 0.5, "{rate}");
}

#[test]
fn small_keys_are_kept_before_large_ones_that_are_read_as_often() {
    let (mut cache, mut rng) = (Cache::new(), fastrand::Rng::with_seed(3));
    for key in std::iter::repeat_with(|| rng.usize(..600)).take(8000) {
        cache.read(key, if key < 300 { 1 } else { 10 });
    }
    assert!(cache.resident_count(0..300) > 250, "{}", cache.resident_count(0..300));
}

#[test]
fn keys_that_are_only_written_make_way_for_those_that_are_read() {
    let (mut cache, mut rng) = (Cache::new(), fastrand::Rng::with_seed(4));
    for _ in 0..5000 {
        cache.read(rng.usize(..350), 1);
        (0..3).for_each(|_| cache.write(rng.usize(1000..1300), 1));
    }
    assert!(cache.resident_count(0..350) > 300, "{}", cache.resident_count(0..350));
}

#[test]
fn the_memory_of_evicted_keys_follows_the_number_of_keys() {
    let mut cache = Cache::new();
    assert_eq!(cache.learner.heap_bytes(), 0);
    cache.cycle(0..4 * CAPACITY, 1);
    assert!((6..11).contains(&(cache.learner.heap_bytes() / CAPACITY)));
    cache.learner.set_key_count(0);
    assert_eq!(cache.learner.heap_bytes(), 0);
}
