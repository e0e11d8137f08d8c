//! GET and SET on two cores.

use super::Suite;
use crate::error::Result;
use crate::lab::Lab;
use crate::row::{Baseline, Target};
use crate::server::Setup;

pub const SUITE: Suite = Suite {
    name: "shards",
    about: "two shards against io-threads 2, sharing both CPUs with the load",
    run,
};

fn run(lab: &Lab) -> Result<()> {
    let setup = Setup { io_threads: 2, ..Setup::TWO_SHARDS };
    let servers = lab.start_all(setup, |server| server.fill_standard())?;
    let target = Target::AtLeast(2.0, Baseline::FasterPeer);
    lab.compare("90% GET, depth 16", &servers, target, |server| {
        Ok(server.bench(&server.standard_load())?.throughput())
    })?;
    lab.compare("redis-benchmark GET, depth 16", &servers, Target::None, |server| {
        let arguments = format!("-t GET -r {}", server.standard_load().keys);
        Ok(server.redis_benchmark(16, 150_000, &arguments)?.throughput())
    })
}
