//! Keeps the data on disk in Redis's formats: snapshot files and the append-only file.
//!
//! | Thread | Does |
//! |---|---|
//! | the one that calls [`Persistence::load`] | reads the files at the start |
//! | storage, in [`Persistence::run_storage`] | writes background snapshots and rewrites |
//! | sync, in [`Persistence::run_sync`] | syncs the append-only file, so that this never waits for a snapshot |
//! | the cores | append, and take every decision, in the sequence and with all shards |
//!
//! Every file is reached through a [`disk::Disk`], so that tests can put a faulty one there.

mod aof;
mod check;
mod closing;
mod commands;
pub mod disk;
mod error;
mod load;
mod persistence;
mod reconcile;
mod report;
mod rewrite;
mod save;
mod state;

pub use check::{CheckReport, check};
pub use error::Error;
pub use persistence::Persistence;

use std::sync::{Mutex, MutexGuard};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
