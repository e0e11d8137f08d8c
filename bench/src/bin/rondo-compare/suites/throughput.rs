//! GET and SET on one core, at three pipeline depths.

use rondo_bench::Options;

use super::Suite;
use crate::error::Result;
use crate::lab::Lab;
use crate::row::{Baseline, Target};
use crate::server::Setup;

pub const SUITE: Suite = Suite {
    name: "throughput",
    about: "GET and SET, the server on one CPU and the load on the other",
    run,
};

/// Depth, target, and the requests of a `redis-benchmark` run.
const DEPTHS: [(u64, f64, u64); 3] = [(1, 1.6, 25_000), (16, 3.5, 150_000), (64, 7.0, 200_000)];

fn run(lab: &Lab) -> Result<()> {
    let servers = lab.start_all(Setup::PINNED, |server| server.fill_standard())?;
    for (depth, factor, _) in DEPTHS {
        let target = Target::AtLeast(factor, Baseline::FasterPeer);
        lab.compare(&format!("90% GET, depth {depth}"), &servers, target, |server| {
            Ok(server.bench(&Options { depth, ..server.standard_load() })?.throughput())
        })?;
    }
    // These come last, because the values that they set would fail rondo-bench's checks.
    for test in ["GET", "SET"] {
        for (depth, _, requests) in DEPTHS {
            let name = format!("redis-benchmark {test}, depth {depth}");
            lab.compare(&name, &servers, Target::None, |server| {
                let arguments = format!("-t {test} -r {}", server.standard_load().keys);
                Ok(server.redis_benchmark(depth, requests, &arguments)?.throughput())
            })?;
        }
    }
    Ok(())
}
