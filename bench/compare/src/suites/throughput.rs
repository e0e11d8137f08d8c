//! The standard load from its experiment files, and then `redis-benchmark` on the same servers.
//!
//! `redis-benchmark` comes last, because the values that it sets would fail the reply checks.

use std::fs;

use rondo_tune::chart::{Bars, Scale, Series};

use super::*;

/// The depths of `throughput.toml`, each with the requests of one `redis-benchmark` run.
const DEPTHS: [(u64, u64); 3] = [(1, 25_000), (16, 150_000), (64, 200_000)];

pub fn one_shard(bench: &Benchmark) -> Result<()> {
    let finished = bench.run_experiment(include_str!("../../experiments/throughput.toml"))?;
    if let Some(path) = &bench.arguments.chart {
        fs::write(path, chart(&finished.rows)?)?;
    }
    for test in ["GET", "SET"] {
        DEPTHS
            .iter()
            .try_for_each(|&size| redis_benchmark(bench, &finished.servers, test, size))?;
    }
    Ok(())
}

pub fn two_shards(bench: &Benchmark) -> Result<()> {
    let finished = bench.run_experiment(include_str!("../../experiments/shards.toml"))?;
    redis_benchmark(bench, &finished.servers, "GET", DEPTHS[1])
}

fn redis_benchmark(
    bench: &Benchmark,
    servers: &[Server],
    test: &str,
    (depth, requests): (u64, u64),
) -> Result<()> {
    bench.compare(&format!("redis-benchmark {test}, depth {depth}"), servers, None, |server| {
        let arguments = format!("-t {test} -r {}", server.standard_load().keys);
        server.redis_benchmark(depth, requests, &arguments).map(Sample::throughput)
    })
}

/// Draws the medians of a row for each depth.
fn chart(rows: &[Row]) -> Result<String> {
    let series = Product::ALL.map(|product| {
        let medians = rows.iter().filter_map(|row| row.median(product));
        Series { name: product.to_string(), points: (0..).map(f64::from).zip(medians).collect() }
    });
    let values = series.iter().flat_map(|series| &series.points).map(|point| point.1);
    let show = |thousands| format!("{thousands:.0}");
    Bars {
        title: "one CPU, 64 connections, 90% GET",
        groups: DEPTHS.map(|(depth, ..)| format!("pipeline depth {depth}")).into(),
        y: Scale::linear("thousand operations a CPU second", values, 1.0, show),
        show,
        has_legend: true,
    }
    .draw(&series)
}
