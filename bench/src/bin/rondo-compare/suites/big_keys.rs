//! Whether freeing a large value holds clients up.

use std::time::{Duration, Instant};

use rondo_testkit::PATIENCE;

use super::Suite;
use crate::collections::{GROUP, SET};
use crate::error::{Error, Result};
use crate::lab::{Lab, measure_fresh};
use crate::row::{Baseline, Sample, Target};
use crate::server::{Product, Server, Setup};

pub const SUITE: Suite = Suite {
    name: "big-keys",
    about: "the worst stall on removing a set of 2 million members",
    run,
};

/// Name, command, and the keys that are left when the set is gone.
const REMOVALS: [(&str, &str, u64); 3] =
    [("DEL", "DEL big", 0), ("overwrite", "SET big small", 1), ("expiry", "PEXPIRE big 10", 0)];

fn run(lab: &Lab) -> Result<()> {
    let setup = Setup { shares_cpus: true, ..Setup::PINNED };
    for (name, command, keys_left) in REMOVALS {
        let row = measure_fresh(lab, &Product::ALL, setup, lab.repeats.div_ceil(2), |server| {
            SET.build(server, "big", lab.size(2_000_000 / GROUP))?;
            Ok(Sample::new(worst_stall(server, command, keys_left)?.as_secs_f64() * 1e3, "ms"))
        })?;
        lab.table.print(name, &row, Target::AtMost(0.05, Baseline::Redis))?;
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
        if is_gone && last_seen.elapsed() > server.lab.duration(0.4) {
            return Ok(worst);
        } else if start.elapsed() > PATIENCE {
            return Err(Error::Unexpected(format!("{command} did not remove the set")));
        } else if !is_gone {
            last_seen = Instant::now();
        }
    }
}
