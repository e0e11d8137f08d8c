//! The tests of `redis-benchmark`, `MGET` and scripts, by the CPU time that they cost the server.
//!
//! Pinned, with 64 connections at depth 16. The `LRANGE` tests read a list of 15-byte elements, and
//! `MGET` reads ten keys. `MGET` and the loads of `scripts` also run on two shards with shared
//! CPUs.

use super::*;
use crate::collections::{GROUP, LIST};

const KEYS: u64 = 100_000;
const REQUESTS: u64 = 160_000;

/// Each has a name, a count of requests and arguments. Pops follow the pushes that fill their key.
/// Members come from so wide a range that nearly all are new.
const TESTS: [(&str, u64, &str); 20] = [
    ("PING_INLINE", REQUESTS, "-t ping_inline"),
    ("PING_MBULK", REQUESTS, "-t ping_mbulk"),
    ("SET", REQUESTS, "-t set -r 100000"),
    ("GET", REQUESTS, "-t get -r 100000"),
    ("INCR", REQUESTS, "-t incr -r 100000"),
    ("LPUSH", REQUESTS, "-t lpush"),
    ("RPUSH", REQUESTS, "-t rpush"),
    ("LPOP", REQUESTS, "-t lpop"),
    ("RPOP", REQUESTS, "-t rpop"),
    ("SADD", REQUESTS, "-t sadd -r 1000000000"),
    ("HSET", REQUESTS, "-t hset -r 100000"),
    ("SPOP", REQUESTS, "-t spop"),
    ("ZADD", REQUESTS / 2, "-t zadd -r 1000000000"),
    ("ZPOPMIN", REQUESTS / 2, "-t zpopmin"),
    // `-t lrange_100` would also run an LPUSH test, whose CPU time cannot be told apart.
    ("LRANGE_100", 15_000, "LRANGE range 0 99"),
    ("LRANGE_300", 5_000, "LRANGE range 0 299"),
    ("LRANGE_500", 3_000, "LRANGE range 0 499"),
    ("LRANGE_600", 3_000, "LRANGE range 0 599"),
    ("MSET", REQUESTS / 4, "-t mset -r 100000"),
    ("XADD", REQUESTS, "-t xadd"),
];

pub fn run(bench: &Benchmark) -> Result<()> {
    let compare =
        |name: &str, servers: &[Server], target, work: &dyn Fn(&Server) -> Result<Work>| {
            bench.compare(name, servers, target, |server| work(server).map(Sample::efficiency))
        };
    let level = AtLeast(1.0, Valkey);
    let fill = |server: &Server| {
        server.fill(Options { keys: bench.size(KEYS), ..server.standard_load() }).map(drop)
    };
    let servers = bench.start_all(Setup::PINNED, |server| {
        fill(server)?;
        LIST.build(server, "range", 1000 / GROUP)
    })?;
    for (name, requests, arguments) in TESTS {
        compare(name, &servers, level, &|server| server.redis_benchmark(16, requests, arguments))?;
    }
    compare("MGET", &servers, level, &mget)?;
    drop(servers);
    let servers = bench.start_all(Setup::TWO_SHARDS, fill)?;
    compare("MGET, two shards", &servers, AtLeast(2.0, FasterPeer), &mget)?;
    compare("declared script, two shards", &servers, level, &scripts::lock)?;
    compare("undeclared script, two shards", &servers, level, &scripts::undeclared)
}

/// Reads ten keys, as many as in the `MSET` test.
pub fn mget_template() -> String {
    format!("MGET{}", " key:__random__".repeat(10))
}

fn mget(server: &Server) -> Result<Work> {
    let load = server.load_of(&mget_template());
    server.run(&Options { keys: server.bench.size(KEYS), ..load })
}
