//! Gives a core's pooled buffers back to the system when a burst of traffic is over.

use rondo_sequence::NEVER;

use super::Origin;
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
        let platform = &self.server.platform;
        if self.lull.has_come(self.steady_us / 1000) && platform.allocated_bytes() < HEAP_MAX_BYTES
        {
            (self.connections.input_pool, self.flight_pool) = Default::default();
            driver.shed_buffers();
            platform.release_memory();
        }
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
