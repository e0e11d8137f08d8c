//! The memory that collections take, small and large.

use super::Suite;
use crate::collections::{GROUP, HASH, INTEGER_SET, LIST, SET, SORTED_SET, STREAM};
use crate::error::Result;
use crate::lab::{Lab, measure_fresh};
use crate::row::{Baseline, Sample, Target};
use crate::server::{Product, Setup};

pub const SUITE: Suite = Suite {
    name: "collection-memory",
    about: "resident bytes for each element, in many small collections and in one large",
    run,
};

fn run(lab: &Lab) -> Result<()> {
    let groups = lab.size(100_000);
    let elements = groups * GROUP;
    let shapes = [("__key__", format!("{groups} of {GROUP}")), ("big", format!("1 of {elements}"))];
    for kind in [HASH, LIST, SET, INTEGER_SET, SORTED_SET, STREAM] {
        for (key, shape) in &shapes {
            let row = measure_fresh(lab, &Product::ALL, Setup::PINNED, 1, |server| {
                let empty_bytes = server.resident_bytes()?;
                kind.add_groups(server, key, groups)?;
                let bytes = server.settled_resident_bytes()? - empty_bytes;
                Ok(Sample::new(bytes / elements as f64, "bytes"))
            })?;
            let name = format!("{}, {shape}", kind.name);
            lab.table.print(&name, &row, Target::AtMost(1.0, Baseline::Valkey))?;
        }
    }
    Ok(())
}
