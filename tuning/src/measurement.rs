//! One timed load, and what the server and the load generator did in it.

use std::time::{Duration, Instant};

use anyhow::Result;
use nix::time::ClockId;
use rondo_bench::Options;
use serde::{Deserialize, Serialize};

use crate::host::Host;
use crate::info::Info;
use crate::server::{Server, run_load};
use crate::warmup::{Warmup, Window};

pub const PERCENTILES: [f64; 9] = [50.0, 75.0, 90.0, 95.0, 99.0, 99.5, 99.9, 99.95, 99.99];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measurement {
    pub version: String,
    pub operations_per_second: f64,
    /// The server's CPU time for each operation.
    pub cpu_us_each: Option<f64>,
    /// The latency at each of [`PERCENTILES`].
    pub latency_us: [f64; PERCENTILES.len()],
    /// The share of looked-up keys that were found.
    pub hit_rate: Option<f64>,
    /// Whether the hit rate was still on the move.
    #[serde(default)]
    pub is_unsettled: bool,
    pub used_memory_bytes: Option<f64>,
    pub evicted_keys: Option<f64>,
    /// The server's CPU time over the run's time, for each thread that serves clients.
    pub server_busy: Option<f64>,
    /// The same for the load generator.
    pub generator_busy: f64,
    /// The share of the host's CPUs that went to neither.
    pub others_busy: f64,
    pub shares_cpus: bool,
    /// This is empty for the peers, which have no shards.
    pub shards: Vec<ShardLoad>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardLoad {
    pub commands_per_second: f64,
    /// The share of the time that it spent on commands, without its socket calls.
    pub busy: f64,
}

impl Measurement {
    /// `io_threads` is what a peer was started with.
    pub fn take(
        server: &Server,
        load: &Options,
        warmup: &Warmup,
        host: &Host,
        io_threads: u64,
    ) -> Result<Self> {
        let mut client = server.client()?;
        let before = Info(client.text("INFO everything")?);
        let host_start = host.busy_seconds();
        let (start, own_start) = (Instant::now(), own_cpu_time()?);
        let work = server.measure(|| run_load(load))?;
        let (seconds, own_time) = (start.elapsed().as_secs_f64(), own_cpu_time()? - own_start);
        let host_seconds = host.busy_seconds() - host_start;
        let after = Info(client.text("INFO everything")?);

        let growth = |field: &str| Some(after.number(field)? - before.number(field)?);
        let shard = |number: usize| {
            let field = format!("shard{number}");
            let growth = |name| Some(after.part(&field, name)? - before.part(&field, name)?);
            let commands_per_second = growth("commands")? / seconds;
            Some(ShardLoad { commands_per_second, busy: growth("busy_usec")? / 1e6 / seconds })
        };
        let shards: Vec<_> = (0..).map_while(shard).collect();
        let threads = if shards.is_empty() { io_threads as f64 } else { shards.len() as f64 };
        let window = Window::between(&before, &after);
        let cpu_seconds = Some(work.cpu_time.as_secs_f64()).filter(|&time| time > 0.0);
        let others_seconds = host_seconds - own_time.as_secs_f64() - cpu_seconds.unwrap_or(0.0);
        Ok(Self {
            version: after.version(),
            operations_per_second: work.report.operations_per_second(),
            cpu_us_each: cpu_seconds.map(|_| work.cpu_us_each()),
            latency_us: PERCENTILES.map(|percentile| work.report.latency_us(percentile)),
            hit_rate: window.hit_rate(),
            is_unsettled: !warmup.had_settled(&window),
            used_memory_bytes: after.number("used_memory"),
            evicted_keys: growth("evicted_keys"),
            server_busy: cpu_seconds.map(|cpu_seconds| cpu_seconds / seconds / threads),
            generator_busy: own_time.as_secs_f64() / seconds / load.threads as f64,
            others_busy: others_seconds.max(0.0) / seconds / host.cpus.len() as f64,
            shares_cpus: false,
            shards,
        })
    }

    /// `percentile` is one of [`PERCENTILES`].
    pub fn latency_us_at(&self, percentile: f64) -> f64 {
        self.latency_us[PERCENTILES.partition_point(|&known| known < percentile)]
    }
}

fn own_cpu_time() -> Result<Duration> {
    Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
}
