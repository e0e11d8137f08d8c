//! GET and SET on one core, at three pipeline depths.

use std::fs;

use rondo_bench::Options;
use rondo_bench::harness::chart::{Bars, Scale, Series};

use super::Suite;
use crate::error::Result;
use crate::lab::{Lab, measure};
use crate::row::{Baseline, Row, Target};
use crate::server::{Product, Setup};

pub const SUITE: Suite = Suite {
    name: "throughput",
    about: "GET and SET, the server on one CPU and the load on the other",
    run,
};

/// Depth, target, and the requests of a `redis-benchmark` run.
const DEPTHS: [(u64, f64, u64); 3] = [(1, 1.6, 25_000), (16, 3.5, 150_000), (64, 7.0, 200_000)];

fn run(lab: &Lab) -> Result<()> {
    let servers = lab.start_all(Setup::PINNED, |server| server.fill_standard())?;
    let mut rows = Vec::new();
    for (depth, factor, _) in DEPTHS {
        let row = measure(&servers, lab.repeats, |server| {
            Ok(server.bench(&Options { depth, ..server.standard_load() })?.throughput())
        })?;
        let target = Target::AtLeast(factor, Baseline::FasterPeer);
        lab.table.print(&format!("90% GET, depth {depth}"), &row, target)?;
        rows.push(row);
    }
    if let Some(path) = lab.chart_path() {
        fs::write(path, chart(&rows)?)?;
    }
    // These come last, because the values that they set would fail rondo-bench's checks.
    for test in ["GET", "SET"] {
        for (depth, _, requests) in DEPTHS {
            let name = format!("redis-benchmark {test}, depth {depth}");
            lab.compare(&name, &servers, Target::None, |server| {
                let arguments = format!("-t {test} -r {}", server.standard_load().keys);
                Ok(server.redis_benchmark(depth, requests, &arguments)?.throughput())
            })?;
        }
    }
    Ok(())
}

/// The medians of a row for each depth.
fn chart(rows: &[Row]) -> Result<String> {
    let series = Product::ALL.map(|product| {
        let medians = rows.iter().filter_map(|row| Some(row.summary(product)?.median));
        Series { name: product.to_string(), points: (0..).map(f64::from).zip(medians).collect() }
    });
    let values = series.iter().flat_map(|series| &series.points).map(|point| point.1);
    let show = |thousands| format!("{thousands:.0}");
    Bars {
        title: "one CPU, 64 connections, 90% GET",
        groups: DEPTHS.map(|(depth, ..)| format!("pipeline depth {depth}")).into(),
        y: Scale::linear("thousand operations a second", values, 1.0, show),
        show,
        has_legend: true,
    }
    .draw(&series)
}
