//! The memory that small strings take.

use rondo_bench::Options;

use super::Suite;
use crate::error::{Result, expect_count};
use crate::lab::{Lab, measure_fresh};
use crate::row::{Baseline, Sample, Target};
use crate::server::{Product, Setup};

pub const SUITE: Suite = Suite {
    name: "memory",
    about: "resident bytes for each key of 16 bytes with a 32-byte value",
    run,
};

fn run(lab: &Lab) -> Result<()> {
    // A table that doubles is nearly full at one of these sizes, and far from it at the other.
    for keys in [2_000_000, 3_000_000].map(|keys| lab.size(keys)) {
        let row = measure_fresh(lab, &Product::ALL, Setup::PINNED, 1, |server| {
            let empty_bytes = server.resident_bytes()?;
            server.fill(Options { keys, ..server.standard_load() })?;
            expect_count("keys", server.client()?.count("DBSIZE")?, keys)?;
            Ok(Sample::new((server.settled_resident_bytes()? - empty_bytes) / keys as f64, "bytes"))
        })?;
        lab.table.print(&format!("{keys} keys"), &row, Target::AtMost(0.8, Baseline::Valkey))?;
    }
    Ok(())
}
