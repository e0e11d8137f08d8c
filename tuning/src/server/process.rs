//! Keeps the processes of all started servers in one place, so that a signal can stop them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rondo_harness::{PATIENCE, READY_MESSAGE, ServerProcess};

/// A peer's Sentinel prints this in place of [`READY_MESSAGE`].
const SENTINEL_READY_MESSAGE: &str = "Sentinel ID is";

static PROCESSES: Mutex<BTreeMap<u32, ServerProcess>> = Mutex::new(BTreeMap::new());

fn processes() -> MutexGuard<'static, BTreeMap<u32, ServerProcess>> {
    PROCESSES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes `SIGINT`, `SIGTERM` and `SIGHUP` stop all servers, print `message` and end the program.
pub fn stop_servers_on_signal(message: &'static str) -> Result<()> {
    Ok(ctrlc::set_handler(move || {
        // The lock is held until the exit, so that no other thread starts another server.
        let mut processes = processes();
        processes.clear();
        let _ = io::stderr().write_all(message.as_bytes());
        std::process::exit(130);
    })?)
}

/// Dropping it kills the server and removes its folder.
pub struct RunningServer {
    pub id: u32,
    pub dir: PathBuf,
}

impl RunningServer {
    /// `spawn` runs under the lock, so that a signal cannot miss the new process.
    pub(super) fn register(spawn: impl FnOnce() -> Result<ServerProcess>) -> Result<Self> {
        let mut processes = processes();
        let process = spawn()?;
        let (id, dir) = (process.child.id(), process.dir.path().into());
        processes.insert(id, process);
        Ok(Self { id, dir })
    }

    pub(super) fn wait_until_ready(&self) -> Result<()> {
        let start = Instant::now();
        loop {
            thread::sleep(Duration::from_millis(5));
            let mut processes = processes();
            let process = processes.get_mut(&self.id).expect("it is registered until its drop");
            match process.has_logged(&[READY_MESSAGE, SENTINEL_READY_MESSAGE]) {
                Ok(true) => return Ok(()),
                Ok(false) if start.elapsed() < PATIENCE => {}
                _ => bail!("the server did not get ready; its log:\n{}", process.log()),
            }
        }
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        let mut processes = processes();
        // The server is killed under the lock, so that a signal cannot end the program before that.
        drop(processes.remove(&self.id));
    }
}
