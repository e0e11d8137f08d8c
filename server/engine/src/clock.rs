//! Time that never goes back, made from a wall clock that may.
//!
//! Rounds and timers run on *steady* time, which is the wall clock plus the sum of all its steps
//! back. The settings hold that sum, and handlers see steady time minus it. The wall clock
//! therefore steps back at one position, for all shards alike.

use rondo_atomic::{AtomicU64, Ordering::SeqCst};

#[derive(Default)]
pub(crate) struct Clock {
    /// The latest steady time that any core has read. It is written about once a millisecond.
    latest_ms: AtomicU64,
    set_back_ms: AtomicU64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    pub steady_us: u64,
    /// How far the wall clock has been set back in all.
    pub set_back_ms: u64,
}

impl Clock {
    /// The wall clock is read after `latest_ms`, so an earlier reading can only mean that it has
    /// stepped back, however long this thread was descheduled.
    #[inline]
    pub fn read(&self, wall_us: impl Fn() -> u64) -> Reading {
        loop {
            let (latest_ms, set_back_ms) =
                (self.latest_ms.load(SeqCst), self.set_back_ms.load(SeqCst));
            let steady_us = wall_us() + set_back_ms * 1000;
            if steady_us / 1000 > latest_ms {
                self.latest_ms.fetch_max(steady_us / 1000, SeqCst);
            }
            if steady_us / 1000 >= latest_ms {
                return Reading { steady_us, set_back_ms };
            }
            // If another core has noticed the same step first, its sum stands.
            let sum_ms = set_back_ms + latest_ms - steady_us / 1000;
            let _ = self.set_back_ms.compare_exchange(set_back_ms, sum_ms, SeqCst, SeqCst);
        }
    }
}

#[test]
fn steady_time_goes_on_from_where_the_wall_stepped_back() {
    let clock = Clock::default();
    let readings = [9_000, 9_500, 2_000, 2_100, 50_000, 1_000].map(|wall_ms| {
        let Reading { steady_us, set_back_ms } = clock.read(|| wall_ms * 1000);
        assert_eq!(steady_us / 1000 - set_back_ms, wall_ms);
        steady_us / 1000
    });
    assert_eq!(readings, [9_000, 9_500, 9_500, 9_600, 57_500, 57_500]);
}
