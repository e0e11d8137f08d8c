//! The tests of `redis-benchmark`, by the CPU time that they cost the server.

use super::Suite;
use crate::collections::{GROUP, LIST};
use crate::error::Result;
use crate::lab::{Lab, measure};
use crate::row::{Baseline, Row, Target};
use crate::server::Setup;

pub const SUITE: Suite =
    Suite { name: "commands", about: "each test of redis-benchmark at depth 16, one shard", run };

const REQUESTS: u64 = 160_000;

/// Name, requests and arguments, in an order in which each pop finds what the pushes left.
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

fn run(lab: &Lab) -> Result<()> {
    let servers =
        lab.start_all(Setup::PINNED, |server| LIST.build(server, "range", 1000 / GROUP))?;
    let mut rows = Vec::new();
    for (name, requests, arguments) in TESTS {
        let row = measure(&servers, lab.repeats, |server| {
            Ok(server.redis_benchmark(16, requests, arguments)?.efficiency())
        })?;
        lab.table.print(name, &row, Target::AtLeast(1.0, Baseline::Valkey))?;
        rows.push(row);
    }
    let target = Target::AtLeast(1.5, Baseline::Valkey);
    lab.table.print("geometric mean", &Row::geometric_mean(&rows), target)
}
