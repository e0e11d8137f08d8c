//! A load generator for RESP servers: [`run`] takes [`Options`] and gives a [`Report`].
//!
//! It only sends load. `rondo-tune` and `rondo-compare` start the servers and measure them.

mod cluster;
mod connection;
mod error;
mod handshake;
mod options;
mod pattern;
mod report;
mod ring;
mod scanner;
mod schedule;
mod shape;
mod stream;
mod template;
mod worker;
mod workload;

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{panic, thread};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use cluster::Topology;
pub use error::{Error, Result};
pub use options::{Distribution, Options};
pub use report::Report;
pub use shape::{SHAPES, Shape};
use stream::Connector;
use worker::Worker;
use workload::Mix;

/// The commands that a load is made of, or what is wrong with its templates.
pub fn command_names(options: &Options) -> Result<Vec<String>> {
    Ok(Mix::new(options)?.command_names())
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
    connect_and_run(options, progress, stop, || ())
}

/// Like [`run`], but calls `on_connected` between the last handshake and the first operation.
pub fn run_with_start(options: &Options, on_connected: impl FnOnce()) -> Result<Report> {
    connect_and_run(options, &AtomicU64::new(0), &AtomicBool::new(false), on_connected)
}

fn connect_and_run(
    options: &Options,
    progress: &AtomicU64,
    stop: &AtomicBool,
    on_connected: impl FnOnce(),
) -> Result<Report> {
    options.check()?;
    let mix = Mix::new(options)?;
    raise_open_file_limit()?;

    let connector = Connector::new(options)?;
    let topology = options.cluster.then(|| Topology::discover(&connector)).transpose()?;
    let workers = (0..options.threads)
        .map(|thread| Worker::connect(&connector, &mix, topology.clone(), thread))
        .collect::<Result<Vec<_>>>()?;
    on_connected();
    thread::scope(|scope| {
        let threads: Vec<_> =
            workers.into_iter().map(|worker| scope.spawn(|| worker.run(progress, stop))).collect();
        let mut total = Report::default();
        for thread in threads {
            total.merge(thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
        }
        Ok(total)
    })
}
