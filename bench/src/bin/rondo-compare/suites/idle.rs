//! What a server costs while nobody asks it anything.

use std::thread;
use std::time::Instant;

use rondo_bench::Options;

use super::Suite;
use crate::error::Result;
use crate::lab::Lab;
use crate::row::{Baseline, Sample, Target};
use crate::server::Setup;

pub const SUITE: Suite =
    Suite { name: "idle", about: "CPU use with keys but no requests, four shards", run };

fn run(lab: &Lab) -> Result<()> {
    let servers = lab.start_all(Setup { shards: 4, ..Setup::TWO_SHARDS }, |server| {
        // Deadlines give background expiry something to watch.
        let load = server.load_of("SET __key__ __value__ EX 86400 => OK");
        server.fill(Options { keys: lab.size(100_000), ..load }).map(drop)
    })?;
    lab.compare("share of one CPU", &servers, Target::AtMost(1.0, Baseline::Absolute), |server| {
        let (start, before) = (Instant::now(), server.cpu_time()?);
        thread::sleep(lab.duration(0.4));
        let share = (server.cpu_time()? - before).div_duration_f64(start.elapsed());
        Ok(Sample::new(100.0 * share, "%"))
    })
}
