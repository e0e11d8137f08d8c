//! A server under measurement: its process, its CPUs, and what it has used.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::time::ClockId;
use nix::unistd::Pid;
use rondo_testkit::{PATIENCE, Port};
use tempfile::TempDir;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::lab::Lab;

const LOG_FILE: &str = "server.log";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Rondo,
    Redis,
    Valkey,
}

impl Product {
    pub const ALL: [Self; 3] = [Self::Rondo, Self::Redis, Self::Valkey];
}

impl fmt::Display for Product {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}"))
    }
}

/// How servers are started.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub shards: usize,
    /// The peers' `io-threads`.
    pub io_threads: usize,
    /// Whether server and load both get both CPUs, and not one each.
    pub shares_cpus: bool,
    /// Further arguments, for every product.
    pub directives: &'a [&'a str],
}

impl Setup<'_> {
    pub const PINNED: Self = Self { shards: 1, io_threads: 1, shares_cpus: false, directives: &[] };
    pub const TWO_SHARDS: Self = Self { shards: 2, shares_cpus: true, ..Self::PINNED };
}

/// Dropping it kills it.
pub struct Server<'a> {
    pub lab: &'a Lab<'a>,
    pub product: Product,
    pub port: u16,
    process: Child,
    load_cpus: &'a [usize],
    dir: TempDir,
    _reserved_port: Option<Port>,
}

impl<'a> Server<'a> {
    pub fn start(lab: &'a Lab, product: Product, setup: Setup) -> Result<Self> {
        Self::start_with(lab, product, setup, |command, _| {
            match product {
                Product::Rondo => command.args(["--shards", &setup.shards.to_string()]),
                _ => command.args(["--io-threads", &setup.io_threads.to_string()]),
            };
            Ok(())
        })
    }

    /// Starts a Sentinel on both CPUs, with `statements` as its file.
    pub fn start_sentinel(lab: &'a Lab, product: Product, statements: &str) -> Result<Self> {
        Self::start_with(lab, product, Setup::TWO_SHARDS, |command, dir| {
            let file = dir.join("sentinel.conf");
            command.arg(&file).arg("--sentinel");
            Ok(fs::write(file, statements)?)
        })
    }

    /// `lead` adds the first arguments, and is given the server's directory.
    fn start_with(
        lab: &'a Lab,
        product: Product,
        setup: Setup,
        lead: impl FnOnce(&mut Command, &Path) -> Result<()>,
    ) -> Result<Self> {
        let (server_cpus, load_cpus) =
            if setup.shares_cpus { (&lab.cpus[..], &lab.cpus[..]) } else { lab.cpus.split_at(1) };
        let (port, _reserved_port) = lab.next_port();
        let dir = TempDir::new()?;
        let mut command = Command::new(lab.server_program(product));
        lead(&mut command, dir.path())?;
        confine(&mut command, port, dir.path())?;
        pin(server_cpus)?;
        let process = spawn(command.args(setup.directives))?;
        let mut server = Self { lab, product, port, process, load_cpus, dir, _reserved_port };
        server.pin_load()?;
        server.wait_until_ready()?;
        Ok(server)
    }

    fn wait_until_ready(&mut self) -> Result<()> {
        let start = Instant::now();
        loop {
            let has_ended = self.process.try_wait()?.is_some();
            let log =
                String::from_utf8_lossy(&fs::read(self.dir.path().join(LOG_FILE))?).into_owned();
            if has_ended || start.elapsed() > PATIENCE {
                return Err(Error::NotReady { product: self.product, log });
            }
            if log.contains("Ready to accept connections") || log.contains("Sentinel ID is") {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Moves this thread, and whatever it starts, to the CPUs that load this server.
    pub fn pin_load(&self) -> Result<()> {
        pin(self.load_cpus)
    }

    pub fn client(&self) -> Result<Client> {
        self.pin_load()?;
        Client::connect(self.port)
    }

    /// User and system time of all its threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(ClockId::pid_cpu_clock_id(Pid::from_raw(self.process.id() as i32))?.now()?.into())
    }

    pub fn resident_bytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let kibibytes = line.and_then(|line| line.split_whitespace().next()?.parse::<f64>().ok());
        Ok(1024.0 * kibibytes.ok_or_else(|| Error::Unexpected("the server has ended".into()))?)
    }

    /// The memory of the server and of the children that it has forked, with shared pages once.
    pub fn footprint_bytes(&self) -> Result<f64> {
        let id = self.process.id();
        let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?;
        // A child that has just ended has no figures.
        let private_kibibytes = |child: &str| {
            let figures = fs::read_to_string(format!("/proc/{child}/smaps_rollup")).ok()?;
            let line = figures.lines().find_map(|line| line.strip_prefix("Private_Dirty:"))?;
            line.split_whitespace().next()?.parse::<f64>().ok()
        };
        let copied: f64 = children.split_whitespace().filter_map(private_kibibytes).sum();
        Ok(self.resident_bytes()? + 1024.0 * copied)
    }

    /// Resident bytes once they stop falling: a peer frees its old table some time after a load.
    pub fn settled_resident_bytes(&self) -> Result<f64> {
        let mut bytes = self.resident_bytes()?;
        loop {
            thread::sleep(self.lab.duration(0.25));
            let earlier_bytes = std::mem::replace(&mut bytes, self.resident_bytes()?);
            if bytes >= earlier_bytes {
                return Ok(bytes);
            }
        }
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        // Both fail only if the process is already gone.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Keeps a server to a loopback port and to `dir`, where its log goes too.
fn confine(command: &mut Command, port: u16, dir: &Path) -> Result<()> {
    let log = File::create(dir.join(LOG_FILE))?;
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", "", "--dir"]);
    command.arg(dir).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    Ok(())
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|cause| Error::Spawn { program: command.get_program().into(), cause })
}

/// Threads and processes inherit the CPUs of the thread that starts them.
fn pin(cpus: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| set.set(cpu))?;
    Ok(sched_setaffinity(Pid::from_raw(0), &set)?)
}
