//! The tail of latency at a steady load, while the server has something big to do.
//!
//! `stalls` takes the p99.9 of the standard load at depth 1 on a pinned server, for 2 seconds at
//! half of Redis's top rate. `growth` takes the longest round trip while 2 connections at depth 64
//! set 20 million keys, in one run for every five repeats.

use super::*;
use crate::collections::{GROUP, SET};
use crate::latency::{start_aof, tail_latency_around, tail_latency_in_expiry};

pub fn run(bench: &Benchmark) -> Result<()> {
    let start = |product| Server::start(bench, product, Setup::PINNED);
    let servers = [start(Product::Rondo)?, start(Product::Redis)?];
    servers.iter().try_for_each(Server::fill_standard)?;
    let top = measure(&servers, bench.repeats, |server| {
        server.run(&Options { depth: 1, ..server.standard_load() }).map(Sample::throughput)
    })?;
    bench.table.print("top rate, depth 1", &top, None)?;
    let rate = 1e3 * top.median(Product::Redis).context("Redis has no rate")? / 2.0;
    let around = |server: &Server, command| {
        tail_latency_around(server, command, rate, server.standard_load())
    };
    let compare = |name, sample: &dyn Fn(&Server) -> Result<Sample>| {
        bench.compare(name, &servers, AtMost(0.1, Redis), sample)
    };

    // This row is the floor for the rows that follow.
    bench.compare("p99.9, undisturbed", &servers, None, |server| around(server, "PING"))?;
    let over_undisturbed = |name, job| {
        bench.compare(name, &servers[..1], AtMost(2.0, Absolute), |server| {
            let usual = around(server, "PING")?;
            Ok(Sample::new(around(server, job)?.value / usual.value, "times"))
        })
    };
    compare("p99.9 in BGSAVE", &|server| around(server, "BGSAVE"))?;
    over_undisturbed("BGSAVE over undisturbed", "BGSAVE")?;
    compare("p99.9 in DEL of a big set", &|server| {
        SET.build(server, "big", bench.size(1_000_000 / GROUP))?;
        around(server, "DEL big")
    })?;
    compare("p99.9 in mass expiry", &|server| {
        let sample = tail_latency_in_expiry(server, rate, server.standard_load())?;
        // Reading the keys removes those that Redis has left, which would disturb the next sample.
        server.fill(server.load_of("EXISTS old:__index__ => 0"))?;
        Ok(sample)
    })?;
    servers.iter().try_for_each(start_aof)?;
    compare("p99.9 in rewrite", &|server| around(server, "BGREWRITEAOF"))?;
    over_undisturbed("rewrite over undisturbed", "BGREWRITEAOF")
}

/// Checks that a growing table never holds a client up.
pub fn growth(bench: &Benchmark) -> Result<()> {
    let keys = bench.size(20_000_000);
    // A run takes many seconds, so there are few, and none on Redis, which the target leaves out.
    let (products, repeats) = ([Product::Rondo, Product::Valkey], bench.repeats.div_ceil(5));
    let row = bench.measure_fresh(&products, Setup::PINNED, repeats, |server| {
        let report = server.fill(Options { keys, ..server.standard_load() })?;
        Ok(Sample::latency(&report, 100.0))
    })?;
    bench.table.print(&format!("0 to {keys} keys"), &row, AtMost(1.0, Valkey))
}
