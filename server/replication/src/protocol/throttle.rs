//! Slows a master's writers for a replica that is alive, but would otherwise pass its output limit,
//! be dropped, and fall behind again after every full sync.

use rondo_config::OutputLimit;

/// A replica that has taken nothing for this long counts as frozen. While it loads a snapshot, it
/// gives a sign of life each second.
const SILENCE_MS: u64 = 1500;
/// The kernel's buffers take bytes at the start of a lag even if the replica is frozen.
const BUFFERING_MS: u64 = 50;
/// A replica that has yet to show whether it is slow or frozen gets this long, in short pauses.
const DOUBT_MS: u64 = 200;
const DOUBT_PAUSE_US: u64 = 10_000;
const RATE_WINDOW_MS: u64 = 1000;
/// No replica slows the writers further than this. A slower one reaches its limit.
const LEAST_BYTES_PER_S: f64 = 64.0 * 1024.0;
const PAUSE_MAX_US: u64 = 500_000;
/// Shorter pauses are added up, since each wakes several threads.
const PAUSE_MIN_US: u64 = 2000;

/// One look at a replica.
#[derive(Clone, Copy)]
pub struct Observation {
    pub lag_bytes: usize,
    pub sent_bytes: u64,
    /// Whether it runs the stream, and is not still busy with its snapshot.
    pub is_streaming: bool,
    /// A count that grows while it makes progress.
    pub progress: u64,
}

/// How fast writers may add to the stream, and how long they may be paused at once.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Allowance {
    bytes_per_s: f64,
    pause_max_us: u64,
}

/// How a replica takes the stream.
#[derive(Default)]
pub struct Pace {
    /// The last count of its progress, and when that grew.
    progress: (u64, u64),
    lagging_since_ms: Option<u64>,
    /// Two earlier times, each with the bytes sent until then.
    marks: [(u64, u64); 2],
}

impl Pace {
    /// Whether it lags, and has lately shown that it is not frozen.
    pub fn is_alive(&self, now_ms: u64) -> bool {
        let progress_ms = self.progress.1;
        self.lagging_since_ms.is_some_and(|since_ms| progress_ms >= since_ms + BUFFERING_MS)
            && now_ms < progress_ms + SILENCE_MS
    }

    /// Gives `None` if this replica is no reason to slow the writers.
    pub fn review(
        &mut self,
        seen: Observation,
        limit: OutputLimit,
        now_ms: u64,
    ) -> Option<Allowance> {
        let OutputLimit { hard_bytes, soft_bytes, .. } = limit;
        let lowest_bytes = [soft_bytes, hard_bytes].into_iter().filter(|&bytes| bytes > 0).min()?;
        if seen.progress != self.progress.0 {
            self.progress = (seen.progress, now_ms);
        }
        if seen.is_streaming && seen.lag_bytes < lowest_bytes / 8 {
            self.lagging_since_ms = None;
            return None;
        }
        let mark = (now_ms, seen.sent_bytes);
        if self.lagging_since_ms.is_none() {
            (self.lagging_since_ms, self.marks) = (Some(now_ms), [mark; 2]);
        } else if now_ms >= self.marks[1].0 + RATE_WINDOW_MS {
            self.marks = [self.marks[1], mark];
        }
        if !self.is_alive(now_ms) {
            let is_urgent = (1..seen.lag_bytes * 2).contains(&hard_bytes);
            let brief = Allowance { bytes_per_s: LEAST_BYTES_PER_S, pause_max_us: DOUBT_PAUSE_US };
            return (is_urgent && now_ms < self.progress.1 + DOUBT_MS).then_some(brief);
        }

        // A full sync takes none of the stream until it ends, so it gets all the room there is.
        let limit_bytes = if seen.is_streaming { lowest_bytes } else { hard_bytes.max(soft_bytes) };
        if !(1..seen.lag_bytes * 2).contains(&limit_bytes) {
            return None;
        }
        let room_bytes = |share: f64| limit_bytes as f64 * share - seen.lag_bytes as f64;
        let seconds_since = |since_ms: u64| now_ms.saturating_sub(since_ms).max(1) as f64 / 1000.0;
        let bytes_per_s = if seen.is_streaming {
            // The lag settles at three quarters of the limit, with writers at the replica's rate.
            let (mark_ms, mark_bytes) = self.marks[0];
            let taken_per_s =
                seen.sent_bytes.saturating_sub(mark_bytes) as f64 / seconds_since(mark_ms);
            (taken_per_s + room_bytes(0.75)).max(taken_per_s / 2.0)
        } else {
            // The sync is expected to last as long again.
            room_bytes(0.9) / seconds_since(self.lagging_since_ms?).max(1.0)
        };
        Some(Allowance {
            bytes_per_s: bytes_per_s.max(LEAST_BYTES_PER_S),
            pause_max_us: PAUSE_MAX_US,
        })
    }
}

/// Turns what writers add to the stream into pauses.
#[derive(Default)]
pub struct Throttle {
    charged_offset: u64,
    /// When the bytes up to that offset will have been paid for.
    paid_at_us: u64,
    is_pausing: bool,
}

impl Throttle {
    /// How much longer writers have to wait, in milliseconds, now that the stream ends at `offset`.
    pub fn charge(
        &mut self,
        offset: u64,
        allowance: Option<Allowance>,
        now_ms: u64,
    ) -> Option<u64> {
        let added_bytes =
            offset.saturating_sub(std::mem::replace(&mut self.charged_offset, offset));
        let now_us = now_ms * 1000;
        self.paid_at_us = allowance.map_or(0, |Allowance { bytes_per_s, pause_max_us }| {
            let cost_us = (added_bytes as f64 * 1e6 / bytes_per_s) as u64;
            (self.paid_at_us.max(now_us) + cost_us).min(now_us + pause_max_us)
        });
        let owed_us = self.paid_at_us.saturating_sub(now_us);
        self.is_pausing = owed_us >= if self.is_pausing { 1000 } else { PAUSE_MIN_US };
        self.is_pausing.then_some(owed_us / 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;
    const LIMIT: OutputLimit =
        OutputLimit { hard_bytes: 256 << 20, soft_bytes: 64 << 20, soft_seconds: 60 };

    #[derive(Debug, Default)]
    struct Outcome {
        peak_lag_bytes: u64,
        written_bytes: u64,
        longest_pause_ms: u64,
    }

    /// Writers offer 100 MB a second, for a minute. After `sync_ms`, the replica takes a
    /// megabyte in each `period_ms`.
    fn run(sync_ms: u64, period_ms: u64) -> Outcome {
        let (mut pace, mut throttle) = (Pace::default(), Throttle::default());
        let (mut outcome, mut sent_bytes) = (Outcome::default(), 0);
        for now_ms in 1..60_000 {
            let is_streaming = now_ms > sync_ms;
            if is_streaming && now_ms % period_ms == 0 {
                sent_bytes = (sent_bytes + MB).min(outcome.written_bytes);
            }
            let lag_bytes = outcome.written_bytes - sent_bytes;
            let progress = if is_streaming { sent_bytes } else { now_ms / 1000 };
            let seen =
                Observation { lag_bytes: lag_bytes as usize, sent_bytes, is_streaming, progress };
            match throttle.charge(outcome.written_bytes, pace.review(seen, LIMIT, now_ms), now_ms) {
                Some(pause_ms) => outcome.longest_pause_ms = outcome.longest_pause_ms.max(pause_ms),
                None => outcome.written_bytes += MB / 10,
            }
            outcome.peak_lag_bytes = outcome.peak_lag_bytes.max(lag_bytes);
        }
        outcome
    }

    #[test]
    fn writers_keep_to_the_rate_of_a_slow_replica() {
        for period_ms in [20, 100] {
            let outcome = run(0, period_ms);
            assert!((32 * MB..64 * MB).contains(&outcome.peak_lag_bytes), "{outcome:?}");
            assert!(outcome.written_bytes > 60_000 / period_ms * MB, "{outcome:?}");
            assert!(outcome.longest_pause_ms < 30, "{outcome:?}");
        }
    }

    #[test]
    fn a_long_full_sync_stays_under_the_hard_limit() {
        let outcome = run(30_000, 20);
        assert!((128 * MB..256 * MB).contains(&outcome.peak_lag_bytes), "{outcome:?}");
    }

    #[test]
    fn neither_a_fast_replica_nor_a_frozen_one_slows_anybody() {
        assert_eq!([5, u64::MAX].map(|period_ms| run(0, period_ms).longest_pause_ms), [0, 0]);
    }
}
