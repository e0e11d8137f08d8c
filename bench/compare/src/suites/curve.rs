//! `MEMORY CURVE` against servers that really run at other sizes.
//!
//! A row is the curve's distance from the hit rates of servers with a third and with three times
//! the limit, on the traces of `--traces`.

use rondo_harness::Frame;

use super::eviction::DIVISORS;
use super::*;
use crate::traces::{Trace, Values};

/// With this much more, a third of the limit still has room for an empty server.
const ADDED_BYTES: usize = 2 << 20;

pub fn run(bench: &Benchmark) -> Result<()> {
    for trace in Trace::all(bench, "the accuracy of the curve")? {
        for (divisor, shards) in DIVISORS[1..].iter().copied().zip([1, 4]) {
            let replay = |limit_bytes| {
                let server =
                    Server::start(bench, Product::Rondo, Setup { shards, ..Setup::TWO_SHARDS })?;
                let misses = trace.replay(&server, Values::Mixed, "allkeys-lru", limit_bytes)?;
                anyhow::Ok((100.0 - misses, server.client()?.call("MEMORY CURVE")?))
            };
            let limit_bytes = trace.limit_bytes(Values::Mixed, divisor) + ADDED_BYTES;
            let (_, curve) = replay(limit_bytes)?;
            for (name, other_bytes) in
                [("a third", limit_bytes / 3), ("three times", limit_bytes * 3)]
            {
                let error =
                    (hit_percent(&curve, other_bytes as f64)? - replay(other_bytes)?.0).abs();
                let name = format!("{} 1/{divisor} x{shards}, {name}", trace.name);
                bench.table.print(&name, &Row::of_rondo(error, "points"), AtMost(3.0, Absolute))?;
            }
        }
    }
    Ok(())
}

/// The curve between its two nearest points.
fn hit_percent(curve: &Frame, bytes: f64) -> Result<f64> {
    let point =
        |pair: &Frame| Ok((pair.items()[0].integer() as f64, pair.items()[1].text().parse()?));
    let points = curve.items().iter().map(point).collect::<Result<Vec<(f64, f64)>>>()?;
    let around = points.array_windows().find(|[low, high]| (low.0..=high.0).contains(&bytes));
    let [low, high] = around.with_context(|| format!("the curve does not reach {bytes} bytes"))?;
    Ok(100.0 * (low.1 + (high.1 - low.1) * (bytes - low.0) / (high.0 - low.0)))
}
