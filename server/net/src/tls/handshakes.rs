//! Shares a core's time between the handshakes that wait and the clients that are connected.
//!
//! One step of a handshake takes as long as thousands of commands. So steps wait in a queue, and
//! while the core has other work they get a quarter of its time. Otherwise they get all of it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rondo_model::SocketId;

/// No further step starts in a poll whose steps have taken this long.
pub const SLICE: Duration = Duration::from_micros(100);
/// After a slice, other work has the core for this many times as long.
const REST_FACTOR: u32 = 3;
/// A slice that was preempted must not be followed by a long rest.
const REST_MAX: Duration = Duration::from_millis(20);
/// A rest ends early once the core has had nothing else to do for this long.
const QUIET: Duration = Duration::from_micros(100);

pub struct HandshakeQueue {
    sockets: VecDeque<SocketId>,
    rest_ends: Instant,
    /// When the core last had other work.
    last_busy: Instant,
}

impl HandshakeQueue {
    pub fn new(now: Instant) -> Self {
        HandshakeQueue { sockets: VecDeque::new(), rest_ends: now, last_busy: now }
    }

    pub fn is_empty(&self) -> bool {
        self.sockets.is_empty()
    }

    pub fn push(&mut self, socket: SocketId, goes_first: bool) {
        if goes_first { self.sockets.push_front(socket) } else { self.sockets.push_back(socket) }
    }

    pub fn pop(&mut self) -> Option<SocketId> {
        self.sockets.pop_front()
    }

    /// Whether a slice may run now. `is_busy` says that the core has other work.
    pub fn is_due(&mut self, now: Instant, is_busy: bool) -> bool {
        if is_busy {
            self.last_busy = now;
        }
        now >= self.rest_ends.min(self.last_busy + QUIET)
    }

    pub fn end_slice(&mut self, start: Instant, end: Instant) {
        self.rest_ends = end + ((end - start) * REST_FACTOR).min(REST_MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many steps of 1 ms run in a second, beside a request of 10 µs every `gap_us`.
    fn count_steps(gap_us: u64) -> usize {
        let start = Instant::now();
        let at = |us| start + Duration::from_micros(us);
        let (mut queue, mut now_us, mut request_us, mut count) =
            (HandshakeQueue::new(start), 0, 0, 0);
        while now_us < 1_000_000 {
            let is_busy = now_us >= request_us;
            if queue.is_due(at(now_us), is_busy) {
                queue.end_slice(at(now_us), at(now_us + 1000));
                (now_us, count) = (now_us + 1000, count + 1);
            }
            now_us += 10;
            if is_busy {
                request_us = now_us + gap_us;
            }
        }
        count
    }

    #[test]
    fn handshakes_get_a_quarter_of_a_busy_core_and_nearly_all_of_a_quiet_one() {
        assert_eq!([0, 50].map(|gap_us| count_steps(gap_us) / 10), [25, 25]);
        assert!(count_steps(10_000) > 950);
    }
}
