//! Loads far from the standard one: large values, a single key, and many connections.

use rondo_bench::Options;

use super::Suite;
use crate::error::Result;
use crate::lab::Lab;
use crate::row::{Baseline, Target};
use crate::server::{Server, Setup};

pub const SUITE: Suite = Suite {
    name: "extremes",
    about: "values of 1 KB to 1 MB, one hot key, and 5,000 connections",
    run,
};

const TARGET: Target = Target::AtLeast(1.0, Baseline::Valkey);
/// Name, bytes and depth.
const VALUES: [(&str, u64, u64); 3] =
    [("1 KB", 1 << 10, 16), ("64 KB", 64 << 10, 1), ("1 MB", 1 << 20, 1)];
/// More than a CPU's caches hold.
const DATA_BYTES: u64 = 128 << 20;
const CONNECTIONS: u64 = 5000;

fn run(lab: &Lab) -> Result<()> {
    for (size, value_size, depth) in VALUES {
        let keys = lab.size(DATA_BYTES / value_size);
        let load = |server: &Server| Options { keys, value_size, depth, ..server.standard_load() };
        let servers = lab.start_all(Setup::PINNED, |server| server.fill(load(server)).map(drop))?;
        for (command, set_percent) in [("GET", 0), ("SET", 100)] {
            let name = format!("{command} of {size}, depth {depth}");
            compare(lab, &name, &servers, |server| Options { set_percent, ..load(server) })?;
        }
    }
    for (name, setup) in [("one key", Setup::PINNED), ("one key, two shards", Setup::TWO_SHARDS)] {
        let load = |server: &Server| Options { keys: 1, ..server.standard_load() };
        let servers = lab.start_all(setup, |server| server.fill(load(server)).map(drop))?;
        compare(lab, name, &servers, load)?;
    }
    let servers = lab.start_all(Setup::PINNED, |server| server.fill_standard())?;
    let (connections, seconds) = (lab.size(CONNECTIONS), lab.duration(1.0).as_secs_f64());
    for depth in [1, 16] {
        compare(lab, &format!("{connections} connections, depth {depth}"), &servers, |server| {
            Options { connections, depth, seconds, ..server.standard_load() }
        })?;
    }
    Ok(())
}

fn compare(
    lab: &Lab,
    name: &str,
    servers: &[Server],
    load: impl Fn(&Server) -> Options,
) -> Result<()> {
    lab.compare(name, servers, TARGET, |server| Ok(server.bench(&load(server))?.throughput()))
}
