//! Whether the work for a command grows with the number of shards.
//!
//! Callgrind counts the instructions for each command of the standard load on 50,000 keys, at 2, 8,
//! 32 and 64 shards on epoll. It runs one thread at a time and counts no cache misses or kernel
//! code, so it cannot show contention.

use std::fs;
use std::process::{Command, Stdio};

use super::*;

const SHARDS: [usize; 4] = [2, 8, 32, 64];
const KEYS: u64 = 50_000;
const OPERATIONS: u64 = 200_000;

/// Valgrind runs one thread at a time, so without `--fair-sched` one shard could starve the others.
const CALLGRIND: [&str; 6] = [
    "valgrind",
    "--tool=callgrind",
    "--instr-atstart=no",
    "--fair-sched=yes",
    "--vgdb-prefix=vgdb",
    "--callgrind-out-file=callgrind",
];

pub fn run(bench: &Benchmark) -> Result<()> {
    let mut counts = Vec::new();
    for shards in SHARDS {
        let count = instructions_each(bench, shards)?;
        bench.table.print(&format!("{shards} shards"), &Row::of_rondo(count, "instr"), None)?;
        counts.push(count);
    }
    let growth = Row::of_rondo(counts[SHARDS.len() - 1] / counts[0], "times");
    bench.table.print("64 shards over 2", &growth, AtMost(1.5, Absolute))
}

fn instructions_each(bench: &Benchmark, shards: usize) -> Result<f64> {
    let setup = Setup { shards, directives: &["--io-backend", "epoll"], ..Setup::TWO_SHARDS };
    let server = Server::start_under(bench, &CALLGRIND, Product::Rondo, setup)?;
    let load = Options { keys: bench.size(KEYS), timeout_seconds: 120.0, ..server.standard_load() };
    server.fill(load.clone())?;
    let operations = bench.size(OPERATIONS);
    let count = |dump: u32, operations: u64| {
        tell_callgrind(&server, "zero")?;
        load::run(&Options { operations: Some(operations), ..load.clone() })?;
        tell_callgrind(&server, "dump")?;
        let profile = fs::read_to_string(server.process()?.dir.join(format!("callgrind.{dump}")))?;
        let total = profile.lines().find_map(|line| line.strip_prefix("totals: ")?.parse().ok());
        total.context("callgrind's profile has no total")
    };
    // A first run lets the server's buffer pools grow, so that their growth is not counted.
    load::run(&Options { operations: Some(operations / 10), ..load.clone() })?;
    tell_callgrind(&server, "instrumentation on")?;
    // Both runs pay for the same connections and calls of vgdb, so they differ by the load alone.
    let short: f64 = count(1, operations / 10)?;
    Ok((count(2, operations / 10 + operations)? - short) / operations as f64)
}

fn tell_callgrind(server: &Server, order: &str) -> Result<()> {
    let (mut command, process) = (Command::new("vgdb"), server.process()?);
    command.args(["--vgdb-prefix=vgdb", &format!("--pid={}", process.id)]).args(order.split(' '));
    load::output_of(command.current_dir(&process.dir).stdout(Stdio::null())).map(drop)
}
