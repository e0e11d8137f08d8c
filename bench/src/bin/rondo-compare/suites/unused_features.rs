//! Whether scripts, watches, subscribers and waiters cost anything once they are gone.

use super::{Suite, messaging, scripts, transactions};
use crate::error::Result;
use crate::lab::{Lab, measure};
use crate::row::{Baseline, Target};
use crate::server::{Product, Server, Setup};

pub const SUITE: Suite = Suite {
    name: "unused-features",
    about: "GET and SET after scripts, WATCH, pub/sub and BLPOP, over a server that saw none",
    run,
};

/// The same speed, less what two runs differ by anyway.
const TARGET: Target = Target::AtLeast(0.9, Baseline::Absolute);

fn run(lab: &Lab) -> Result<()> {
    let start = || Server::start(lab, Product::Rondo, Setup::TWO_SHARDS);
    let (untouched, used) = (start()?, start()?);
    untouched.fill_standard()?;
    used.fill_standard()?;
    for feature in [scripts::lock, transactions::watched, messaging::publish, messaging::queue] {
        feature(&used)?;
    }
    let row = measure(&[used], lab.repeats, |used| {
        let before = untouched.bench(&untouched.standard_load())?;
        let after = used.bench(&used.standard_load())?;
        Ok(after.sample(before.cpu_us_each() / after.cpu_us_each(), "times"))
    })?;
    lab.table.print("work for each CPU second", &row, TARGET)
}
