//! `rondo-bench`: runs the loads of a command line, shows their progress and prints their reports.

mod arguments;
mod progress;
mod redis_benchmark;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{panic, thread};

use arguments::{Arguments, Load};
use progress::Progress;
use rondo_bench::{Error, Options, Report, Result};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

fn main() -> ExitCode {
    let stop = Arc::new(AtomicBool::new(false));
    if let Err(error) = run(&stop) {
        eprintln!("rondo-bench: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::from(if stop.load(Ordering::Relaxed) { INTERRUPTED } else { 0 })
}

fn run(stop: &Arc<AtomicBool>) -> Result<()> {
    let (arguments, mut loads) = Arguments::read()?;
    // The first signal ends the run with its report, and a second one ends the program at once.
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, stop.clone())?;
        flag::register(signal, stop.clone())?;
    }
    if arguments.idles {
        let options = &loads[0].options;
        return rondo_bench::hold_connections(options, || {
            eprintln!("{} idle connections are open, until Ctrl-C", options.connections);
            while !stop.load(Ordering::Relaxed) {
                thread::sleep(Duration::from_millis(50));
            }
        });
    }
    let is_terse = arguments.quiet || arguments.csv;
    let mut progress = Progress::new(!is_terse, arguments.hdr_log.as_deref())?;
    if arguments.csv {
        writeln!(io::stdout(), "{}", redis_benchmark::CSV_HEADER)?;
    }
    let load_count = loads.len();
    for number in (0..).take_while(|&number| arguments.repeats || number < load_count) {
        let load = &mut loads[number % load_count];
        // With one seed, GET would ask for exactly the keys that SET has just written.
        load.options.seed = load.options.seed.wrapping_add(number as u64);
        run_load(&arguments, load, &mut progress, stop)?;
        if stop.load(Ordering::Relaxed) {
            break;
        }
    }
    Ok(())
}

fn run_load(
    arguments: &Arguments,
    Load { title, options }: &Load,
    progress: &mut Progress,
    stop: &AtomicBool,
) -> Result<()> {
    let server = arguments.json.then(|| rondo_bench::describe_server(options)).transpose()?;
    let (sender, intervals) = mpsc::channel();
    let (report, logged) = thread::scope(|scope| {
        let follower = scope.spawn(|| progress.follow(intervals, options.threads));
        let report = rondo_bench::run_observed(options, stop, sender);
        (report, follower.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    });
    let report = report?;
    // A terse line has no place for what went wrong, and its rate would count error replies.
    if (arguments.quiet || arguments.csv) && (report.wrong_replies > 0 || !report.gaps.is_empty()) {
        eprintln!("====== {} ======\n{report}", title.as_deref().unwrap_or_default());
        if report.wrong_replies > 0 {
            return check(report, options);
        }
    }
    let text = match title {
        _ if arguments.json => {
            let mut json = report.to_json();
            json["test"] = json!(title);
            json["server"] = json!(server);
            json["options"] = json!(options);
            format!("{json:#}")
        }
        Some(title) if arguments.csv => redis_benchmark::csv_row(title, &report),
        Some(title) if arguments.quiet => redis_benchmark::quiet_line(title, &report),
        Some(title) => format!("====== {title} ======\n{report}\n"),
        None => report.to_string(),
    };
    writeln!(io::stdout(), "{text}")?;
    check(report, options).and(logged)
}

fn check(mut report: Report, options: &Options) -> Result<()> {
    report.failure.take().map_or(Ok(()), Err)?;
    report.check()?;
    let is_counted =
        options.quota().is_some() || options.trace.is_some() || options.replay.is_some();
    if is_counted && !report.gaps.is_empty() && report.lost > 0 {
        return Err(Error::Lost(report.lost));
    }
    Ok(())
}
