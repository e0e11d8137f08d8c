//! Starts servers and talks to them, for tests. Whatever goes wrong is a panic at the caller.

mod authority;
mod client;
mod host;
pub mod namespace;
mod server;

use std::time::{Duration, Instant};

pub use authority::Authority;
pub use client::{Client, MockServer, call_on, words};
pub use host::cannot_run;
pub use rondo_harness::{Frame, PATIENCE, encode};
pub use server::{Port, Server, on_shard_counts, startup_error};

/// Polls until `condition` holds, so that a test never depends on the length of a sleep.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition did not come true in {PATIENCE:?}");
        std::thread::sleep(Duration::from_millis(2).max(start.elapsed() / 20));
    }
}
