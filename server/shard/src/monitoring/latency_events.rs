//! The events that took longer than `latency-monitor-threshold`.

use std::collections::BTreeMap;

const SAMPLES_MAX: usize = 160;

/// Maps the name of an event to its samples.
pub type LatencyEvents = BTreeMap<&'static str, Series>;

#[derive(Debug, Default)]
pub struct Series {
    /// The worst milliseconds of each Unix second, for the latest seconds that had a spike.
    pub samples: BTreeMap<u64, u64>,
    /// The worst of all time.
    pub worst_ms: u64,
}

impl Series {
    pub(crate) fn note(&mut self, time_s: u64, elapsed_ms: u64) {
        let sample = self.samples.entry(time_s).or_default();
        *sample = elapsed_ms.max(*sample);
        self.worst_ms = self.worst_ms.max(elapsed_ms);
        if self.samples.len() > SAMPLES_MAX {
            self.samples.pop_first();
        }
    }

    pub fn add(&mut self, other: &Series) {
        other.samples.iter().for_each(|(time_s, elapsed_ms)| self.note(*time_s, *elapsed_ms));
        self.worst_ms = self.worst_ms.max(other.worst_ms);
    }
}
