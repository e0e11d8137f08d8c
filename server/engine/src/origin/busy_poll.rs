//! Keeps a core polling for a moment after it has answered a lone client.
//!
//! Falling asleep and being woken is about half of such a client's round trip. With several
//! clients a sleep lets requests gather, so polling would only cost processor time.

use crate::prelude::*;

/// Polling starts after this many requests in a row from one connection. Each time that polling
/// finds nothing, the number doubles.
const REPEATS_MIN: u32 = 8;
const DOUBLINGS_MAX: u32 = 7;

#[derive(Default)]
pub struct BusyPoll {
    socket: SocketId,
    repeats: u32,
    doublings: u32,
    has_received: bool,
    until_us: Option<u64>,
}

impl BusyPoll {
    #[inline]
    pub fn received(&mut self, socket: SocketId) {
        self.repeats = if socket == self.socket { self.repeats.saturating_add(1) } else { 0 };
        (self.socket, self.has_received) = (socket, true);
    }

    /// Decides, after each poll, whether to go on polling.
    #[inline]
    pub fn review(&mut self, now_us: u64, window_us: u64) {
        let is_over = |until_us: &mut u64| !(now_us + 1..=now_us + window_us).contains(until_us);
        if std::mem::take(&mut self.has_received) {
            if self.is_on() {
                self.doublings = 0;
            }
            let is_worthwhile = self.repeats >= REPEATS_MIN << self.doublings && window_us > 0;
            self.until_us = is_worthwhile.then_some(now_us + window_us);
        } else if self.until_us.take_if(is_over).is_some() {
            (self.repeats, self.doublings) = (0, DOUBLINGS_MAX.min(self.doublings + 1));
        }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.until_us.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 requests were followed by polling.
    fn count_polls(socket_count: usize, gap_us: u64) -> usize {
        let mut busy_poll = BusyPoll::default();
        let mut polls = |request: usize| {
            let now_us = request as u64 * gap_us;
            busy_poll.received(request % socket_count);
            busy_poll.review(now_us, 50);
            let was_on = busy_poll.is_on();
            busy_poll.review(now_us + gap_us - 1, 50);
            was_on
        };
        (0..10_000).filter(|&request| polls(request)).count()
    }

    #[test]
    fn only_a_lone_and_prompt_client_is_waited_for() {
        assert!(count_polls(1, 20) > 9_990);
        assert!(count_polls(1, 200) < 20);
        assert_eq!(count_polls(2, 20), 0);
    }
}
