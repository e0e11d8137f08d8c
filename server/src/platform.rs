//! The process as the engine sees it: its facts, its clocks, and the settings that live in it.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{env, fs, io, process, thread};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::sysinfo::sysinfo;
use nix::sys::time::{TimeVal, TimeValLike};
use nix::sys::utsname::uname;
use rondo_config::Config;
use rondo_net::{Balancer, Listeners, TlsContext, TlsSettings};
use rondo_shard::shared::{CpuTimes, Job, Platform, ProcessInfo, ReconfigureError};

use crate::error::Error;
use crate::tls_reload::TlsReloader;
use crate::workers::Workers;
use crate::{allocator, files, logger};

/// The listeners and their certificates. Clones name the same ones.
#[derive(Clone)]
pub struct Network {
    listeners: Arc<Mutex<Listeners>>,
    pub tls: TlsContext,
    reloader: Arc<TlsReloader>,
}

impl Network {
    pub fn open(config: &Config, balancer: Balancer) -> Result<Network, Error> {
        let (tls, reloader) = (TlsContext::default(), Arc::<TlsReloader>::default());
        reloader.follow(&config.tls, &tls, || {
            load_tls(config, &[]).map(|settings| tls.replace(settings)).map(|_| needs_tls(config))
        })?;
        let mut listeners = Listeners::new(balancer);
        listeners.apply(config)?;
        if listeners.is_empty() {
            return Err(Error::ListensNowhere);
        }
        Ok(Network { listeners: Arc::new(Mutex::new(listeners)), tls, reloader })
    }

    pub fn closed(balancer: Balancer) -> Network {
        let listeners = Arc::new(Mutex::new(Listeners::new(balancer)));
        Network { listeners, tls: TlsContext::default(), reloader: Arc::default() }
    }

    pub fn close(&self) {
        self.listeners().close();
    }

    fn reconfigure(
        &self,
        old: &Config,
        new: &Config,
        named: &[&str],
    ) -> Result<(), ReconfigureError> {
        if !named.iter().any(|name| name.starts_with("tls-")) {
            return self.apply(old, new, named);
        }
        self.reloader
            .follow(&new.tls, &self.tls, || self.apply(old, new, named).map(|()| needs_tls(new)))
    }

    fn apply(&self, old: &Config, new: &Config, named: &[&str]) -> Result<(), ReconfigureError> {
        let first_named = |is_wanted: fn(&str) -> bool| {
            let mut names = rondo_config::DIRECTIVES.iter().map(|row| row.name);
            names.find(|name| is_wanted(name) && named.contains(name))
        };
        let mut listeners = self.listeners();
        let mut old_tls = None;
        if let Some(directive) = first_named(|name| name.starts_with("tls-")) {
            let reason = "Unable to update TLS configuration. Check server logs.";
            let settings =
                load_tls(new, named).map_err(|error| refuse(directive, reason, error))?;
            old_tls = Some(self.tls.replace(settings));
        }
        let listens = |name: &str| matches!(name, "bind" | "port" | "tls-port" | "tcp-keepalive");
        let Some(directive) = first_named(listens) else { return Ok(()) };
        listeners.apply(new).map_err(|error| {
            old_tls.map(|settings| self.tls.replace(settings));
            if let Err(error) = listeners.apply(old) {
                log::warn!("{error}");
            }
            let reason = match directive {
                "bind" => "Failed to bind to specified addresses.",
                _ => "Unable to listen on this port. Check server logs.",
            };
            refuse(directive, reason, error.into())
        })
    }

    fn listeners(&self) -> MutexGuard<'_, Listeners> {
        self.listeners.lock().expect("a panic ends the process")
    }
}

fn needs_tls(config: &Config) -> bool {
    config.tls.port != 0 || config.replication.uses_tls || config.cluster.uses_tls
}

/// A directive that TLS is safe without is only warned of, unless a `CONFIG SET` has `named` it.
fn load_tls(config: &Config, named: &[&str]) -> Result<Option<TlsSettings>, Error> {
    if !needs_tls(config) {
        return Ok(None);
    }
    let (settings, skipped) = TlsSettings::load(&config.tls)?;
    for (directive, error) in skipped {
        if named.contains(&directive) {
            return Err(error.into());
        }
        log::warn!("{error}");
    }
    Ok(Some(settings))
}

/// The client gets Redis's text, and the log gets the cause.
fn refuse(directive: &'static str, reason: &str, cause: Error) -> ReconfigureError {
    log::warn!("{cause}");
    ReconfigureError { directive, reason: reason.to_owned() }
}

/// Makes `config.dir` the working directory, and absolute.
pub fn enter_dir(config: &mut Config) -> Result<(), Error> {
    let entered = env::set_current_dir(&config.dir).and_then(|()| env::current_dir());
    config.dir = entered.map_err(Error::about("enter the directory", &config.dir))?;
    Ok(())
}

/// Tells which lines of the configuration have no effect.
pub fn log_unused_lines(config: &Config) {
    log_ignored(config.ignored.keys().copied());
    config.skipped_lines.iter().for_each(|error| log::warn!("Ignoring a bad value in {error}"));
}

fn log_ignored<'a>(names: impl Iterator<Item = &'a str>) {
    let names: Vec<_> = names.collect();
    if !names.is_empty() {
        log::info!("These directives have no meaning in Rondo: {}", names.join(", "));
    }
}

pub struct Process {
    facts: ProcessInfo,
    network: Network,
    workers: Arc<Workers>,
    /// The processor's own counter where it is steady, which takes a third of the system clock's
    /// time to read.
    clock: quanta::Clock,
    started: u64,
}

impl Process {
    pub fn new(
        network: Network,
        workers: Arc<Workers>,
        multiplexing_api: &str,
        client_capacity: usize,
    ) -> Process {
        let operating_system = uname().map(|name| {
            [name.sysname(), name.release(), name.machine()]
                .map(|field| field.to_string_lossy())
                .join(" ")
        });
        let facts = ProcessInfo {
            id: process::id(),
            executable: env::current_exe().unwrap_or_default().display().to_string(),
            supervisor: None,
            operating_system: operating_system.unwrap_or_default(),
            allocator: allocator::name(),
            multiplexing_api: multiplexing_api.to_owned(),
            system_memory_bytes: system_memory_bytes(),
            client_capacity,
        };
        let clock = quanta::Clock::new();
        Process { facts, network, workers, started: clock.raw(), clock }
    }

    pub fn supervised_by(mut self, supervisor: Option<&'static str>) -> Process {
        self.facts.supervisor = supervisor;
        self
    }
}

fn system_memory_bytes() -> usize {
    sysinfo().map_or(0, |system| system.ram_total() as usize)
}

/// Turns a percentage into bytes, by the cgroup's limit as it is now.
pub fn settle_maxmemory(config: &mut Config) {
    let Some(percent) = config.memory.limit_percent else { return };
    let group_bytes = rondo_cgroup::memory_limit_bytes(Path::new("/")).unwrap_or(u64::MAX);
    let whole_bytes = system_memory_bytes().min(group_bytes as usize);
    config.memory.limit_bytes = whole_bytes * percent / 100;
    log::info!("maxmemory is {percent}% of {whole_bytes} bytes");
}

impl Platform for Process {
    fn facts(&self) -> &ProcessInfo {
        &self.facts
    }

    /// Receive buffers are left out, as the kernel's own socket buffers are. They take 4 MiB on
    /// each core, which on a large machine would fill a small `maxmemory` before any key did.
    fn allocated_bytes(&self) -> usize {
        allocator::allocated_bytes().saturating_sub(rondo_net::receive_buffer_bytes())
    }

    fn resident_bytes(&self) -> usize {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let kibibytes = field.and_then(|field| field.split_whitespace().next()?.parse().ok());
        kibibytes.unwrap_or(0usize) << 10
    }

    fn release_memory(&self) {
        allocator::collect();
    }

    fn cpu_times(&self) -> CpuTimes {
        let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds() as u64);
        getrusage(UsageWho::RUSAGE_SELF).map_or_else(
            |_| CpuTimes::default(),
            |usage| CpuTimes {
                user: duration(usage.user_time()),
                system: duration(usage.system_time()),
            },
        )
    }

    fn monotonic_ns(&self) -> u64 {
        self.clock.delta_as_nanos(self.started, self.clock.raw())
    }

    fn reconfigure(
        &self,
        old: &Config,
        new: &mut Config,
        named: &[&str],
    ) -> Result<(), ReconfigureError> {
        if new.dir != old.dir {
            let refusal =
                |error: Error| ReconfigureError { directive: "dir", reason: error.to_string() };
            enter_dir(new).map_err(refusal)?;
        }
        self.network.reconfigure(old, new, named).inspect_err(|_| {
            if let Err(error) = env::set_current_dir(&old.dir) {
                log::warn!("Could not go back to {}: {error}", old.dir.display());
            }
        })?;
        if named.contains(&"maxmemory") {
            settle_maxmemory(new);
        }
        logger::set_level(new.loglevel);
        log_ignored(new.ignored.keys().copied().filter(|name| named.contains(name)));
        Ok(())
    }

    fn read_file(&self, path: &Path) -> io::Result<Vec<u8>> {
        files::read(path)
    }

    fn read_included(&self, pattern: &Path) -> io::Result<Vec<(std::path::PathBuf, Vec<u8>)>> {
        files::read_included(pattern)
    }

    fn replace_file(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        files::replace(path, content)
    }

    fn run_in_worker(&self, job: Job) {
        self.workers.run(job);
    }

    fn wait_in_worker(&self, wait: &dyn Fn()) {
        self.workers.wait(wait);
    }

    fn sleep(&self, duration: Duration) {
        thread::sleep(duration);
    }
}
