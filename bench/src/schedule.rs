//! When each operation is due, and when the run is over. Times count from the start of the run.

use std::time::Duration;

use crate::Options;

/// One thread's share of the operations.
pub struct Schedule {
    quota: u64,
    deadline_ns: u64,
    /// `None` in a closed loop, where an operation is due whenever a connection is free.
    pace: Option<Pace>,
    issued: u64,
    is_over: bool,
}

#[derive(Clone, Copy)]
struct Pace {
    first_ns: f64,
    interval_ns: f64,
}

impl Pace {
    fn due_ns(self, number: u64) -> u64 {
        (self.first_ns + self.interval_ns * number as f64) as u64
    }

    fn due_before(self, time_ns: u64) -> u64 {
        ((time_ns as f64 - self.first_ns) / self.interval_ns).ceil() as u64
    }
}

impl Schedule {
    pub fn new(options: &Options, thread: u64) -> Self {
        // Threads take turns, so that their operations together are evenly spaced.
        let pace = options.rate.map(|rate| Pace {
            first_ns: 1e9 * thread as f64 / rate,
            interval_ns: 1e9 * options.threads as f64 / rate,
        });
        let (quota, deadline_ns) = match options.quota() {
            Some(total) => (total.saturating_sub(thread).div_ceil(options.threads), u64::MAX),
            None => {
                let deadline_ns = (options.seconds * 1e9) as u64;
                (pace.map_or(u64::MAX, |pace| pace.due_before(deadline_ns)), deadline_ns)
            }
        };
        Self { quota, deadline_ns, pace, issued: 0, is_over: false }
    }

    /// Ends the run if its time is up. A fixed rate goes on until this is called, so that a late
    /// wake-up at the very end still sends what was due.
    pub fn end_if_over(&mut self, now_ns: u64) {
        self.is_over = now_ns >= self.deadline_ns;
    }

    /// Brings the end forward to now.
    pub fn cut_short(&mut self, now_ns: u64) {
        self.deadline_ns = self.deadline_ns.min(now_ns);
        let due_count = self.pace.map_or(0, |pace| pace.due_before(self.deadline_ns));
        self.quota = due_count.clamp(self.issued, self.quota);
    }

    /// When the next operation is due, or `None` if there will be no more.
    pub fn next_due_ns(&self, now_ns: u64) -> Option<u64> {
        match self.pace {
            _ if self.is_over || self.issued == self.quota => None,
            Some(pace) => Some(pace.due_ns(self.issued)),
            None => (now_ns < self.deadline_ns).then_some(now_ns),
        }
    }

    /// The time that a fixed rate allots to all its operations, the last one's interval included.
    pub fn span(&self) -> Duration {
        Duration::from_nanos(
            self.pace.map_or(0.0, |pace| pace.interval_ns * self.quota as f64) as u64
        )
    }

    /// Takes the next operation if it is due, and gives the time that its latency counts from.
    pub fn take(&mut self, now_ns: u64) -> Option<u64> {
        let due_ns = self.next_due_ns(now_ns).filter(|&due_ns| due_ns <= now_ns)?;
        self.issued += 1;
        Some(due_ns)
    }

    /// The operations that came due but were not sent by the deadline, as a bounded number of
    /// groups: each group's last due time, and its size.
    pub fn unsent(&self) -> impl Iterator<Item = (u64, u64)> {
        const MAX_GROUPS: u64 = 10_000;
        self.pace.into_iter().flat_map(|pace| {
            let group = (self.quota - self.issued).div_ceil(MAX_GROUPS).max(1);
            let end = self.quota;
            (self.issued..end).step_by(group as usize).map(move |first| {
                let size = group.min(end - first);
                (pace.due_ns(first + size - 1), size)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: u64 = 1_000_000;

    #[test]
    fn late_operations_keep_the_time_when_they_were_due() {
        let options = Options { rate: Some(1000.0), seconds: 0.005, ..Options::default() };
        let mut schedule = Schedule::new(&options, 0);
        let taken: Vec<_> = std::iter::from_fn(|| schedule.take(2 * MILLISECOND + 5)).collect();
        assert_eq!(taken, [0, MILLISECOND, 2 * MILLISECOND]);
        schedule.end_if_over(5 * MILLISECOND);
        assert_eq!(schedule.take(5 * MILLISECOND), None);
        assert_eq!(schedule.span(), Duration::from_millis(5));
        let unsent: Vec<_> = schedule.unsent().collect();
        assert_eq!(unsent, [(3 * MILLISECOND, 1), (4 * MILLISECOND, 1)]);
    }

    #[test]
    fn threads_share_a_quota_exactly() {
        let options = Options { operations: Some(10), threads: 4, ..Options::default() };
        assert_eq!([0, 1, 2, 3].map(|thread| Schedule::new(&options, thread).quota), [3, 3, 2, 2]);
    }
}
