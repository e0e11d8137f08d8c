//! What snapshots, the append-only file and loading cost.

use std::time::Instant;

use rondo_bench::Options;
use tempfile::TempDir;

use super::Suite;
use crate::collections::{GROUP, SET};
use crate::disturbances::{has_job, start_aof, tail_latency_around};
use crate::error::{Result, expect_count};
use crate::lab::{Lab, measure, measure_fresh};
use crate::load;
use crate::row::{Baseline, Row, Sample, Target};
use crate::server::{Product, Server, Setup};

pub const SUITE: Suite = Suite {
    name: "persistence",
    about: "memory and latency during snapshots, SET with the AOF on, and loading",
    run,
};

/// The targets are set against Redis, and each product takes a while.
const PRODUCTS: [Product; 2] = [Product::Rondo, Product::Redis];
const LOGGED: [&str; 4] = ["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"];
const FIXED_RATE: f64 = 20_000.0;

fn run(lab: &Lab) -> Result<()> {
    overwrites(lab)?;
    latency(lab)?;
    appends(lab)?;
    loading(lab)
}

fn sets(server: &Server, keys: u64) -> Options {
    Options { keys, set_percent: 100, ..server.standard_load() }
}

/// The peak memory during a `BGSAVE` under full-speed overwrites, and their rate.
fn overwrites(lab: &Lab) -> Result<()> {
    let (keys, mut memory, mut rate) = (lab.size(4_000_000), Row::default(), Row::default());
    for product in PRODUCTS {
        let server = Server::start(lab, product, Setup::PINNED)?;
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
            // The run in which it ends had part of its time to itself.
            rates.extend((!is_over || rates.is_empty()).then(|| report.operations_per_second()));
            if is_over {
                break;
            }
        }
        let mean_rate = rates.iter().sum::<f64>() / rates.len() as f64;
        memory.add(product, Sample::new(peak_bytes / usual_bytes, "times"));
        rate.add(product, Sample::new(mean_rate / usual_rate, "times"));
    }
    lab.table.print("BGSAVE: peak memory", &memory, Target::AtMost(1.1, Baseline::Absolute))?;
    lab.table.print("BGSAVE: write rate", &rate, Target::AtLeast(0.5, Baseline::Absolute))
}

fn latency(lab: &Lab) -> Result<()> {
    let keys = lab.size(2_000_000);
    let start = |product| Server::start(lab, product, Setup::PINNED);
    let servers = PRODUCTS.into_iter().map(start).collect::<Result<Vec<_>>>()?;
    let compare = |name: &str, job: &str, templates: &[&str]| {
        let row = measure(&servers, 1, |server| {
            let commands = templates.iter().map(|&template| template.into()).collect();
            tail_latency_around(server, job, FIXED_RATE, Options { commands, ..sets(server, keys) })
        })?;
        lab.table.print(name, &row, Target::AtMost(0.25, Baseline::Redis))
    };
    servers.iter().try_for_each(|server| server.fill(sets(server, keys)).map(drop))?;
    compare("p99.9 in BGSAVE", "BGSAVE", &[])?;
    servers.iter().try_for_each(|server| SET.build(server, "big", lab.size(2_000_000 / GROUP)))?;
    let with_big_key = ["SET __key__ __value__", "SADD big new:__random__"];
    compare("p99.9 in BGSAVE, big key", "BGSAVE", &with_big_key)?;
    servers.iter().try_for_each(start_aof)?;
    compare("p99.9 in rewrite, big key", "BGREWRITEAOF", &with_big_key)
}

fn appends(lab: &Lab) -> Result<()> {
    for (fsync, factor) in [("everysec", 2.0), ("always", 1.0)] {
        let directives = [&LOGGED[..], &["--appendfsync", fsync]].concat();
        let setup = Setup { directives: &directives, ..Setup::PINNED };
        let row = measure_fresh(lab, &PRODUCTS, setup, lab.repeats, |server| {
            Ok(server.bench(&sets(server, lab.size(100_000)))?.throughput())
        })?;
        lab.table.print(
            &format!("SET, {fsync}"),
            &row,
            Target::AtLeast(factor, Baseline::Redis),
        )?;
    }
    Ok(())
}

/// Both load one file. Redis writes it, since it lets Redis size its table ahead.
fn loading(lab: &Lab) -> Result<()> {
    let (keys, dir, mut row) = (lab.size(10_000_000), TempDir::new()?, Row::default());
    let directives = ["--dir", &dir.path().to_string_lossy()];
    let setup = Setup { directives: &directives, ..Setup::TWO_SHARDS };
    let writer = Server::start(lab, Product::Redis, setup)?;
    writer.fill(sets(&writer, keys))?;
    writer.client()?.call("SAVE")?;
    drop(writer);
    for product in PRODUCTS {
        let start = Instant::now();
        let server = Server::start(lab, product, setup)?;
        row.add(product, Sample::new(start.elapsed().as_secs_f64(), "s"));
        expect_count("keys", server.client()?.count("DBSIZE")?, keys)?;
    }
    lab.table.print(&format!("load {keys} keys"), &row, Target::AtMost(0.5, Baseline::Redis))
}
