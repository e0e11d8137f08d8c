//! Gives a core's pooled buffers back to the system when a burst of traffic is over.

use rondo_sequence::NEVER;

use super::Origin;
use super::connection::Connections;
use crate::io::Driver;

/// Less traffic than this cannot have filled buffers that are worth the trouble.
const BURST_BYTES: usize = 1 << 20;
const PERIOD_MS: u64 = 100;
/// A period with less traffic than this is a lull.
const LULL_BYTES: usize = 16 * 1024;
/// Releasing memory visits all of it, which beyond this takes too long for what it gains.
const HEAP_MAX_BYTES: usize = 1 << 30;

#[derive(Default)]
pub struct Lull {
    /// Since buffers were last shed.
    burst_bytes: usize,
    period_bytes: usize,
    period_end_ms: u64,
}

impl Lull {
    #[inline]
    pub fn count(&mut self, byte_count: usize) {
        self.burst_bytes += byte_count;
        self.period_bytes += byte_count;
    }

    #[inline]
    pub fn due_ms(&self) -> u64 {
        if self.burst_bytes < BURST_BYTES { NEVER } else { self.period_end_ms }
    }

    /// Whether one has just followed a burst.
    #[inline]
    fn has_come(&mut self, now_ms: u64) -> bool {
        if now_ms < self.due_ms() {
            return false;
        }
        self.period_end_ms = now_ms + PERIOD_MS;
        let has_come = std::mem::take(&mut self.period_bytes) < LULL_BYTES;
        if has_come {
            self.burst_bytes = 0;
        }
        has_come
    }
}

impl Origin {
    #[inline]
    pub fn shed_buffers_in_lull(&mut self, driver: &mut dyn Driver) {
        if self.steady_ms() >= self.lull.due_ms() {
            self.review_pools(driver);
        }
    }

    #[cold]
    fn review_pools(&mut self, driver: &mut dyn Driver) {
        let Connections { input_pool, output_pool, .. } = &mut self.connections;
        if self.lull.has_come(self.steady_us / 1000) {
            (*input_pool, *output_pool, self.flight_pool) = Default::default();
            driver.shed_buffers();
            if self.server.platform.allocated_bytes() < HEAP_MAX_BYTES {
                self.server.platform.release_memory();
            }
        }
        let own_bytes =
            input_pool.capacity() + output_pool.capacity() + self.flight_pool.capacity();
        self.server.mailboxes[self.core]
            .pooled_bytes
            .set((own_bytes + driver.pooled_bytes()) as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lull_comes_once_after_a_burst() {
        let mut lull = Lull::default();
        let periods = [100, 100, BURST_BYTES, LULL_BYTES, 100, 100, 0];
        let lulls = periods.into_iter().zip(1..).map(|(byte_count, period)| {
            lull.count(byte_count);
            lull.has_come(period * PERIOD_MS)
        });
        assert_eq!(Vec::from_iter(lulls), [false, false, false, false, true, false, false]);
        assert_eq!(lull.due_ms(), NEVER);
    }
}
