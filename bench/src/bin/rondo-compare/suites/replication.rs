//! A master with one replica of its own kind.

use std::thread;
use std::time::{Duration, Instant};

use rondo_bench::Options;
use rondo_testkit::PATIENCE;

use super::Suite;
use crate::error::{Error, Result};
use crate::lab::{Lab, measure_fresh};
use crate::row::{Baseline, Sample, Target};
use crate::server::{Product, Server, Setup};

pub const SUITE: Suite =
    Suite { name: "replication", about: "SET with one replica, and a full sync under writes", run };

/// No output limit, so that a slow sync is measured and not begun again.
const DIRECTIVES: &[&str] =
    &["--repl-diskless-sync-delay", "0", "--client-output-buffer-limit", "replica 0 0 0"];
const SETUP: Setup = Setup { shares_cpus: true, directives: DIRECTIVES, ..Setup::PINNED };
const SYNCED_KEYS: u64 = 5_000_000;

fn run(lab: &Lab) -> Result<()> {
    let row = |name, repeats, target, sample: &dyn Fn(&Server) -> Result<Sample>| {
        lab.table.print(name, &measure_fresh(lab, &Product::ALL, SETUP, repeats, sample)?, target)
    };
    row("SET, depth 16", lab.repeats, Target::AtLeast(2.0, Baseline::Redis), &|master| {
        let _replica = synced_replica(master)?;
        Ok(master.bench(&writes(master))?.efficiency())
    })?;
    let keeps_up = Target::AtMost(1.0, Baseline::Absolute);
    row("replica's CPU over master's", lab.repeats, keeps_up, &|master| {
        let replica = synced_replica(master)?;
        let work = || {
            master.cpu_time_of(|| {
                master.bench(&writes(master))?;
                master.client()?.count("WAIT 1 0")
            })
        };
        let ((_, master_time), replica_time) = replica.cpu_time_of(work)?;
        Ok(Sample::new(replica_time.div_duration_f64(master_time), "times"))
    })?;
    row("full sync", 1, Target::AtMost(1.0, Baseline::Redis), &|master| {
        Ok(Sample::new(sync_under_writes(master)?.0.as_secs_f64(), "s"))
    })?;
    // A peer's copied pages are in its child, where this would not see them.
    let growth = measure_fresh(lab, &[Product::Rondo], SETUP, 1, |master| {
        Ok(Sample::new(sync_under_writes(master)?.1, "times"))
    })?;
    lab.table.print("peak memory in a full sync", &growth, Target::AtMost(1.15, Baseline::Absolute))
}

fn writes(master: &Server) -> Options {
    master.load_of("SET __key__ __value__ => OK")
}

fn start_replica<'a>(master: &Server<'a>) -> Result<Server<'a>> {
    let replica = Server::start(master.lab, master.product, SETUP)?;
    replica.client()?.call(&format!("REPLICAOF 127.0.0.1 {}", master.port))?;
    Ok(replica)
}

fn synced_replica<'a>(master: &Server<'a>) -> Result<Server<'a>> {
    master.fill(writes(master))?;
    let replica = start_replica(master)?;
    until_synced(&replica, || {
        thread::sleep(Duration::from_millis(5));
        Ok(())
    })?;
    Ok(replica)
}

/// How long it takes, and the master's peak memory over what it held before.
fn sync_under_writes(master: &Server) -> Result<(Duration, f64)> {
    let keys = master.lab.size(SYNCED_KEYS);
    master.fill(Options { keys, ..writes(master) })?;
    let load = Options { keys, connections: 1, depth: 1, seconds: 0.02, ..writes(master) };
    let (start_bytes, mut peak_bytes) = (master.settled_resident_bytes()?, 0.0);
    let duration = until_synced(&start_replica(master)?, || {
        master.bench(&load)?;
        peak_bytes = master.resident_bytes()?.max(peak_bytes);
        Ok(())
    })?;
    Ok((duration, peak_bytes / start_bytes))
}

fn until_synced(replica: &Server, mut meanwhile: impl FnMut() -> Result<()>) -> Result<Duration> {
    let (start, mut client) = (Instant::now(), replica.client()?);
    while start.elapsed() < 4 * PATIENCE {
        meanwhile()?;
        if client.text("INFO replication")?.contains("master_link_status:up") {
            return Ok(start.elapsed());
        }
    }
    Err(Error::Unexpected("the replica has not finished its sync".into()))
}
