//! `rondo-compare`: measures Rondo against Redis and Valkey, and holds it to its targets.
//!
//! `suites/` says what is measured. The other modules are what the suites share.

mod benchmark;
mod collections;
mod experiment;
mod latency;
mod load;
mod records;
mod row;
mod server;
mod suites;
mod table;
mod traces;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, value_parser};
use rondo_tune::server::stop_servers_on_signal;

use benchmark::Benchmark;
use suites::SUITES;

/// Measures Rondo against Redis and Valkey
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The suites to run; all of them if none is named
    #[arg(value_name = "SUITE", ignore_case = true, value_parser = suite_names())]
    suites: Vec<String>,
    /// How often each server is measured
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..=1000))]
    repeats: u16,
    /// Shrink sizes and run times to this share, to try a suite out
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u64).range(1..=100))]
    size_percent: u64,
    /// Time only this command in every-command; may be repeated
    #[arg(long = "command", value_name = "NAME")]
    commands: Vec<String>,
    /// A file of real JSON records or of text, for compression; may be repeated
    #[arg(long, value_name = "PATH")]
    records: Vec<PathBuf>,
    /// A trace of real requests, or a folder of them, for eviction and curve
    #[arg(long, value_name = "PATH")]
    traces: Option<PathBuf>,
    /// The rondo-server to measure
    #[arg(long, value_name = "PATH")]
    rondo: PathBuf,
    /// The folder that scripts/install-peers prints
    #[arg(long, value_name = "PATH")]
    peers: PathBuf,
    /// Give servers the ports from this one up, not any free ones
    #[arg(long, value_name = "PORT", value_parser = value_parser!(u16).range(1..=65_000))]
    first_port: Option<u16>,
    /// Draw the results of the throughput suite in this SVG file
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
}

fn suite_names() -> PossibleValuesParser {
    SUITES.iter().map(|&(name, _, about)| PossibleValue::new(name).help(about)).into()
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("rondo-compare: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Tells whether every suite ran to its end. One that fails does not stop the others.
fn run(arguments: Arguments) -> Result<bool> {
    stop_servers_on_signal("\nrondo-compare: interrupted\n")?;
    let (bench, start) = (Benchmark::new(arguments)?, Instant::now());
    let Arguments { suites: names, size_percent, .. } = &bench.arguments;
    let is_chosen = |name| names.is_empty() || names.iter().any(|n| n.eq_ignore_ascii_case(name));
    let mut failed = Vec::new();
    for &(name, run_suite, about) in SUITES.iter().filter(|suite| is_chosen(suite.0)) {
        bench.table.print_heading(name, about)?;
        if let Err(error) = run_suite(&bench) {
            eprintln!("rondo-compare: {name} failed: {error:#}");
            failed.push(name);
        }
    }
    bench.table.print_summary(start.elapsed())?;
    let mut out = io::stdout();
    failed.iter().try_for_each(|name| writeln!(out, "failed: {name}"))?;
    if *size_percent < 100 {
        writeln!(out, "This was a trial at {size_percent}% of the sizes that the targets name.")?;
    }
    Ok(failed.is_empty())
}
