//! A started server's memory, as `/proc` gives it.

use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};

use super::Server;

impl Server {
    pub fn resident_bytes(&self) -> Result<f64> {
        self.status_bytes("VmRSS:")
    }

    pub fn peak_resident_bytes(&self) -> Result<f64> {
        self.status_bytes("VmHWM:")
    }

    fn status_bytes(&self, label: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process()?.id))?;
        bytes_in(&status, label).context("the server has ended")
    }

    /// The memory of the server and of the children that it has forked. Shared pages count once.
    pub fn footprint_bytes(&self) -> Result<f64> {
        let id = self.process()?.id;
        let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?;
        // A child that has just ended has no figures.
        let private_bytes = |child: &str| {
            let figures = fs::read_to_string(format!("/proc/{child}/smaps_rollup")).ok()?;
            bytes_in(&figures, "Private_Dirty:")
        };
        let copied: f64 = children.split_whitespace().filter_map(private_bytes).sum();
        Ok(self.resident_bytes()? + copied)
    }

    /// Waits until resident memory stops falling, because a peer frees its old table only later.
    pub fn resident_bytes_at_rest(&self, interval: Duration) -> Result<f64> {
        let mut bytes = self.resident_bytes()?;
        loop {
            thread::sleep(interval);
            let earlier_bytes = std::mem::replace(&mut bytes, self.resident_bytes()?);
            if bytes >= earlier_bytes {
                return Ok(bytes);
            }
        }
    }
}

/// Reads a line such as `VmRSS: 12 kB` in a file of `/proc`.
pub fn bytes_in(figures: &str, label: &str) -> Option<f64> {
    let line = figures.lines().find_map(|line| line.strip_prefix(label))?;
    Some(1024.0 * line.split_whitespace().next()?.parse::<f64>().ok()?)
}
