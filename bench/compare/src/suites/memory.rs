//! The resident memory that strings and collections take.
//!
//! A row is the growth from an empty pinned server, once it has stopped falling, in one run: to 2
//! and to 3 million keys, or to 100,000 collections of 10 and one of a million. Members and their
//! values have 15 bytes.

use super::*;
use crate::collections::{GROUP, HASH, INTEGER_SET, LIST, SET, SORTED_SET, STREAM};

pub fn strings(bench: &Benchmark) -> Result<()> {
    // A table that doubles is nearly full at one of these sizes, and far from it at the other.
    for keys in [2_000_000, 3_000_000].map(|keys| bench.size(keys)) {
        let row = bench.measure_fresh(&Product::ALL, Setup::PINNED, 1, |server| {
            server.bytes_for_each(keys, || {
                server.fill(Options { keys, ..server.standard_load() })?;
                server.expect_keys(keys)
            })
        })?;
        bench.table.print(&format!("{keys} keys"), &row, AtMost(0.8, Valkey))?;
    }
    Ok(())
}

pub fn collections(bench: &Benchmark) -> Result<()> {
    let groups = bench.size(100_000);
    let elements = groups * GROUP;
    let shapes = [("__key__", format!("{groups} of {GROUP}")), ("big", format!("1 of {elements}"))];
    for kind in [HASH, LIST, SET, INTEGER_SET, SORTED_SET, STREAM] {
        for (key, shape) in &shapes {
            let row = bench.measure_fresh(&Product::ALL, Setup::PINNED, 1, |server| {
                server.bytes_for_each(elements, || kind.add_groups(server, key, groups))
            })?;
            bench.table.print(&format!("{}, {shape}", kind.name), &row, AtMost(1.0, Valkey))?;
        }
    }
    Ok(())
}
