//! The process that a simulated server believes it runs in.

use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rondo_config::settings::Settings;
use rondo_config::{Config, Permission};
use rondo_engine::Server;
use rondo_engine::io::Waker;
use rondo_shard::shared::{CpuTimes, Job, Platform, ProcessInfo, ReconfigureError};

use crate::driver::MemoryDriver;
use crate::scheduler;

const START_US: u64 = 1_700_000_000_000_000;

/// A server with a clock, and a driver for each core.
pub struct SimulatedServer {
    pub server: Arc<Server>,
    /// It never steps, and the cores' polls wait on it.
    pub clock_us: Arc<AtomicU64>,
    /// How far the wall clock, which the server reads, is ahead of that.
    pub wall_offset_us: Arc<AtomicI64>,
    pub drivers: Vec<MemoryDriver>,
    /// The jobs that wait for a worker.
    pub jobs: Jobs,
}

#[derive(Clone, Default)]
pub struct Jobs(Arc<Mutex<Vec<Job>>>);

impl Jobs {
    /// Runs the job that `choose` picks, given their number, and returns whether there was any.
    pub fn run_one(&self, choose: impl FnOnce(usize) -> usize) -> bool {
        let mut jobs = self.0.lock().expect("no core panics with the lock");
        let index = (!jobs.is_empty()).then(|| choose(jobs.len()));
        let job = index.map(|index| jobs.remove(index));
        drop(jobs);
        job.map(|job| job()).is_some()
    }
}

impl SimulatedServer {
    pub fn new(
        shards: usize,
        offload_threshold_us: i64,
        ring_capacity: usize,
        seed: u64,
    ) -> SimulatedServer {
        let config = Config {
            shards,
            offload_threshold_us,
            save: Vec::new(),
            enable_debug_command: Permission::Yes,
            ..Config::default()
        };
        SimulatedServer::with_settings(Server::first_settings(config), ring_capacity, seed)
    }

    pub fn with_settings(settings: Settings, ring_capacity: usize, seed: u64) -> SimulatedServer {
        rondo_admin::install_commands();
        let shards = settings.config.shards;
        let clock_us = Arc::new(AtomicU64::new(START_US));
        let wall_offset_us = Arc::default();
        let drivers: Vec<_> =
            (0..shards).map(|_| MemoryDriver::new(&clock_us, &wall_offset_us)).collect();
        let wakers =
            drivers.iter().map(|driver| Box::new(driver.clone()) as Box<dyn Waker>).collect();
        let facts = ProcessInfo { client_capacity: usize::MAX, ..ProcessInfo::default() };
        let jobs = Jobs::default();
        let process = Box::new(Process(facts, jobs.clone()));
        let server = Server::with_ring(settings, wakers, process, seed, ring_capacity);
        SimulatedServer { server, clock_us, wall_offset_us, drivers, jobs }
    }
}

struct Process(ProcessInfo, Jobs);

impl Platform for Process {
    fn facts(&self) -> &ProcessInfo {
        &self.0
    }

    fn allocated_bytes(&self) -> usize {
        0
    }

    fn resident_bytes(&self) -> usize {
        0
    }

    fn cpu_times(&self) -> CpuTimes {
        CpuTimes::default()
    }

    /// The engine asks between commands, so other cores get to run while this one holds shards.
    fn monotonic_ns(&self) -> u64 {
        scheduler::yield_now();
        0
    }

    fn reconfigure(&self, _: &Config, _: &mut Config, _: &[&str]) -> Result<(), ReconfigureError> {
        Ok(())
    }

    fn read_file(&self, _: &std::path::Path) -> std::io::Result<Vec<u8>> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    fn replace_file(&self, _: &std::path::Path, _: &[u8]) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    fn run_in_worker(&self, job: Job) {
        self.1.0.lock().expect("no core panics with the lock").push(job);
    }

    /// A job runs within one step, so it cannot wait.
    fn wait_in_worker(&self, _: &dyn Fn()) {}

    fn sleep(&self, _: Duration) {
        scheduler::yield_now();
    }
}
