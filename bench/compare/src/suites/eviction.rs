//! The misses of each eviction policy on real traces, and the speed of the adaptive one.
//!
//! The client replays the first 400,000 requests of each trace of `--traces`, 32 at a time, and
//! fills each miss. All servers get the same limit: 1 MB, and room for a 25th, a tenth or a third
//! of the trace's keys. Mixed values have 100 B to 3 KB, and equal ones 500 B.

use super::maxmemory::{churn, limit, write_new_keys};
use super::*;
use crate::traces::{Trace, Values};

/// The limits have room for one in this many of a trace's keys.
pub const DIVISORS: [usize; 3] = [25, 10, 3];
const SHARD_COUNTS: [usize; 2] = [1, 4];
/// Redis's own policies. The better of the first two is the mark for the adaptive one.
const POLICIES: [&str; 3] = ["lru", "lfu", "random"];

pub fn run(bench: &Benchmark) -> Result<()> {
    let mut mixed_rows = Vec::new();
    for trace in Trace::all(bench, "the misses of every policy")? {
        for divisor in DIVISORS {
            mixed_rows.extend(compare_misses(bench, &trace, divisor, Values::Mixed)?);
            compare_misses(bench, &trace, divisor, Values::Equal)?;
        }
    }
    if !mixed_rows.is_empty() {
        let mean = Row::geometric_mean(&mixed_rows);
        bench.table.print("mixed adaptive, mean", &mean, AtMost(0.8, Redis))?;
    }
    let servers = bench.start_all(Setup::PINNED, |server| {
        limit(server, 48)?;
        if server.product == Product::Rondo {
            server.client()?.call("CONFIG SET maxmemory-policy allkeys-adaptive")?;
        }
        churn(server, 64, 32)
    })?;
    write_new_keys(bench, "SET while evicting, adaptive", &servers)
}

/// Returns the rows of the adaptive policy.
fn compare_misses(
    bench: &Benchmark,
    trace: &Trace,
    divisor: usize,
    values: Values,
) -> Result<Vec<Row>> {
    let limit_bytes = trace.limit_bytes(values, divisor);
    let misses = |product, shards, policy: &str| {
        let server = Server::start(bench, product, Setup { shards, ..Setup::TWO_SHARDS })?;
        trace.replay(&server, values, &format!("allkeys-{policy}"), limit_bytes)
    };
    let (sizes, bound) = if values == Values::Mixed { ("mixed", 0.95) } else { ("equal", 1.0) };
    let compare = |policy: &str, shards, redis_misses, bound| {
        let mut row = Row::of_rondo(misses(Product::Rondo, shards, policy)?, "% miss");
        row.add(Product::Redis, Sample::new(redis_misses, "% miss"));
        let name = format!("{} 1/{divisor} {sizes} {policy} x{shards}", trace.name);
        bench.table.print(&name, &row, AtMost(bound, Redis)).map(|()| row)
    };
    let mut redis_misses = Vec::new();
    for policy in POLICIES {
        redis_misses.push(misses(Product::Redis, 1, policy)?);
        compare(policy, SHARD_COUNTS[1], redis_misses[redis_misses.len() - 1], 1.0)?;
    }
    let best = redis_misses[0].min(redis_misses[1]);
    SHARD_COUNTS.into_iter().map(|shards| compare("adaptive", shards, best, bound)).collect()
}
