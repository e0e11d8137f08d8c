//! What snapshots, the append-only file and loading cost.
//!
//! Pinned, against Redis alone, and in one run except for `SET`.
//!
//! - The peak memory of the server and its children, and the rate of `SET`, during a `BGSAVE` of 4
//!   million keys, over those before it.
//! - The p99.9 of 20,000 writes a second on 2 million keys: in a `BGSAVE`, then with half of them
//!   adding to a set of 2 million members, then in a rewrite.
//! - `SET` at depth 16 under `everysec` and `always`.
//! - The start of two shards from 10 million keys, on shared CPUs.

use tempfile::TempDir;

use super::*;
use crate::collections::{GROUP, SET};
use crate::latency::{has_job, start_aof, tail_latency_around};

const LOGGED: [&str; 4] = ["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"];
const FIXED_RATE: f64 = 20_000.0;

pub fn run(bench: &Benchmark) -> Result<()> {
    overwrites(bench)?;
    latency(bench)?;
    appends(bench)?;
    loading(bench)
}

fn sets(server: &Server, keys: u64) -> Options {
    Options { keys, set_percent: 100, ..server.standard_load() }
}

/// The peak memory during a `BGSAVE` under full-speed overwrites, and their rate.
fn overwrites(bench: &Benchmark) -> Result<()> {
    let (keys, mut memory, mut rate) = (bench.size(4_000_000), Row::default(), Row::default());
    for product in RONDO_AND_REDIS {
        let server = Server::start(bench, product, Setup::PINNED)?;
        let (load, mut client) = (sets(&server, keys), server.client()?);
        server.fill(load.clone())?;
        let usual_rate = load::run(&load)?.operations_per_second();
        let usual_bytes = server.footprint_bytes()?;
        client.call("BGSAVE")?;
        let (mut peak_bytes, mut rates) = (usual_bytes, Vec::new());
        loop {
            let report = load::run(&Options { seed: rates.len() as u64 + 2, ..load.clone() })?;
            peak_bytes = peak_bytes.max(server.footprint_bytes()?);
            let is_over = !has_job(&mut client)?;
            // The last run is left out, because the snapshot ended during it.
            rates.extend((!is_over || rates.is_empty()).then(|| report.operations_per_second()));
            if is_over {
                break;
            }
        }
        let mean_rate = rates.iter().sum::<f64>() / rates.len() as f64;
        memory.add(product, Sample::new(peak_bytes / usual_bytes, "times"));
        rate.add(product, Sample::new(mean_rate / usual_rate, "times"));
    }
    bench.table.print("BGSAVE: peak memory", &memory, AtMost(1.1, Absolute))?;
    bench.table.print("BGSAVE: write rate", &rate, AtLeast(0.6, Absolute))
}

fn latency(bench: &Benchmark) -> Result<()> {
    let keys = bench.size(2_000_000);
    let start = |product| Server::start(bench, product, Setup::PINNED);
    let servers = RONDO_AND_REDIS.into_iter().map(start).collect::<Result<Vec<_>>>()?;
    let compare = |name: &str, job: &str, templates: &[&str]| {
        let row = measure(&servers, 1, |server| {
            let commands = templates.iter().map(|&template| template.into()).collect();
            tail_latency_around(server, job, FIXED_RATE, Options { commands, ..sets(server, keys) })
        })?;
        bench.table.print(name, &row, AtMost(0.25, Redis))
    };
    servers.iter().try_for_each(|server| server.fill(sets(server, keys)).map(drop))?;
    compare("p99.9 in BGSAVE", "BGSAVE", &[])?;
    servers
        .iter()
        .try_for_each(|server| SET.build(server, "big", bench.size(2_000_000 / GROUP)))?;
    let with_big_key = ["SET __key__ __value__", "SADD big new:__random__"];
    compare("p99.9 in BGSAVE, big key", "BGSAVE", &with_big_key)?;
    servers.iter().try_for_each(start_aof)?;
    compare("p99.9 in rewrite, big key", "BGREWRITEAOF", &with_big_key)
}

fn appends(bench: &Benchmark) -> Result<()> {
    for (fsync, factor) in [("everysec", 2.0), ("always", 1.0)] {
        let directives = [&LOGGED[..], &["--appendfsync", fsync]].concat();
        let setup = Setup { directives: &directives, ..Setup::PINNED };
        let row = bench.measure_fresh(&RONDO_AND_REDIS, setup, bench.repeats, |server| {
            server.run(&sets(server, bench.size(100_000))).map(Sample::throughput)
        })?;
        bench.table.print(&format!("SET, {fsync}"), &row, AtLeast(factor, Redis))?;
    }
    Ok(())
}

/// Both load one file. Redis writes it, because its files tell it the table's size ahead.
fn loading(bench: &Benchmark) -> Result<()> {
    let (keys, dir, mut row) = (bench.size(10_000_000), TempDir::new()?, Row::default());
    let directives = ["--dir", &dir.path().to_string_lossy()];
    let setup = Setup { directives: &directives, ..Setup::TWO_SHARDS };
    let writer = Server::start(bench, Product::Redis, setup)?;
    writer.fill(sets(&writer, keys))?;
    writer.client()?.call("SAVE")?;
    drop(writer);
    for product in RONDO_AND_REDIS {
        let start = Instant::now();
        let server = Server::start(bench, product, setup)?;
        row.add(product, Sample::new(start.elapsed().as_secs_f64(), "s"));
        server.expect_keys(keys)?;
    }
    bench.table.print(&format!("load {keys} keys"), &row, AtMost(0.5, Redis))
}
