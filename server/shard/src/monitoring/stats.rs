//! Counters for `INFO`.

use rondo_model::command::COMMANDS;
use smart_default::SmartDefault;

use crate::monitoring::{Latencies, RateCounter, SlotStats};
use crate::prelude::*;

/// Scripts can invent error codes, so their number needs a bound.
const ERROR_CODES_MAX: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct CommandStats {
    pub calls: u64,
    pub elapsed_ns: u64,
    pub rejected_calls: u64,
    pub failed_calls: u64,
}

/// The calls that have reached the slow log's threshold.
#[derive(Clone, Copy, Debug, Default)]
pub struct SlowCalls {
    pub count: u64,
    pub sum_us: u64,
    pub max_us: u64,
}

impl SlowCalls {
    pub fn add(&mut self, other: SlowCalls) {
        self.count += other.count;
        self.sum_us += other.sum_us;
        self.max_us = self.max_us.max(other.max_us);
    }
}

/// What one shard has done. The work of a loan is counted on its first shard.
#[derive(Clone, Debug, SmartDefault)]
pub struct Stats {
    /// The counters of each command, by its id.
    #[default(vec![CommandStats::default(); COMMANDS.len()])]
    pub commands: Vec<CommandStats>,
    /// These are too large to add up for every report, so see [`Latencies::merged`].
    pub latencies: Latencies,
    /// By command id.
    pub slow_calls: BTreeMap<usize, SlowCalls>,
    /// [`Stats::add`] leaves these out, since only `CLUSTER SLOT-STATS` reads them.
    pub slots: SlotStats,
    /// The number of error replies with each code.
    pub errors: BTreeMap<String, u64>,
    pub error_replies: u64,
    pub keyspace_hits: u64,
    pub keyspace_misses: u64,
    pub expired_keys: u64,
    pub expired_subkeys: u64,
    /// Those of the last two that background slices removed, and the time of those slices.
    pub actively_expired_keys: u64,
    pub actively_expired_subkeys: u64,
    pub expiry_ns: u64,
    /// The slices that had to leave due keys to the next.
    pub unfinished_expiry_slices: u64,
    pub evicted_keys: u64,
    pub evicted_scripts: u64,
    pub granted_leases: u64,
    pub lease_waits: u64,
    pub lease_fills: u64,
    pub refused_lease_fills: u64,
    pub compression_ns: u64,
    pub decompression_ns: u64,
    pub compressed_reads: u64,
}

impl Stats {
    pub fn call_count(&self) -> u64 {
        self.commands.iter().map(|command| command.calls).sum()
    }

    /// `text` is a whole error reply, which starts with its code.
    pub fn count_error(&mut self, text: &str) {
        let code = text.split_once(' ').map_or("ERR", |(code, _)| code);
        self.error_replies += 1;
        self.count_code(if code.len() < 32 { code } else { "ERR" }, 1);
    }

    fn count_code(&mut self, code: &str, count: u64) {
        if let Some(total) = self.errors.get_mut(code) {
            *total += count;
        } else if self.errors.len() < ERROR_CODES_MAX {
            self.errors.insert(code.to_owned(), count);
        }
    }

    pub fn add(&mut self, other: &Stats) {
        for (ours, theirs) in self.commands.iter_mut().zip(&other.commands) {
            ours.calls += theirs.calls;
            ours.elapsed_ns += theirs.elapsed_ns;
            ours.rejected_calls += theirs.rejected_calls;
            ours.failed_calls += theirs.failed_calls;
        }
        other.errors.iter().for_each(|(code, count)| self.count_code(code, *count));
        for (id, calls) in &other.slow_calls {
            self.slow_calls.entry(*id).or_default().add(*calls);
        }
        self.error_replies += other.error_replies;
        self.keyspace_hits += other.keyspace_hits;
        self.keyspace_misses += other.keyspace_misses;
        self.granted_leases += other.granted_leases;
        self.lease_waits += other.lease_waits;
        self.lease_fills += other.lease_fills;
        self.refused_lease_fills += other.refused_lease_fills;
        self.compression_ns += other.compression_ns;
        self.decompression_ns += other.decompression_ns;
        self.compressed_reads += other.compressed_reads;
        self.expired_keys += other.expired_keys;
        self.expired_subkeys += other.expired_subkeys;
        self.actively_expired_keys += other.actively_expired_keys;
        self.actively_expired_subkeys += other.actively_expired_subkeys;
        self.expiry_ns += other.expiry_ns;
        self.unfinished_expiry_slices += other.unfinished_expiry_slices;
        self.evicted_keys += other.evicted_keys;
        self.evicted_scripts += other.evicted_scripts;
    }
}

/// What one core and its sockets have done.
#[derive(Debug, Default)]
pub struct Traffic {
    pub connections_received: Gauge,
    pub connections_rejected: Gauge,
    pub received_bytes: RateCounter,
    pub sent_bytes: RateCounter,
    pub requests: RateCounter,
    /// The connections' batches that those requests were in.
    pub batches: Gauge,
    pub reads: Gauge,
    pub writes: Gauge,
    pub turns: RateCounter,
    pub turns_with_input: Gauge,
    /// Time outside the poll.
    pub busy_ns: RateCounter,
    pub wakeups: Gauge,
    /// The turns that took long, and their time.
    pub stalls: Gauge,
    pub stalled_us: Gauge,
    pub evicted_clients: Gauge,
    pub offloaded_commands: Gauge,
    pub input_limit_disconnections: Gauge,
    pub output_limit_disconnections: Gauge,
}

/// What a core has yet to add to its [`Traffic`], which it does once in a turn.
#[derive(Default)]
pub struct TurnCounts {
    pub batches: usize,
    pub reads: usize,
    pub writes: usize,
}

impl TurnCounts {
    #[inline]
    pub fn move_to(&mut self, traffic: &Traffic) {
        let TurnCounts { batches, reads, writes } = std::mem::take(self);
        let add = |gauge: &Gauge, count| _ = (count > 0).then(|| gauge.add(count));
        add(&traffic.batches, batches);
        add(&traffic.reads, reads);
        add(&traffic.writes, writes);
        add(&traffic.turns_with_input, usize::from(reads > 0));
    }
}

impl Traffic {
    pub fn reset(&self) {
        let gauges = [
            &self.connections_received,
            &self.connections_rejected,
            &self.batches,
            &self.reads,
            &self.writes,
            &self.turns_with_input,
            &self.wakeups,
            &self.stalls,
            &self.stalled_us,
            &self.evicted_clients,
            &self.offloaded_commands,
            &self.input_limit_disconnections,
            &self.output_limit_disconnections,
        ];
        gauges.iter().for_each(|gauge| gauge.set(0));
        let rate_counters =
            [&self.received_bytes, &self.sent_bytes, &self.requests, &self.turns, &self.busy_ns];
        rate_counters.into_iter().for_each(RateCounter::reset);
    }
}
