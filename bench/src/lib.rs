//! A load generator for RESP servers: [`run`] takes [`Options`] and gives a [`Report`].

mod connection;
mod error;
mod handshake;
pub mod harness;
mod options;
mod pattern;
mod report;
mod ring;
mod scanner;
mod schedule;
mod template;
mod worker;
mod workload;

use std::sync::atomic::AtomicU64;
use std::{panic, thread};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub use error::{Error, Result};
pub use options::{Distribution, Options};
pub use report::Report;
use worker::Worker;
use workload::Mix;

/// The commands that a load is made of, or what is wrong with its templates.
pub fn command_names(options: &Options) -> Result<Vec<String>> {
    Ok(Mix::new(options)?.command_names())
}

/// Loads a server as `options` say, and counts finished operations in `progress` on the way.
///
/// Error replies and unexpected ones do not end a run: [`Report::check`] tells of them.
pub fn run(options: &Options, progress: &AtomicU64) -> Result<Report> {
    options.check()?;
    let mix = Mix::new(options)?;
    // The usual soft limit, 1,024 files, is too low for a test with many connections.
    let (_, file_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, file_limit, file_limit)?;

    let workers = (0..options.threads)
        .map(|thread| Worker::connect(options, &mix, thread))
        .collect::<Result<Vec<_>>>()?;
    thread::scope(|scope| {
        let threads: Vec<_> =
            workers.into_iter().map(|worker| scope.spawn(|| worker.run(progress))).collect();
        let mut total = Report::default();
        for thread in threads {
            total.merge(thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
        }
        Ok(total)
    })
}
