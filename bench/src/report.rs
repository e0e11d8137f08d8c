//! The counts and latencies of a run, as text and as JSON.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::{Map, Value, json};

use crate::{Error, Result};

const PERCENTILES: [(&str, f64); 6] = [
    ("p50", 50.0),
    ("p90", 90.0),
    ("p99", 99.0),
    ("p99.9", 99.9),
    ("p99.99", 99.99),
    ("max", 100.0),
];

#[derive(Debug)]
pub struct Report {
    pub elapsed: Duration,
    /// Operations whose replies all came.
    pub operations: u64,
    /// Null replies.
    pub misses: u64,
    /// Errors, and replies other than the template expects.
    pub wrong_replies: u64,
    /// Messages that subscribers got, and other pushes.
    pub messages: u64,
    /// Operations of a fixed rate that were due, but still waited for a connection at the end.
    pub unsent: u64,
    /// How often a cluster had an operation sent again.
    pub redirections: u64,
    first_wrong_reply: Option<String>,
    latency_ns: Histogram<u64>,
}

impl Default for Report {
    fn default() -> Self {
        Self {
            elapsed: Duration::ZERO,
            operations: 0,
            misses: 0,
            wrong_replies: 0,
            messages: 0,
            unsent: 0,
            redirections: 0,
            first_wrong_reply: None,
            latency_ns: Histogram::new_with_max(u64::MAX, 3).expect("three digits are allowed"),
        }
    }
}

impl Report {
    pub fn operations_per_second(&self) -> f64 {
        self.operations as f64 / self.elapsed.as_secs_f64()
    }

    pub fn latency_us(&self, percentile: f64) -> f64 {
        self.latency_ns.value_at_percentile(percentile) as f64 / 1e3
    }

    /// Fails if any reply was wrong.
    pub fn check(&self) -> Result<()> {
        let count = self.wrong_replies;
        self.first_wrong_reply
            .clone()
            .map_or(Ok(()), |first| Err(Error::WrongReplies { count, first }))
    }

    pub fn to_json(&self) -> Value {
        let latency_us: Map<_, _> = PERCENTILES
            .iter()
            .map(|&(name, percentile)| (name.into(), self.latency_us(percentile).into()))
            .collect();
        json!({
            "operations": self.operations,
            "seconds": self.elapsed.as_secs_f64(),
            "operations_per_second": self.operations_per_second(),
            "latency_us": latency_us,
            "misses": self.misses,
            "wrong_replies": self.wrong_replies,
            "messages": self.messages,
            "unsent": self.unsent,
            "redirections": self.redirections,
        })
    }

    pub(crate) fn count_operations(&mut self, latency_ns: u64, count: u64) {
        if count > 0 {
            self.operations += count;
            self.latency_ns.saturating_record_n(latency_ns, count);
        }
    }

    /// Unsent operations count with the time that they had waited. To leave them out would hide a
    /// stall at the end of the run.
    pub(crate) fn count_unsent(&mut self, waited_ns: u64, count: u64) {
        self.unsent += count;
        self.latency_ns.saturating_record_n(waited_ns, count);
    }

    #[cold]
    pub(crate) fn count_wrong(&mut self, describe: impl FnOnce() -> String) {
        self.wrong_replies += 1;
        self.first_wrong_reply.get_or_insert_with(describe);
    }

    /// Adds the report of a thread that ran at the same time.
    pub(crate) fn merge(&mut self, other: Self) {
        self.elapsed = self.elapsed.max(other.elapsed);
        self.operations += other.operations;
        self.misses += other.misses;
        self.wrong_replies += other.wrong_replies;
        self.messages += other.messages;
        self.unsent += other.unsent;
        self.redirections += other.redirections;
        self.first_wrong_reply = self.first_wrong_reply.take().or(other.first_wrong_reply);
        self.latency_ns += other.latency_ns;
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{:<15}{} in {:.2?}", "operations", self.operations, self.elapsed)?;
        writeln!(out, "{:<15}{:.0} a second", "throughput", self.operations_per_second())?;
        for (name, percentile) in PERCENTILES {
            writeln!(out, "latency {name:<7}{:.1} µs", self.latency_us(percentile))?;
        }
        for (name, count) in [
            ("messages", self.messages),
            ("unsent", self.unsent),
            ("redirections", self.redirections),
        ] {
            if count > 0 {
                writeln!(out, "{name:<15}{count}")?;
            }
        }
        writeln!(out, "{:<15}{}", "misses", self.misses)?;
        write!(out, "{:<15}{}", "wrong replies", self.wrong_replies)
    }
}
