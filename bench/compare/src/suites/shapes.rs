//! Traffic in the shapes of real caches, on servers that are set up as caches are.
//!
//! Pinned, for each CPU second, with 64 connections at depth 16. Every `SET` has a deadline, the
//! policy is `allkeys-lru` with a limit that is not reached, and one subscriber is idle.

use rondo_bench::{SHAPES, Shape};

use super::*;

/// No shape reaches this limit.
const CACHE: &[&str] = &["--maxmemory", "2gb", "--maxmemory-policy", "allkeys-lru"];

pub fn run(bench: &Benchmark) -> Result<()> {
    let mut rows = Vec::new();
    for shape in SHAPES {
        let setup = Setup { directives: CACHE, ..Setup::PINNED };
        let servers =
            bench.start_all(setup, |server| server.fill(load(server, shape, true)).map(drop))?;
        let row = measure(&servers, bench.repeats, |server| {
            let load = Options { subscribers: 1, ..load(server, shape, false) };
            server.run(&load).map(Sample::efficiency)
        })?;
        bench.table.print(shape.name, &row, AtLeast(1.7, FasterPeer))?;
        rows.push(row);
    }
    bench.table.print("geometric mean", &Row::mean_lead(&rows), AtLeast(2.2, Absolute))
}

fn load(server: &Server, shape: Shape, fill: bool) -> Options {
    let load = shape.applied_to(Options { fill, ..server.standard_load() });
    Options { keys: server.bench.size(load.keys), ..load }
}
