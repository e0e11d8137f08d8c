//! Atomic slot migration: whole slots move from one master to another, as a snapshot, then their
//! stream of writes, then a short pause and the hand-over. On the wire it is Valkey 9's.
//!
//! `protocol` has the state machines of both sides, with no I/O and no clock. `export` and `import`
//! run them, each migration on a thread of its own, and `commands` starts, lists and cancels them.

mod commands;
mod export;
mod import;
mod job;
mod link;
mod migrator;
pub mod protocol;
mod slots;

use std::sync::{Mutex, MutexGuard};

pub use migrator::Migrator;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
