//! Gives a core's pooled buffers back to the system when a burst of traffic is over.

use super::Origin;
use super::connection::Connections;
use crate::io::Driver;
use crate::prelude::*;

/// Less traffic than this cannot have filled buffers that are worth the trouble.
const BURST_BYTES: usize = 1 << 20;
const PERIOD_MS: u64 = 100;
/// A period with less traffic than this counts as idle.
const IDLE_BYTES: usize = 16 * 1024;
/// Releasing memory walks the whole heap, which takes too long on a larger one.
const HEAP_MAX_BYTES: usize = 1 << 30;

#[derive(Default)]
pub struct IdleTrimmer {
    /// The traffic since buffers were last freed.
    burst_bytes: usize,
    period_bytes: usize,
    period_end_ms: u64,
}

impl IdleTrimmer {
    #[inline]
    pub fn count(&mut self, byte_count: usize) {
        self.burst_bytes += byte_count;
        self.period_bytes += byte_count;
    }

    #[inline]
    pub fn due_ms(&self) -> u64 {
        if self.burst_bytes < BURST_BYTES { NEVER } else { self.period_end_ms }
    }

    /// Whether an idle period has just followed a burst.
    #[inline]
    fn has_gone_idle(&mut self, now_ms: u64) -> bool {
        if now_ms < self.due_ms() {
            return false;
        }
        self.period_end_ms = now_ms + PERIOD_MS;
        let has_gone_idle = std::mem::take(&mut self.period_bytes) < IDLE_BYTES;
        if has_gone_idle {
            self.burst_bytes = 0;
        }
        has_gone_idle
    }
}

impl Origin {
    #[inline]
    pub fn free_buffers_if_idle(&mut self, driver: &mut dyn Driver) {
        if self.steady_ms() >= self.idle_trimmer.due_ms() {
            self.review_pools(driver);
        }
    }

    #[cold]
    fn review_pools(&mut self, driver: &mut dyn Driver) {
        let Connections { input_pool, output_pool, .. } = &mut self.connections;
        if self.idle_trimmer.has_gone_idle(self.steady_us / 1000) {
            (*input_pool, *output_pool, self.round_pool) = Default::default();
            driver.free_buffers();
            if self.server.platform.allocated_bytes() < HEAP_MAX_BYTES {
                self.server.platform.release_memory();
            }
        }
        let own_bytes = input_pool.capacity() + output_pool.capacity() + self.round_pool.capacity();
        let pooled_bytes = own_bytes + driver.pooled_bytes();
        self.server.mailboxes[self.core].pooled_bytes.set(pooled_bytes as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_freed_once_after_a_burst() {
        let mut idle_trimmer = IdleTrimmer::default();
        let periods = [100, 100, BURST_BYTES, IDLE_BYTES, 100, 100, 0];
        let trims = periods.into_iter().zip(1..).map(|(byte_count, period)| {
            idle_trimmer.count(byte_count);
            idle_trimmer.has_gone_idle(period * PERIOD_MS)
        });
        assert_eq!(Vec::from_iter(trims), [false, false, false, false, true, false, false]);
        assert_eq!(idle_trimmer.due_ms(), NEVER);
    }
}
