//! The counts and latencies of a run, as text and as JSON.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::{Map, Value, json};

use crate::interval::Intervals;
use crate::mix::FILLED_READ;
use crate::{Error, Result};

const PERCENTILES: [(&str, f64); 6] = [
    ("p50", 50.0),
    ("p90", 90.0),
    ("p99", 99.0),
    ("p99.9", 99.9),
    ("p99.99", 99.99),
    ("max", 100.0),
];

/// A time in which the server could not be loaded.
#[derive(Debug)]
pub struct Gap {
    /// It counts from the start of the run.
    pub span: Range<Duration>,
    pub cause: String,
}

/// The latencies of the operations that consist of the same commands.
#[derive(Debug)]
struct Tally {
    label: String,
    /// Operations that have ended, and whose latency the next `count_operations` gives.
    pending: u64,
    latency_ns: Histogram<u64>,
}

#[derive(Debug)]
pub struct Report {
    pub elapsed: Duration,
    /// Operations whose replies all came.
    pub operations: u64,
    /// Null replies.
    pub misses: u64,
    /// Nulls inside replies, such as those of `MGET` and `EXEC`.
    pub nested_misses: u64,
    /// Errors, and replies other than the template expects.
    pub wrong_replies: u64,
    /// Messages that subscribers got, and other pushes.
    pub messages: u64,
    /// Operations of a fixed rate that were due, but still waited for a connection at the end.
    pub unsent: u64,
    /// How often a cluster had an operation sent again.
    pub redirections: u64,
    /// Operations that were sent, but whose replies never came.
    pub lost: u64,
    pub gaps: Vec<Gap>,
    /// What ended the run early. Only [`run_observed`](crate::run_observed) leaves it here.
    pub failure: Option<Error>,
    pub(crate) intervals: Option<Intervals>,
    /// There are none unless they are asked for, since they cost time.
    tallies: Vec<Tally>,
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
            nested_misses: 0,
            lost: 0,
            gaps: Vec::new(),
            failure: None,
            intervals: None,
            tallies: Vec::new(),
            first_wrong_reply: None,
            latency_ns: new_histogram(),
        }
    }
}

pub(crate) fn new_histogram() -> Histogram<u64> {
    Histogram::new_with_max(u64::MAX, 3).expect("three digits are allowed")
}

fn percentiles_us(latency_ns: &Histogram<u64>) -> [(&'static str, f64); 6] {
    PERCENTILES.map(|(name, it)| (name, latency_ns.value_at_percentile(it) as f64 / 1e3))
}

fn percentiles_json(latency_ns: &Histogram<u64>) -> Value {
    Value::from_iter(percentiles_us(latency_ns))
}

impl Report {
    /// Keeps a latency for each kind of operation from now on.
    pub(crate) fn start_tallies(&mut self, labels: &[String]) {
        let tally = |label: &String| Tally {
            label: label.clone(),
            pending: 0,
            latency_ns: new_histogram(),
        };
        self.tallies = labels.iter().map(tally).collect();
    }

    fn used_tallies(&self) -> impl Iterator<Item = &Tally> {
        self.tallies.iter().filter(|tally| !tally.latency_ns.is_empty())
    }

    /// The share of the reads of `--read-through` that found their key.
    pub fn hit_ratio(&self) -> Option<f64> {
        let count = |label| {
            let tally = self.tallies.iter().find(|tally| tally.label == label);
            tally.map(|tally| tally.latency_ns.len() as f64)
        };
        let (hits, misses) = (count("GET")?, count(FILLED_READ)?);
        (hits + misses > 0.0).then(|| hits / (hits + misses))
    }

    pub fn mean_latency_us(&self) -> f64 {
        self.latency_ns.mean() / 1e3
    }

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
        let commands =
            Map::from_iter(self.used_tallies().map(|Tally { label, latency_ns, .. }| {
                let latency_us = percentiles_json(latency_ns);
                (label.clone(), json!({ "operations": latency_ns.len(), "latency_us": latency_us }))
            }));
        let gaps = Vec::from_iter(self.gaps.iter().map(|Gap { span, cause }| {
            let [start, seconds] = [span.start, span.end - span.start].map(|it| it.as_secs_f64());
            json!({ "start_seconds": start, "seconds": seconds, "cause": cause })
        }));
        json!({
            "operations": self.operations,
            "seconds": self.elapsed.as_secs_f64(),
            "operations_per_second": self.operations_per_second(),
            "latency_us": percentiles_json(&self.latency_ns),
            "commands": commands,
            "misses": self.misses + self.nested_misses,
            "hit_ratio": self.hit_ratio(),
            "wrong_replies": self.wrong_replies,
            "messages": self.messages,
            "unsent": self.unsent,
            "redirections": self.redirections,
            "lost": self.lost,
            "gaps": gaps,
            "failure": self.failure.as_ref().map(Error::to_string),
        })
    }

    #[inline]
    pub(crate) fn note_finished(&mut self, tally: usize) {
        if let Some(tally) = self.tallies.get_mut(tally) {
            tally.pending += 1;
        }
    }

    /// Gives the latency of the operations that were noted since the last call.
    #[inline(always)]
    pub(crate) fn count_operations(&mut self, latency_ns: u64, count: u64) {
        if count > 0 {
            self.operations += count;
            self.latency_ns.saturating_record_n(latency_ns, count);
            if !self.tallies.is_empty() {
                self.count_details(latency_ns, count);
            }
        }
    }

    #[inline(never)]
    fn count_details(&mut self, latency_ns: u64, count: u64) {
        for tally in self.tallies.iter_mut().filter(|tally| tally.pending > 0) {
            tally.latency_ns.saturating_record_n(latency_ns, std::mem::take(&mut tally.pending));
        }
        if let Some(intervals) = &mut self.intervals {
            intervals.latency_ns.saturating_record_n(latency_ns, count);
        }
    }

    /// A lost operation counts with the time that it had waited, as an unsent one does.
    pub(crate) fn count_lost(&mut self, waited_ns: u64) {
        self.lost += 1;
        self.latency_ns.saturating_record(waited_ns);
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
        self.nested_misses += other.nested_misses;
        self.lost += other.lost;
        self.failure = self.failure.take().or(other.failure);
        for (tally, other) in self.tallies.iter_mut().zip(other.tallies) {
            tally.latency_ns += other.latency_ns;
        }
        // Each thread sees the same outage.
        self.gaps.extend(other.gaps);
        self.gaps.sort_by_key(|gap| gap.span.start);
        self.gaps.dedup_by(|later, earlier| {
            let overlaps = later.span.start <= earlier.span.end;
            if overlaps {
                earlier.span.end = earlier.span.end.max(later.span.end);
            }
            overlaps
        });
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{:<15}{} in {:.2?}", "operations", self.operations, self.elapsed)?;
        writeln!(out, "{:<15}{:.0} a second", "throughput", self.operations_per_second())?;
        for (name, us) in percentiles_us(&self.latency_ns) {
            writeln!(out, "latency {name:<7}{us:.1} µs")?;
        }
        if self.used_tallies().count() > 1 {
            for Tally { label, latency_ns, .. } in self.used_tallies() {
                let [(_, p50), _, (_, p99), .., (_, max)] = percentiles_us(latency_ns);
                let count = latency_ns.len();
                writeln!(
                    out,
                    "{label:<14} {count}, p50 {p50:.1} µs, p99 {p99:.1} µs, max {max:.1} µs"
                )?;
            }
        }
        for Gap { span, cause } in &self.gaps {
            writeln!(
                out,
                "{:<15}{:.2?} from {:.2?}: {cause}",
                "gap",
                span.end - span.start,
                span.start
            )?;
        }
        if let Some(ratio) = self.hit_ratio() {
            writeln!(out, "{:<15}{:.2}%", "hit ratio", 100.0 * ratio)?;
        }
        for (name, count) in [
            ("messages", self.messages),
            ("lost", self.lost),
            ("unsent", self.unsent),
            ("redirections", self.redirections),
        ] {
            if count > 0 {
                writeln!(out, "{name:<15}{count}")?;
            }
        }
        writeln!(out, "{:<15}{}", "misses", self.misses + self.nested_misses)?;
        write!(out, "{:<15}{}", "wrong replies", self.wrong_replies)
    }
}
