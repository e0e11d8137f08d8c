//! How long the data folder takes to make an append durable.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::statfs::{TMPFS_MAGIC, statfs};

use super::Finding;
use crate::statistics::Statistics;
use crate::units::{count, microseconds};

const MOST_SYNCS: usize = 50;
const MOST_TIME: Duration = Duration::from_secs(1);
const SLOW_US: f64 = 2000.0;

pub fn fsync(dir: &Path) -> Finding {
    let times = match time_appends(dir) {
        Ok(times) => times,
        Err(error) => {
            return Finding::new("fsync", format!("cannot write in {dir:?}: {error}")).warn_if(
                true,
                "A server with this folder could not save.",
                "Pass the data folder as --dir, as the user that runs the server.",
            );
        }
    };
    let (median, worst) = (microseconds(times.median), microseconds(times.greatest));
    let rate = count(1e6 / times.median);
    Finding::new("fsync", format!("{median} in {dir:?}, and {worst} at worst"))
        .warn_if(
            statfs(dir).is_ok_and(|system| system.filesystem_type() == TMPFS_MAGIC),
            "The folder is in memory, so nothing in it survives a reboot.",
            "Put dir on a disk.",
        )
        .warn_if(
            times.median > SLOW_US,
            &format!("Under appendfsync always, a connection is held to {rate} writes a second."),
            "Use appendfsync everysec, pipeline the writes, or move dir to a local SSD.",
        )
}

/// The file has no name, so nothing is left behind however this ends.
fn time_appends(dir: &Path) -> io::Result<Statistics> {
    let (mut file, begun, mut times_us) = (tempfile::tempfile_in(dir)?, Instant::now(), Vec::new());
    while times_us.is_empty() || (times_us.len() < MOST_SYNCS && begun.elapsed() < MOST_TIME) {
        let start = Instant::now();
        file.write_all(&[b'x'; 256])?;
        file.sync_data()?;
        times_us.push(start.elapsed().as_secs_f64() * 1e6);
    }
    Ok(Statistics::of(times_us).expect("there is at least one"))
}
