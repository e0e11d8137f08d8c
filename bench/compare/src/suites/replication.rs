//! A master with one replica of its own kind.
//!
//! On shared CPUs: `SET`s at depth 16 for each CPU second of the master, also with 1 KB values and
//! the AOF; the CPU time of both servers for a `SET` and `WAIT 1`; one connection's pipeline of
//! `SELECT` and `SET`; and a full sync of 5 million keys while one client writes, with the master's
//! peak memory in it.

use std::io::Write;

use rondo_harness::{Frame, encode};

use super::*;
use crate::server::wait_for;

/// There is no output limit, so that a slow sync is measured and not begun again.
const DIRECTIVES: &[&str] =
    &["--repl-diskless-sync-delay", "0", "--client-output-buffer-limit", "replica 0 0 0"];
const SETUP: Setup = Setup { shares_cpus: true, directives: DIRECTIVES, ..Setup::PINNED };
const SYNCED_KEYS: u64 = 5_000_000;

pub fn run(bench: &Benchmark) -> Result<()> {
    let row = |name, repeats, target, sample: &dyn Fn(&Server) -> Result<Sample>| {
        bench.table.print(
            name,
            &bench.measure_fresh(&Product::ALL, SETUP, repeats, sample)?,
            target,
        )
    };
    row("SET, depth 16", bench.repeats, AtLeast(2.0, Redis), &|master| {
        let _replica = synced_replica(master)?;
        master.run(&writes(master)).map(Sample::efficiency)
    })?;
    let logged =
        [DIRECTIVES, &["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"]].concat();
    let large = bench.measure_fresh(
        &Product::ALL,
        Setup { directives: &logged, ..SETUP },
        bench.repeats,
        |master| {
            let load = Options { keys: bench.size(100_000), value_size: 1024, ..writes(master) };
            let _replica = synced_replica_with(master, load.clone(), SETUP)?;
            master.run(&load).map(Sample::efficiency)
        },
    )?;
    bench.table.print("SET of 1 KB, with the AOF", &large, AtLeast(1.8, FasterPeer))?;
    for (shards, factor) in [(1, 1.0), (4, 2.0)] {
        let setup = Setup { shards, ..SETUP };
        let row = bench.measure_fresh(&RONDO_AND_REDIS, setup, bench.repeats, |master| {
            cpu_of_wait(master, setup)
        })?;
        bench.table.print(
            &format!("SET and WAIT 1, shards {shards}"),
            &row,
            AtMost(factor, Redis),
        )?;
    }
    row("SELECT and SET, depth 16", 1, AtLeast(1.0, FasterPeer), &|master| {
        let _replica = synced_replica(master)?;
        let commands = vec!["SELECT 0 => OK".into(), "SET __key__ __value__ => OK".into()];
        master.run(&Options { commands, connections: 1, ..writes(master) }).map(Sample::efficiency)
    })?;
    let keeps_up = AtMost(1.0, Absolute);
    row("replica's CPU over master's", bench.repeats, keeps_up, &|master| {
        let replica = synced_replica(master)?;
        let replica_before = replica.cpu_time()?;
        let work = master.measure(|| {
            let report = load::run(&writes(master))?;
            master.client()?.count("WAIT 1 0")?;
            Ok(report)
        })?;
        let replica_time = replica.cpu_time()? - replica_before;
        Ok(Sample::new(replica_time.div_duration_f64(work.cpu_time), "times"))
    })?;
    row("full sync", 1, AtMost(1.0, Redis), &|master| {
        Ok(Sample::new(sync_under_writes(master)?.0.as_secs_f64(), "s"))
    })?;
    // Only Rondo is measured, because a peer's growth is in its forked child, which this misses.
    let growth = bench.measure_fresh(&[Product::Rondo], SETUP, 1, |master| {
        Ok(Sample::new(sync_under_writes(master)?.1, "times"))
    })?;
    bench.table.print("peak memory in a full sync", &growth, AtMost(1.15, Absolute))
}

fn writes(master: &Server) -> Options {
    master.load_of("SET __key__ __value__ => OK")
}

fn synced_replica<'a>(master: &Server<'a>) -> Result<Server<'a>> {
    synced_replica_with(master, writes(master), SETUP)
}

fn synced_replica_with<'a>(master: &Server<'a>, fill: Options, setup: Setup) -> Result<Server<'a>> {
    master.fill(fill)?;
    let replica = master.start_replica(setup)?;
    wait_for([&replica], "INFO replication", "master_link_status:up")?;
    Ok(replica)
}

/// The CPU time of master and replica together, for each write that one client waits for.
fn cpu_of_wait(master: &Server, setup: Setup) -> Result<Sample> {
    let replica = synced_replica_with(master, Options { keys: 1000, ..writes(master) }, setup)?;
    let (mut client, count) = (master.client()?, master.bench.size(3000));
    client.count("WAIT 1 0")?;
    let cpu_time = || anyhow::Ok(master.cpu_time()? + replica.cpu_time()?);
    let before = cpu_time()?;
    for number in 0..count {
        let requests =
            [encode(&["SET", &format!("lock:{number}"), "1"]), encode(&["WAIT", "1", "0"])];
        client.reader.get_mut().write_all(&requests.concat())?;
        let replies = [Frame::read(&mut client.reader)?, Frame::read(&mut client.reader)?];
        ensure!(replies[1] == Frame::Integer(1), "WAIT got {}", replies[1]);
    }
    Ok(Sample::new((cpu_time()? - before).as_secs_f64() * 1e6 / count as f64, "µs"))
}

/// Gives the time of a full sync, and the master's peak memory over what it held before.
fn sync_under_writes(master: &Server) -> Result<(Duration, f64)> {
    let keys = master.bench.size(SYNCED_KEYS);
    master.fill(Options { keys, ..writes(master) })?;
    let load = Options { keys, connections: 1, depth: 1, seconds: 0.02, ..writes(master) };
    let (start_bytes, mut peak_bytes) = (master.settled_resident_bytes()?, 0.0);
    let replica = master.start_replica(SETUP)?;
    let (start, mut client) = (Instant::now(), replica.client()?);
    loop {
        master.run(&load)?;
        peak_bytes = master.resident_bytes()?.max(peak_bytes);
        if client.text("INFO replication")?.contains("master_link_status:up") {
            return Ok((start.elapsed(), peak_bytes / start_bytes));
        }
        ensure!(start.elapsed() < 4 * PATIENCE, "the replica has not finished its sync");
    }
}
