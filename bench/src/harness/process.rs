//! A server under measurement: its process, its CPUs, and what it has used.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use nix::time::ClockId;
use nix::unistd::Pid;
use rondo_testkit::{PATIENCE, Port};
use tempfile::TempDir;

use super::client::Client;
use super::cpus::pin;
use super::error::{Error, Result};

const LOG_FILE: &str = "server.log";

/// The servers that run and their folders, by process id, where a signal's handler finds them.
static RUNNING: Mutex<BTreeMap<u32, Running>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Rondo,
    Redis,
    Valkey,
}

impl Product {
    pub const ALL: [Self; 3] = [Self::Rondo, Self::Redis, Self::Valkey];

    /// The directive that gives it more cores.
    pub fn threads_directive(self) -> &'static str {
        if self == Self::Rondo { "shards" } else { "io-threads" }
    }
}

impl fmt::Display for Product {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}"))
    }
}

/// Where a server runs.
pub struct Place<'a> {
    pub dir: TempDir,
    /// Any free one, if there is none.
    pub port: Option<u16>,
    pub server_cpus: &'a [usize],
    pub load_cpus: &'a [usize],
}

/// Dropping it kills the server and removes its folder.
pub struct Process {
    pub product: Product,
    pub port: u16,
    id: u32,
    dir: PathBuf,
    load_cpus: Vec<usize>,
    _reserved_port: Port,
}

struct Running {
    child: Child,
    _dir: TempDir,
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn running() -> MutexGuard<'static, BTreeMap<u32, Running>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes `SIGINT`, `SIGTERM` and `SIGHUP` stop all servers, print `farewell` and end the program.
pub fn stop_servers_on_signal(farewell: &'static str) -> Result<()> {
    let stop = move || {
        // The lock is never given back, so nothing starts or reports the servers' end as a fault.
        let mut servers = running();
        servers.clear();
        let _ = std::io::Write::write_all(&mut std::io::stderr(), farewell.as_bytes());
        std::process::exit(130);
    };
    ctrlc::set_handler(stop).map_err(|error| Error::Unexpected(error.to_string()))
}

impl Process {
    /// Runs `command` on a loopback port, with no snapshots and with `directives` last, and waits
    /// until it is ready. This thread then has the load's CPUs.
    pub fn start(
        product: Product,
        mut command: Command,
        place: Place,
        directives: &[impl AsRef<OsStr>],
    ) -> Result<Self> {
        let (_reserved_port, dir) = (Port::reserve(), place.dir.path().to_owned());
        let port = place.port.unwrap_or(_reserved_port.number());
        let log = File::create(dir.join(LOG_FILE))?;
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", "", "--dir"]);
        command.arg(&dir).args(directives);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        pin(place.server_cpus)?;
        let id = {
            let mut servers = running();
            let child = spawn(&mut command)?;
            let id = child.id();
            servers.insert(id, Running { child, _dir: place.dir });
            id
        };
        let process =
            Self { product, port, id, dir, load_cpus: place.load_cpus.into(), _reserved_port };
        process.pin_load()?;
        process.wait_until_ready()?;
        Ok(process)
    }

    fn wait_until_ready(&self) -> Result<()> {
        let start = Instant::now();
        loop {
            let status = running().get_mut(&self.id).map(|server| server.child.try_wait());
            let has_ended = status.transpose()?.flatten().is_some();
            let log = String::from_utf8_lossy(&fs::read(self.dir.join(LOG_FILE))?).into_owned();
            if has_ended || start.elapsed() > PATIENCE {
                return Err(Error::NotReady { product: self.product, log });
            }
            if log.contains("Ready to accept connections") || log.contains("Sentinel ID is") {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Moves this thread, and whatever it starts, to the CPUs that load this server.
    pub fn pin_load(&self) -> Result<()> {
        pin(&self.load_cpus)
    }

    pub fn client(&self) -> Result<Client> {
        self.pin_load()?;
        Client::connect("127.0.0.1", self.port)
    }

    /// User and system time of all its threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(ClockId::pid_cpu_clock_id(Pid::from_raw(self.id as i32))?.now()?.into())
    }

    pub fn resident_bytes(&self) -> Result<f64> {
        self.status_bytes("VmRSS:")
    }

    pub fn peak_resident_bytes(&self) -> Result<f64> {
        self.status_bytes("VmHWM:")
    }

    fn status_bytes(&self, label: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id))?;
        bytes_in(&status, label).ok_or_else(|| Error::Unexpected("the server has ended".into()))
    }

    /// The memory of the server and of the children that it has forked, with shared pages once.
    pub fn footprint_bytes(&self) -> Result<f64> {
        let id = self.id;
        let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?;
        // A child that has just ended has no figures.
        let private_bytes = |child: &str| {
            let figures = fs::read_to_string(format!("/proc/{child}/smaps_rollup")).ok()?;
            bytes_in(&figures, "Private_Dirty:")
        };
        let copied: f64 = children.split_whitespace().filter_map(private_bytes).sum();
        Ok(self.resident_bytes()? + copied)
    }

    /// Resident bytes once they stop falling: a peer frees its old table some time after a load.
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

impl Drop for Process {
    fn drop(&mut self) {
        running().remove(&self.id);
    }
}

/// Reads a line such as `VmRSS: 12 kB` in a file of `/proc`.
pub fn bytes_in(figures: &str, label: &str) -> Option<f64> {
    let line = figures.lines().find_map(|line| line.strip_prefix(label))?;
    Some(1024.0 * line.split_whitespace().next()?.parse::<f64>().ok()?)
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|cause| Error::Spawn { program: command.get_program().into(), cause })
}
