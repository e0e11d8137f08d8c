//! The curve against LRU caches that really run the same traffic.

use std::collections::BTreeMap;

use rondo_curve::{Curve, Event, Sampler, Stored};

struct Lru {
    capacity: u64,
    used: u64,
    /// Each key's last use, and the keys by their last use.
    uses: Vec<Option<u64>>,
    order: BTreeMap<u64, usize>,
    hits: u64,
}

fn size(key: usize) -> u64 {
    100 + id(key) % 1000
}

fn id(key: usize) -> u64 {
    fastrand::Rng::with_seed(key as u64).u64(..)
}

impl Lru {
    fn remove(&mut self, key: usize) -> bool {
        let last = self.uses[key].take().and_then(|last| self.order.remove(&last));
        last.inspect(|_| self.used -= size(key)).is_some()
    }

    fn read(&mut self, key: usize, time: u64) -> bool {
        let is_hit = self.remove(key);
        self.order.insert(time, key);
        (self.uses[key], self.used) = (Some(time), self.used + size(key));
        while self.used > self.capacity {
            self.remove(*self.order.first_key_value().unwrap().1);
        }
        self.hits += u64::from(is_hit);
        is_hit
    }
}

/// A curve that watches the first of several caches.
struct Bench {
    curve: Curve,
    sampler: Sampler,
    caches: Vec<Lru>,
    time: u64,
}

impl Bench {
    fn new(capacities: &[u64]) -> Self {
        let lru = |&capacity| Lru {
            capacity,
            used: 0,
            uses: vec![None; 100_000],
            order: BTreeMap::new(),
            hits: 0,
        };
        let caches = capacities.iter().map(lru).collect();
        Bench { curve: Curve::default(), sampler: Sampler::default(), caches, time: 0 }
    }

    fn record(&mut self, key: usize, event: Event) {
        self.sampler.begin(&self.curve, self.time, self.caches[0].capacity);
        if self.sampler.follows(id(key)) {
            self.sampler.record(&self.curve, id(key), event);
        }
        self.sampler.end(&self.curve);
    }

    /// Each read takes a millisecond, and a miss is filled.
    fn read(&mut self, key: usize, deadline_ms: Option<u64>) {
        self.time += 1;
        self.caches[1..].iter_mut().for_each(|cache| _ = cache.read(key, self.time));
        let is_hit = self.caches[0].read(key, self.time);
        let stored = Stored { bytes: size(key), deadline_ms };
        self.sampler.count_read(is_hit);
        self.record(key, Event::Read { found: is_hit.then_some(stored), batch: None });
        if !is_hit {
            self.record(key, Event::Use(stored));
        }
    }

    fn drop_from_caches(&mut self, key: usize) {
        self.caches.iter_mut().for_each(|cache| _ = cache.remove(key));
    }

    fn hit_rates(&mut self) -> Option<Vec<f64>> {
        self.sampler.flush(&self.curve);
        self.curve.hit_rates(self.caches.iter().map(|cache| cache.capacity))
    }

    fn check(&mut self, tolerance: f64) {
        for (rate, cache) in self.hit_rates().unwrap().into_iter().zip(&self.caches) {
            let real = cache.hits as f64 / self.time as f64;
            assert!((rate - real).abs() < tolerance, "{}: {rate}, not {real}", cache.capacity);
        }
    }
}

fn skewed(rng: &mut fastrand::Rng, key_count: f64) -> usize {
    (key_count * rng.f64().powi(4)) as usize
}

#[test]
fn a_sample_of_the_keys_predicts_other_sizes() {
    let (mut bench, mut rng) =
        (Bench::new(&[3_000_000, 1_000_000, 9_000_000]), fastrand::Rng::with_seed(1));
    (0..50_000).for_each(|_| bench.read(skewed(&mut rng, 60_000.0), None));
    assert!(!bench.sampler.follows(u64::from(u32::MAX / 2)), "the sample has not been thinned");
    bench.check(0.015);
}

#[test]
fn deletions_and_deadlines_count_at_every_size() {
    const LIFE_MS: u64 = 3000;
    let (mut bench, mut rng) =
        (Bench::new(&[150_000, 50_000, 450_000]), fastrand::Rng::with_seed(2));
    for _ in 0..20_000 {
        // Every key with an even number expires at the end of the period in which it was stored.
        if bench.time % LIFE_MS == LIFE_MS - 1 {
            (0..2000).step_by(2).for_each(|key| bench.drop_from_caches(key));
        }
        let key = skewed(&mut rng, 2000.0);
        bench.read(
            key,
            key.is_multiple_of(2).then_some((bench.time + 1) / LIFE_MS * LIFE_MS + LIFE_MS - 1),
        );
        if rng.u8(..4) == 0 {
            let key = skewed(&mut rng, 2000.0);
            bench.drop_from_caches(key);
            bench.record(key, Event::Removal);
        }
    }
    bench.check(0.003);
}

#[test]
fn it_is_empty_until_there_is_traffic_and_a_reset_keeps_the_order_of_keys() {
    let mut bench = Bench::new(&[100_000, 1_000_000]);
    (0..900).for_each(|key| bench.read(key, None));
    assert_eq!(bench.hit_rates(), None);
    (0..900).for_each(|key| bench.read(key, None));
    assert_eq!(bench.hit_rates().unwrap(), [0.0, 0.5]);
    bench.curve.reset();
    assert_eq!(bench.hit_rates(), None);
    (0..1800).for_each(|key| bench.read(key % 900, None));
    assert_eq!(bench.hit_rates().unwrap(), [0.0, 1.0]);
}

#[test]
fn old_traffic_is_forgotten_and_a_thinned_sample_grows_again() {
    let (curve, mut sampler) = (Curve::default(), Sampler::default());
    let stored = Stored { bytes: 100, deadline_ms: None };
    sampler.begin(&curve, 0, 0);
    for key in 0..30_000 {
        sampler.count_read(false);
        sampler.record(&curve, id(key), Event::Use(Stored { deadline_ms: Some(1), ..stored }));
    }
    sampler.flush(&curve);
    assert!(!sampler.follows(u64::from(u32::MAX / 2)));
    for second in 1..300 {
        sampler.begin(&curve, 1000 * second, 0);
        (0..4096).for_each(|_| sampler.count_read(true));
        sampler.end(&curve);
    }
    assert!(sampler.follows(u64::from(u32::MAX)));
    assert_eq!(curve.hit_rates([1 << 20].into_iter()).unwrap(), [1.0]);
}

#[test]
fn reads_that_were_sent_together_miss_together() {
    let (curve, mut sampler) = (Curve::default(), Sampler::default());
    let stored = Stored { bytes: 1000, deadline_ms: None };
    sampler.begin(&curve, 0, 0);
    (0..100).for_each(|key| sampler.record(&curve, id(key), Event::Use(stored)));
    for batch in 0..1000 {
        for _ in 0..2 {
            sampler.count_read(true);
            let event = Event::Read { found: Some(stored), batch: Some(batch) };
            sampler.record(&curve, id(batch as usize % 100), event);
        }
    }
    sampler.flush(&curve);
    assert_eq!(curve.hit_rates([50_000, 200_000].into_iter()).unwrap(), [0.0, 1.0]);
}
