//! A counter that also knows its rate, with no timer to wake an idle core.

use rondo_model::client::Gauge;

/// Only one core adds to a counter, but any thread may read it.
#[derive(Debug, Default)]
pub struct RateCounter {
    total: Gauge,
    /// The Unix second of the last addition.
    second: Gauge,
    in_second: Gauge,
    in_second_before: Gauge,
}

impl RateCounter {
    #[inline]
    pub fn add(&self, amount: usize, now_ms: u64) {
        if now_ms / 1000 != self.second.get() {
            self.in_second_before.set(self.per_second(now_ms));
            self.in_second.set(0);
            self.second.set(now_ms / 1000);
        }
        self.in_second.raise(amount);
        self.total.add(amount);
    }

    pub fn total(&self) -> u64 {
        self.total.get()
    }

    /// What was added in the last whole second.
    pub fn per_second(&self, now_ms: u64) -> u64 {
        match (now_ms / 1000).saturating_sub(self.second.get()) {
            0 => self.in_second_before.get(),
            1 => self.in_second.get(),
            _ => 0,
        }
    }

    pub fn reset(&self) {
        [&self.total, &self.in_second, &self.in_second_before].iter().for_each(|part| part.set(0));
    }
}

#[test]
fn the_rate_is_that_of_the_last_whole_second() {
    let rate_counter = RateCounter::default();
    [(3, 5100), (4, 5900), (1, 6000)]
        .iter()
        .for_each(|(amount, ms)| rate_counter.add(*amount, *ms));
    assert_eq!([6500, 7000, 8000].map(|now_ms| rate_counter.per_second(now_ms)), [7, 1, 0]);
    rate_counter.add(2, 9000);
    assert_eq!((rate_counter.total(), rate_counter.per_second(9500)), (10, 0));
}
