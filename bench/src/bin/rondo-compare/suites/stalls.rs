//! The tail of latency at a steady load, while the server has something big to do.

use rondo_bench::Options;

use super::Suite;
use crate::collections::{GROUP, SET};
use crate::disturbances::{start_aof, tail_latency_around, tail_latency_in_expiry};
use crate::error::{Error, Result};
use crate::lab::{Lab, measure};
use crate::row::{Baseline, Sample, Target};
use crate::server::{Product, Server, Setup};

pub const SUITE: Suite = Suite {
    name: "stalls",
    about: "p99.9 at half of Redis's top rate, while saving, rewriting, expiring and deleting",
    run,
};

fn run(lab: &Lab) -> Result<()> {
    let start = |product| Server::start(lab, product, Setup::PINNED);
    let servers = [start(Product::Rondo)?, start(Product::Redis)?];
    servers.iter().try_for_each(Server::fill_standard)?;
    let top = measure(&servers, lab.repeats, |server| {
        Ok(server.bench(&Options { depth: 1, ..server.standard_load() })?.throughput())
    })?;
    lab.table.print("top rate, depth 1", &top, Target::None)?;
    let redis = top.summary(Product::Redis).ok_or_else(|| Error::Unexpected("no rate".into()))?;
    let rate = 1e3 * redis.median / 2.0;
    let around = |server: &Server, command| {
        tail_latency_around(server, command, rate, server.standard_load())
    };
    let compare = |name, sample: &dyn Fn(&Server) -> Result<Sample>| {
        lab.compare(name, &servers, Target::AtMost(0.1, Baseline::Redis), sample)
    };

    // No stall can measure less than this.
    lab.compare("p99.9, undisturbed", &servers, Target::None, |server| around(server, "PING"))?;
    compare("p99.9 in BGSAVE", &|server| around(server, "BGSAVE"))?;
    compare("p99.9 in DEL of a big set", &|server| {
        SET.build(server, "big", lab.size(1_000_000 / GROUP))?;
        around(server, "DEL big")
    })?;
    compare("p99.9 in mass expiry", &|server| {
        let sample = tail_latency_in_expiry(server, rate, server.standard_load())?;
        // Redis takes its time, and what is left must not disturb the next sample.
        server.fill(server.load_of("EXISTS old:__index__ => 0"))?;
        Ok(sample)
    })?;
    servers.iter().try_for_each(start_aof)?;
    compare("p99.9 in rewrite", &|server| around(server, "BGREWRITEAOF"))
}
