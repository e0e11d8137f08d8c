//! A load generator for RESP servers: [`run`] takes [`Options`] and gives a [`Report`].
//!
//! It only sends load. `rondo-tune` and `rondo-compare` start the servers and measure them.

mod cluster;
mod connection;
mod error;
mod files;
mod handshake;
mod interval;
mod mix;
mod options;
mod pattern;
mod report;
mod ring;
mod scanner;
mod schedule;
mod shape;
mod sockets;
mod spread;
mod stream;
mod template;
mod trace;
mod values;
mod word;
mod worker;
mod workload;

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::Sender;
use std::{panic, thread};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use serde_json::{Value, json};

use cluster::Topology;
pub use error::{Error, Result};
pub use files::read_values;
pub use interval::Interval;
use mix::Mix;
pub use options::{Distribution, Options, Verbatim};
pub use report::{Gap, Report};
pub use shape::{SHAPES, Shape};
pub use spread::Spread;
use stream::Connector;
pub use trace::{number_keys, read_trace};
use values::Values;
use worker::Worker;

/// The product and version of the server, which are null if it refuses `INFO`.
pub fn describe_server(options: &Options) -> Result<Value> {
    options.check()?;
    let connector = Connector::new(options, &Values::new(options)?.into())?;
    let server = handshake::find_server(&connector)?;
    let info = match handshake::open(&connector, &server, 0, &["INFO", "server"]) {
        Err(Error::Refused(_)) => String::new(),
        opened => opened?.text,
    };
    let product = ["rondo", "valkey", "dragonfly", "redis"].into_iter().find_map(|name| {
        let field = format!("{name}_version:");
        Some((name, info.lines().find_map(|line| line.strip_prefix(&field))?))
    });
    let (name, version) = product.unzip();
    Ok(json!({ "name": name, "version": version }))
}

/// Opens the connections, calls `while_open`, and sends nothing but their first commands.
pub fn hold_connections(options: &Options, while_open: impl FnOnce()) -> Result<()> {
    options.check()?;
    raise_open_file_limit()?;
    let connector = Connector::new(options, &Values::new(options)?.into())?;
    let server = handshake::find_server(&connector)?;
    let nodes = if options.cluster {
        Topology::discover(&connector, &server)?.masters
    } else {
        vec![server]
    };
    let open = |(number, node)| handshake::open(&connector, node, number, &["PING"]);
    let connections = (0..options.connections).zip(nodes.iter().cycle()).map(open);
    let _open = connections.collect::<Result<Vec<_>>>()?;
    while_open();
    Ok(())
}

/// The commands that a load is made of, or what is wrong with its templates.
pub fn command_names(options: &Options) -> Result<Vec<String>> {
    Ok(Mix::new(options)?.command_names())
}

/// Whether the distribution of keys changes what a load's commands name.
pub fn follows_distribution(options: &Options) -> bool {
    Mix::new(options).is_ok_and(|mix| mix.follows_distribution())
}

/// Whether a load's commands send `__value__`.
pub fn has_values(options: &Options) -> bool {
    Mix::new(options).is_ok_and(|mix| mix.has_values())
}

/// The usual soft limit, 1,024 files, is too low for a test with many connections.
pub fn raise_open_file_limit() -> Result<()> {
    let (_, file_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, file_limit, file_limit)?)
}

/// Loads a server as `options` say, and counts finished operations in `progress` on the way.
///
/// Error replies and unexpected ones do not end a run: [`Report::check`] tells of them.
pub fn run(options: &Options, progress: &AtomicU64) -> Result<Report> {
    run_until(options, progress, &AtomicBool::new(false))
}

/// Like [`run`], but also ends soon after `stop` is set.
pub fn run_until(options: &Options, progress: &AtomicU64, stop: &AtomicBool) -> Result<Report> {
    whole(connect_and_run(options, progress, stop, None, || ())?)
}

/// Like [`run`], but calls `on_connected` between the last handshake and the first operation.
pub fn run_with_start(options: &Options, on_connected: impl FnOnce()) -> Result<Report> {
    whole(connect_and_run(
        options,
        &AtomicU64::new(0),
        &AtomicBool::new(false),
        None,
        on_connected,
    )?)
}

/// A run for a person to watch. Each thread sends each of its seconds to `intervals`, the report
/// has a latency for each command, and it is given even after a failure: see [`Report::failure`].
pub fn run_observed(
    options: &Options,
    stop: &AtomicBool,
    intervals: Sender<Interval>,
) -> Result<Report> {
    connect_and_run(options, &AtomicU64::new(0), stop, Some(intervals), || ())
}

fn whole(mut report: Report) -> Result<Report> {
    report.failure.take().map_or(Ok(report), Err)
}

fn connect_and_run(
    options: &Options,
    progress: &AtomicU64,
    stop: &AtomicBool,
    intervals: Option<Sender<Interval>>,
    on_connected: impl FnOnce(),
) -> Result<Report> {
    options.check()?;
    let mix = Mix::new(options)?;
    if intervals.is_some() {
        mix.check_use_of(options)?;
    }
    raise_open_file_limit()?;
    let operations = [options.operations, mix.recorded_len(options)].into_iter().flatten().min();
    let options = &Options { operations, ..options.clone() };

    let connector = Connector::new(options, &mix.values)?;
    let discover = || Topology::discover(&connector, &cluster::Address::of(options));
    let topology = options.cluster.then(discover).transpose()?;
    let workers = (0..options.threads)
        .map(|thread| {
            Worker::connect(&connector, &mix, topology.clone(), thread, intervals.clone())
        })
        .collect::<Result<Vec<_>>>()?;
    on_connected();
    thread::scope(|scope| {
        let threads: Vec<_> =
            workers.into_iter().map(|worker| scope.spawn(|| worker.run(progress, stop))).collect();
        let mut reports = threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        let mut total = reports.next().unwrap_or_default();
        reports.for_each(|report| total.merge(report));
        Ok(total)
    })
}
