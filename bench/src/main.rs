//! `rondo-bench`: runs one load, shows its progress and prints its report.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use clap::Parser;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use rondo_bench::{Options, Report, Result};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

/// A load generator for RESP servers
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    if let Err(error) = run(&Arguments::parse()) {
        eprintln!("rondo-bench: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(arguments: &Arguments) -> Result<()> {
    let report = run_with_progress(&arguments.options)?;
    if arguments.json {
        writeln!(io::stdout(), "{:#}", report.to_json())?;
    } else {
        writeln!(io::stdout(), "{report}")?;
    }
    report.check()
}

/// Draws a bar on standard error, if that is a terminal, while the load runs.
fn run_with_progress(options: &Options) -> Result<Report> {
    let style = ProgressStyle::with_template("{bar:40} {percent:>3}% {msg}");
    let bar = ProgressBar::new(options.quota().unwrap_or((options.seconds * 1e3) as u64))
        .with_style(style.expect("the template is valid"));
    let progress = AtomicU64::new(0);
    let (running, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let progress = &progress;
        scope.spawn(move || {
            while finished.recv_timeout(REDRAW_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let operations = progress.load(Ordering::Relaxed);
                let elapsed_ms = bar.elapsed().as_millis() as u64;
                bar.set_position(options.quota().map_or(elapsed_ms, |_| operations));
                bar.set_message(format!("{} operations", HumanCount(operations)));
            }
            bar.finish_and_clear();
        });
        let report = rondo_bench::run(options, progress);
        drop(running);
        report
    })
}
