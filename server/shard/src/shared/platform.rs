//! What the server needs from its process. The binary and the simulator implement it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rondo_config::Config;

/// Processor time that a process has used.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuTimes {
    pub user: Duration,
    pub system: Duration,
}

/// What stays the same for as long as the process runs.
#[derive(Clone, Debug, Default)]
pub struct ProcessInfo {
    pub id: u32,
    pub executable: String,
    /// The service manager that is told when the server is ready.
    pub supervisor: Option<&'static str>,
    /// The kernel's name, release and machine type.
    pub operating_system: String,
    pub allocator: String,
    /// The kernel interface behind the sockets.
    pub multiplexing_api: String,
    pub system_memory_bytes: usize,
    /// The most connections that the limit on file descriptors leaves room for.
    pub client_capacity: usize,
}

/// Why the process cannot take on new settings.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct ReconfigureError {
    pub directive: &'static str,
    pub reason: String,
}

pub type Job = Box<dyn FnOnce() + Send>;

/// The process that the server runs in, as `INFO` reports it.
pub trait Platform: Send + Sync {
    fn facts(&self) -> &ProcessInfo;

    /// Bytes that the allocator has handed out and not got back, over all threads.
    fn allocated_bytes(&self) -> usize;

    fn resident_bytes(&self) -> usize;

    /// Gives the memory that the calling thread has freed back to the system, where that is
    /// possible.
    fn release_memory(&self) {}

    fn cpu_times(&self) -> CpuTimes;

    /// Nanoseconds since some fixed moment, cheap enough to time every command.
    fn monotonic_ns(&self) -> u64;

    /// Puts the listeners, certificates, log level and working directory of `new` in force, for
    /// a `CONFIG SET` that named these directives. After a refusal, `old` is still in force.
    /// Makes `new.dir` absolute.
    fn reconfigure(
        &self,
        old: &Config,
        new: &mut Config,
        named: &[&str],
    ) -> Result<(), ReconfigureError>;

    fn read_file(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// The name and content of each file that an `include` of `pattern` gives at a start.
    fn read_included(&self, pattern: &Path) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
        Ok(vec![(pattern.to_owned(), self.read_file(pattern)?)])
    }

    /// Gives a file new content, durably. Where its folder allows, that is done wholly or not at all.
    fn replace_file(&self, path: &Path, content: &[u8]) -> io::Result<()>;

    /// Has `job` run soon, on a thread that is no core.
    fn run_in_worker(&self, job: Job);

    /// Calls `wait`, which blocks until a client has read, if the calling job may block.
    fn wait_in_worker(&self, wait: &dyn Fn());

    /// Holds up the calling thread, for `DEBUG SLEEP`.
    fn sleep(&self, duration: Duration);
}
