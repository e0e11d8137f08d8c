//! What a lone client pays for keys that lie on another core.

use rondo_bench::Options;

use super::Suite;
use crate::error::Result;
use crate::lab::Lab;
use crate::row::{Baseline, Target};
use crate::server::Setup;

pub const SUITE: Suite =
    Suite { name: "one-connection", about: "one connection with no pipeline, two shards", run };

fn run(lab: &Lab) -> Result<()> {
    let servers = lab.start_all(Setup::TWO_SHARDS, |server| server.fill_standard())?;
    lab.compare("90% GET", &servers, Target::AtLeast(1.0, Baseline::Valkey), |server| {
        let load = Options { connections: 1, depth: 1, ..server.standard_load() };
        Ok(server.bench(&load)?.throughput())
    })
}
