//! Whether a growing table ever holds a client up.

use rondo_bench::Options;

use super::Suite;
use crate::error::Result;
use crate::lab::{Lab, measure_fresh};
use crate::row::{Baseline, Sample, Target};
use crate::server::{Product, Setup};

pub const SUITE: Suite =
    Suite { name: "growth", about: "the longest pause while the keyspace grows", run };

fn run(lab: &Lab) -> Result<()> {
    let keys = lab.size(20_000_000);
    // A run takes many seconds, so there are few, and none on Redis, which the target leaves out.
    let (products, repeats) = ([Product::Rondo, Product::Valkey], lab.repeats.div_ceil(5));
    let row = measure_fresh(lab, &products, Setup::PINNED, repeats, |server| {
        let report = server.fill(Options { keys, ..server.standard_load() })?;
        Ok(Sample::new(report.latency_us(100.0) / 1e3, "ms"))
    })?;
    lab.table.print(&format!("0 to {keys} keys"), &row, Target::AtMost(1.0, Baseline::Valkey))
}
