//! Whether the work for a command grows with the number of shards.

use std::fs;
use std::process::{Command, Stdio};

use rondo_bench::Options;

use super::Suite;
use crate::error::{Error, Result};
use crate::lab::Lab;
use crate::load;
use crate::row::{Baseline, Row, Sample, Target};
use crate::server::{Product, Server, Setup, spawn};

pub const SUITE: Suite = Suite {
    name: "instructions",
    about: "instructions for each command by callgrind, on epoll; no measure of contention",
    run,
};

const SHARDS: [usize; 4] = [2, 8, 32, 64];
const KEYS: u64 = 50_000;
const OPERATIONS: u64 = 200_000;

/// Files go to the server's folder. Valgrind runs one thread at a time, so they must take turns.
const CALLGRIND: [&str; 6] = [
    "valgrind",
    "--tool=callgrind",
    "--instr-atstart=no",
    "--fair-sched=yes",
    "--vgdb-prefix=vgdb",
    "--callgrind-out-file=callgrind",
];

fn run(lab: &Lab) -> Result<()> {
    let mut counts = Vec::new();
    for shards in SHARDS {
        let count = instructions_each(lab, shards)?;
        lab.table.print(&format!("{shards} shards"), &row(count, "instr"), Target::None)?;
        counts.push(count);
    }
    let growth = row(counts[SHARDS.len() - 1] / counts[0], "times");
    lab.table.print("64 shards over 2", &growth, Target::AtMost(1.5, Baseline::Absolute))
}

fn row(value: f64, unit: &'static str) -> Row {
    let mut row = Row::default();
    row.add(Product::Rondo, Sample::new(value, unit));
    row
}

fn instructions_each(lab: &Lab, shards: usize) -> Result<f64> {
    let setup = Setup { shards, directives: &["--io-backend", "epoll"], ..Setup::TWO_SHARDS };
    let server = Server::start_under(lab, &CALLGRIND, Product::Rondo, setup)?;
    let load = Options { keys: lab.size(KEYS), timeout_seconds: 120.0, ..server.standard_load() };
    server.fill(load.clone())?;
    let operations = lab.size(OPERATIONS);
    let count = |dump: u32, operations: u64| {
        tell_callgrind(&server, "zero")?;
        load::run(&Options { operations: Some(operations), ..load.clone() })?;
        tell_callgrind(&server, "dump")?;
        let profile = fs::read_to_string(server.dir().join(format!("callgrind.{dump}")))?;
        let total = profile.lines().find_map(|line| line.strip_prefix("totals: ")?.parse().ok());
        total.ok_or_else(|| Error::Unexpected("callgrind's profile has no total".into()))
    };
    // This grows the server's pools.
    load::run(&Options { operations: Some(operations / 10), ..load.clone() })?;
    tell_callgrind(&server, "instrumentation on")?;
    // Both runs pay for the same connections and calls of vgdb, so they differ by the load alone.
    let short: f64 = count(1, operations / 10)?;
    Ok((count(2, operations / 10 + operations)? - short) / operations as f64)
}

fn tell_callgrind(server: &Server, order: &str) -> Result<()> {
    let mut command = Command::new("vgdb");
    command.args(["--vgdb-prefix=vgdb", &format!("--pid={}", server.id())]).args(order.split(' '));
    command.current_dir(server.dir()).stdout(Stdio::null()).stderr(Stdio::piped());
    let output = spawn(&mut command)?.wait_with_output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::Unexpected(format!("vgdb failed: {}", String::from_utf8_lossy(&output.stderr))))
}
