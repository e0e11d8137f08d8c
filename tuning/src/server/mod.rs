//! A server under measurement: how it is started or reached, loaded and timed.

mod memory;
mod process;

use std::ffi::OsStr;
use std::process::Command;
use std::sync::atomic::AtomicU64;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::time::ClockId;
use nix::unistd::Pid;
use rondo_bench::{Options, Report};
use rondo_harness::{Client, PATIENCE, Port, ServerProcess};
use tempfile::TempDir;

pub use memory::bytes_in;
pub use process::{RunningServer, stop_servers_on_signal};

use crate::cpus::pin;
use crate::experiment::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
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

/// Where a server runs.
pub struct Placement<'a> {
    pub dir: TempDir,
    /// With 0 it gets any free port.
    pub port: u16,
    pub cpus: &'a [usize],
    /// The load gets this many of the last CPUs to itself. With 0 it shares all with the server.
    pub load_cpu_count: usize,
}

/// Dropping it kills the server, unless somebody else started that.
pub struct Server {
    host: String,
    pub port: u16,
    auth_command: Option<Vec<String>>,
    load_cpus: Vec<usize>,
    process: Option<RunningServer>,
}

/// What a server did under one load.
pub struct Work {
    pub report: Report,
    pub cpu_time: Duration,
}

impl Work {
    /// The server's CPU time for each operation.
    pub fn cpu_us_each(&self) -> f64 {
        self.cpu_time.as_secs_f64() * 1e6 / self.report.operations as f64
    }
}

/// Runs `rondo-bench`. A wrong reply is an error, because the figures would mean nothing.
pub fn run_load(load: &Options) -> Result<Report> {
    let report = rondo_bench::run(load, &AtomicU64::new(0))?;
    report.check()?;
    Ok(report)
}

fn bulk(load: &Options) -> Options {
    // So few bytes are in flight that they do not show in the server's memory.
    let depth = ((64 << 10) / load.value_size.max(1)).clamp(1, 64);
    Options { connections: 2, threads: 1, depth, rate: None, ..load.clone() }
}

impl Server {
    /// Starts a server and waits until it is ready. This thread is then on the load's CPUs.
    pub fn start(
        command: Command,
        Placement { dir, port, cpus, load_cpu_count }: Placement,
        directives: &[impl AsRef<OsStr>],
    ) -> Result<Self> {
        let (server_cpus, other_cpus) = cpus.split_at(cpus.len() - load_cpu_count);
        let load_cpus = if other_cpus.is_empty() { cpus } else { other_cpus }.to_vec();
        let reserved = Port::reserve(port).with_context(|| format!("cannot use port {port}"))?;
        let (host, port) = ("127.0.0.1".into(), reserved.number);
        pin(server_cpus)?;
        let process =
            RunningServer::register(|| ServerProcess::spawn(command, reserved, dir, directives))?;
        pin(&load_cpus)?;
        process.wait_until_ready()?;
        Ok(Self { host, port, auth_command: None, load_cpus, process: Some(process) })
    }

    /// Refers to a server that somebody else runs.
    pub fn external(address: &Address, load_cpus: &[usize]) -> Result<Self> {
        let (host, port, load_cpus) = (address.host.clone(), address.port, load_cpus.into());
        Ok(Self { host, port, auth_command: address.auth_command()?, load_cpus, process: None })
    }

    pub fn process(&self) -> Result<&RunningServer> {
        self.process.as_ref().context("somebody else started this server")
    }

    /// Moves this thread, and whatever it starts, to the CPUs that load this server.
    pub fn pin_load(&self) -> Result<()> {
        pin(&self.load_cpus)
    }

    pub fn client(&self) -> Result<Client> {
        self.pin_load()?;
        let mut client = Client::connect(&self.host, self.port)
            .with_context(|| format!("cannot connect to {}:{}", self.host, self.port))?;
        if let Some(command) = &self.auth_command {
            client.call_as("AUTH", command)?;
        }
        Ok(client)
    }

    /// Gives `load` this server's address and password.
    pub fn addressed(&self, load: Options) -> Options {
        let setup = self.auth_command.iter().map(shell_words::join).chain(load.setup).collect();
        Options { host: self.host.clone(), port: self.port, setup, ..load }
    }

    /// Runs each `fill` template once for every key of `load`, and then `warmup_operations` of the
    /// load itself. The warm-up is a count, so that slow servers and fast ones start equally warm.
    pub fn prepare(&self, load: &Options, fill: &[String], warmup_operations: u64) -> Result<()> {
        self.pin_load()?;
        for template in fill {
            run_load(&Options { fill: true, commands: vec![template.clone()], ..bulk(load) })?;
        }
        if warmup_operations > 0 { self.warm_up(load, warmup_operations, 0) } else { Ok(()) }
    }

    /// Runs so many operations of `load`, as fast as they go.
    pub fn warm_up(&self, load: &Options, operations: u64, seed: u64) -> Result<()> {
        run_load(&Options { operations: Some(operations), seed, ..bulk(load) }).map(drop)
    }

    /// Makes a cluster node the master of all slots, and waits until it serves them.
    pub fn take_all_slots(&self) -> Result<()> {
        let (mut client, start) = (self.client()?, Instant::now());
        client.call("CLUSTER ADDSLOTSRANGE 0 16383")?;
        while !client.text("CLUSTER INFO")?.contains("cluster_state:ok") {
            ensure!(start.elapsed() < PATIENCE, "the cluster did not come up");
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Takes the CPU time that the server spends while `load` runs.
    pub fn measure(&self, load: impl FnOnce() -> Result<Report>) -> Result<Work> {
        self.pin_load()?;
        let before = self.cpu_time()?;
        let report = load()?;
        Ok(Work { report, cpu_time: self.cpu_time()?.saturating_sub(before) })
    }

    /// The user and system time of all its threads. It is zero if an external server hides it.
    pub fn cpu_time(&self) -> Result<Duration> {
        if let Some(process) = &self.process {
            return Ok(ClockId::pid_cpu_clock_id(Pid::from_raw(process.id as i32))?.now()?.into());
        }
        let mut client = self.client()?;
        let seconds = ["used_cpu_sys", "used_cpu_user"].iter().flat_map(|name| client.info(name));
        Ok(Duration::try_from_secs_f64(seconds.sum()).unwrap_or_default())
    }
}
