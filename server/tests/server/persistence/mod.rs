//! Snapshots and the append-only file, with real files, real kills and the real peers.

mod clock;
mod damage;
mod extremes;
mod faults;
mod log;
mod payloads;
mod peers;
mod replay;
mod shutdown;
mod snapshots;

use crate::support::*;
use std::process::Command;

const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
const FIRST_INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";

/// Waits until no save or rewrite runs or is scheduled.
#[track_caller]
pub fn await_jobs(client: &mut Client) {
    wait_until(|| {
        let info = client.call("INFO persistence").text();
        !info.contains("_in_progress:1") && !info.contains("_scheduled:1")
    });
}
