//! Whether freeing a large value holds clients up.
//!
//! The longest round trip of a `DBSIZE` from a `DEL`, `SET` or `PEXPIRE` of a set of 2 million
//! members until 0.4 seconds after it is gone. One shard on shared CPUs, a new server each run, and
//! half the repeats.

use super::*;
use crate::collections::{GROUP, SET};

/// Each has a row's name, a command, and the number of keys that are left when the set is gone.
const REMOVALS: [(&str, &str, u64); 3] =
    [("DEL", "DEL big", 0), ("overwrite", "SET big small", 1), ("expiry", "PEXPIRE big 10", 0)];

pub fn run(bench: &Benchmark) -> Result<()> {
    let setup = Setup { shares_cpus: true, ..Setup::PINNED };
    for (name, command, keys_left) in REMOVALS {
        let row =
            bench.measure_fresh(&Product::ALL, setup, bench.repeats.div_ceil(2), |server| {
                SET.build(server, "big", bench.size(2_000_000 / GROUP))?;
                Ok(Sample::new(worst_stall(server, command, keys_left)?.as_secs_f64() * 1e3, "ms"))
            })?;
        bench.table.print(name, &row, AtMost(0.05, Redis))?;
    }
    Ok(())
}

/// The longest round trip from `command` on, until the set has been gone for a while, since freeing
/// it in the background may stall too. `DBSIZE` is the probe because it makes no key expire.
fn worst_stall(server: &Server, command: &str, keys_left: u64) -> Result<Duration> {
    let mut client = server.client()?;
    let start = Instant::now();
    client.call(command)?;
    let mut worst = start.elapsed();
    let mut last_seen = Instant::now();
    loop {
        let sent = Instant::now();
        let is_gone = client.count("DBSIZE")? == keys_left;
        worst = worst.max(sent.elapsed());
        if is_gone && last_seen.elapsed() > server.bench.duration(0.4) {
            return Ok(worst);
        }
        ensure!(start.elapsed() < PATIENCE, "{command} did not remove the set");
        if !is_gone {
            last_seen = Instant::now();
        }
    }
}
