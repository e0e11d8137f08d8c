//! The latencies of each second of a run, for whoever watches it.

use std::mem;
use std::sync::mpsc::Sender;
use std::time::Duration;

use hdrhistogram::Histogram;

use crate::report::new_histogram;

const SECOND_NS: u64 = 1_000_000_000;

/// The operations that one thread finished in one second, or in what was left of the run.
pub struct Interval {
    /// It counts from 0.
    pub second: u64,
    pub length: Duration,
    pub latency_ns: Histogram<u64>,
}

impl Interval {
    /// Adds the same second of another thread.
    pub fn merge(&mut self, other: Self) {
        self.length = self.length.max(other.length);
        self.latency_ns += other.latency_ns;
    }
}

#[derive(Debug)]
pub(crate) struct Intervals {
    sender: Sender<Interval>,
    second: u64,
    pub latency_ns: Histogram<u64>,
}

impl Intervals {
    pub fn new(sender: Sender<Interval>) -> Self {
        Self { sender, second: 0, latency_ns: new_histogram() }
    }

    /// Sends the seconds that are over.
    pub fn advance(&mut self, now_ns: u64) {
        while self.second < now_ns / SECOND_NS {
            self.send(SECOND_NS);
        }
    }

    pub fn finish(mut self, now_ns: u64) {
        self.advance(now_ns);
        self.send(now_ns % SECOND_NS);
    }

    fn send(&mut self, length_ns: u64) {
        let latency_ns = mem::replace(&mut self.latency_ns, new_histogram());
        let length = Duration::from_nanos(length_ns);
        // The run goes on if nobody watches any longer.
        let _ = self.sender.send(Interval { second: self.second, length, latency_ns });
        self.second += 1;
    }
}
