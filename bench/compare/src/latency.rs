//! Latency at a fixed rate while a server has other work: a save, a rewrite, or keys that expire.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use rondo_bench::Options;
use rondo_harness::Client;

use crate::load;
use crate::row::Sample;
use crate::server::Server;

/// The p99.9 of `load` at depth 1. `command` is sent a tenth of the way in, so that all of a fork
/// falls within the run.
pub fn tail_latency_around(
    server: &Server,
    command: &str,
    rate: f64,
    load: Options,
) -> Result<Sample> {
    let mut client = server.client()?;
    let sample = thread::scope(|scope| {
        let length = run_time(server);
        let loader = scope.spawn(move || tail_latency(rate, length, load));
        thread::sleep(length / 10);
        client.call(command)?;
        loader.join().expect("the load does not panic")
    })?;
    await_jobs(&mut client)?;
    Ok(sample)
}

/// Sets a million keys with one deadline, and takes the p99.9 of `load` from just before it.
pub fn tail_latency_in_expiry(server: &Server, rate: f64, load: Options) -> Result<Sample> {
    let bench = server.bench;
    // A first fill, with a distant deadline, shows how long the real one will take.
    let fill = |expiry: &str| {
        server.fill(server.load_of(&format!("SET old:__index__ __value__ {expiry}")))
    };
    let start = Instant::now();
    fill("EX 3600")?;
    let deadline =
        SystemTime::now() + 2 * start.elapsed() + bench.duration(0.5) + Duration::from_millis(200);
    let since_epoch = deadline.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    fill(&format!("PXAT {}", since_epoch.as_millis()))?;
    let left = deadline.duration_since(SystemTime::now() + Duration::from_millis(20));
    thread::sleep(left.context("keys expired during the fill")?);
    tail_latency(rate, run_time(server), load)
}

fn run_time(server: &Server) -> Duration {
    server.bench.duration(2.0)
}

/// The p99.9 of `load` at depth 1.
pub fn tail_latency(rate: f64, length: Duration, load: Options) -> Result<Sample> {
    let seconds = length.as_secs_f64();
    let report = load::run(&Options { rate: Some(rate), depth: 1, seconds, ..load })?;
    Ok(Sample::latency(&report, 99.9))
}

/// Turns the AOF on, with no rewrites but those asked for, and waits for its first file.
pub fn start_aof(server: &Server) -> Result<()> {
    let mut client = server.client()?;
    client.call("CONFIG SET auto-aof-rewrite-percentage 0 appendonly yes")?;
    await_jobs(&mut client)
}

/// Whether a save or a rewrite runs or is scheduled. One that has failed is an error.
pub fn has_job(client: &mut Client) -> Result<bool> {
    let info = client.text("INFO persistence")?;
    ensure!(!info.contains("_status:err"), "a save or a rewrite has failed");
    Ok(info.contains("_in_progress:1") || info.contains("_scheduled:1"))
}

fn await_jobs(client: &mut Client) -> Result<()> {
    while has_job(client)? {
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
