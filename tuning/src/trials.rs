//! Makes the trials that the trial log lacks, and shows the progress.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use rondo_bench::Options;
use rondo_harness::Port;
use tempfile::TempDir;

use crate::case_result::CaseResult;
use crate::experiment::{Axis, Case, Experiment, ServerKind, ServerSpec};
use crate::host::Host;
use crate::info::Info;
use crate::measurement::Measurement;
use crate::server::{Placement, Server};
use crate::trial_log::{TrialLog, digest};
use crate::units;
use crate::warmup::Warmup;

pub struct Trials<'a> {
    pub experiment: &'a Experiment,
    pub host: &'a Host,
    pub output: PathBuf,
    /// The digest of each server, by its place in the experiment.
    servers: Vec<String>,
    log: TrialLog,
    bar: ProgressBar,
}

impl<'a> Trials<'a> {
    /// Each `task` has a log of its own.
    pub fn new(
        experiment: &'a Experiment,
        host: &'a Host,
        output: PathBuf,
        task: &str,
        restart: bool,
    ) -> Result<Self> {
        let servers = experiment.servers.iter().map(server_digest).collect::<Result<Vec<_>>>()?;
        fs::create_dir_all(&output).with_context(|| output.display().to_string())?;
        let path = output.join(format!("{task}.trials"));
        let log = TrialLog::open(&path, digest((experiment, &servers, host)), restart)?;
        for server in &experiment.servers {
            if let ServerKind::Started(launch) = &server.kind
                && !launch.left_out.is_empty()
            {
                let names = Vec::from_iter(launch.left_out.iter().map(String::as_str)).join(", ");
                eprintln!("{} runs without these directives of its file: {names}", server.name);
            }
        }
        if log.has_changed {
            eprintln!(
                "The experiment, a server's program or the host has changed since the last run. \
                 Only trials that the change does not touch are kept."
            );
        }
        Ok(Self { experiment, host, output, servers, log, bar: ProgressBar::hidden() })
    }

    /// Starts a bar for so many trials, which is drawn if standard error is a terminal.
    pub fn start_progress(&mut self, trials: usize) {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left  {wide_msg}");
        self.bar =
            ProgressBar::new(trials as u64).with_style(style.expect("the template is valid"));
    }

    pub fn end_progress(&self) {
        self.bar.finish_and_clear();
    }

    pub fn say(&self, line: &str) {
        self.bar.suspend(|| eprintln!("{line}"));
    }

    /// Starts the server of a case in a new folder, unless somebody else runs it.
    pub fn server(&self, case: &Case) -> Result<Server> {
        let launch = match &self.experiment.server_of(case).kind {
            ServerKind::Started(launch) => launch,
            ServerKind::External(address) => return Server::external(address, &self.host.cpus),
        };
        let threads = self.experiment.load_of(case).threads as usize;
        let placement = Placement {
            dir: TempDir::with_prefix_in("server-", &self.output)?,
            port: 0,
            cpus: &self.host.cpus,
            load_cpu_count: if self.shares_cpus(case) { 0 } else { threads },
        };
        let (command, mut arguments) = (Command::new(launch.locate()?), launch.arguments_for(case));
        let bus = case.text(Axis::Cluster).map(|_| Port::reserve(0)).transpose()?;
        arguments
            .extend(bus.iter().flat_map(|bus| ["--cluster-port".into(), bus.number.to_string()]));
        let server = Server::start(command, placement, &arguments)?;
        // Some systems install Valkey as redis-server, and the report must not call it Redis.
        let version = Info(server.client()?.text("INFO server")?).version();
        ensure!(
            version.starts_with(&launch.product.to_string()),
            "{} is {version}, not {}",
            launch.program.display(),
            launch.product
        );
        if bus.is_some() {
            server.take_all_slots()?;
        }
        Ok(server)
    }

    /// Whether there are too few CPUs to give a started server and the load their own.
    fn shares_cpus(&self, case: &Case) -> bool {
        let threads = self.experiment.load_of(case).threads;
        case.count(Axis::Shards).is_some_and(|shards| shards + threads > self.host.usable_cpus)
    }

    fn key(&self, case: &Case, repeat: usize) -> String {
        let Self { experiment, host, .. } = self;
        let name = &experiment.server_of(case).name;
        let server =
            experiment.servers.iter().zip(&self.servers).find(|entry| entry.0.name == *name);
        digest((server, host, &experiment.method, experiment.mix_of(case), case, repeat))
    }

    pub fn is_done(&self, case: &Case, repeat: usize) -> bool {
        self.log.get(&self.key(case, repeat)).is_some()
    }

    /// Measures one repeat of a case, unless that is done.
    pub fn trial(&mut self, case: &Case, repeat: usize, label: &str) -> Result<()> {
        if self.is_done(case, repeat) {
            return Ok(());
        }
        self.bar.set_message(label.to_owned());
        let measurement = self
            .measure(case, repeat)
            .inspect_err(|_| self.end_progress())
            .context(label.to_owned())?;
        let rate = units::count(measurement.operations_per_second);
        let p99 = units::microseconds(measurement.latency_us_at(99.0));
        self.log.add(self.key(case, repeat), measurement)?;
        self.bar.inc(1);
        let (done, total) = (self.bar.position(), self.bar.length().unwrap_or(0));
        self.say(&format!("[{done}/{total}] {label}: {rate}/s, p99 {p99}"));
        Ok(())
    }

    fn measure(&self, case: &Case, repeat: usize) -> Result<Measurement> {
        let (method, server) = (&self.experiment.method, self.server(case)?);
        let load = server.addressed(self.experiment.load_of(case));
        server.prepare(&load, &method.fill, 0)?;
        let warmup = Warmup::run(&server, &load, method)?;
        let load = Options { seed: repeat as u64 + 1, ..load };
        let io_threads = case.count(Axis::Shards).unwrap_or(1);
        let measurement = Measurement::take(&server, &load, &warmup, self.host, io_threads)?;
        Ok(Measurement { shares_cpus: self.shares_cpus(case), ..measurement })
    }

    /// The repeats of a case that are done.
    pub fn result(&self, case: &Case) -> CaseResult {
        let trial = |repeat| self.log.get(&self.key(case, repeat)).cloned();
        CaseResult {
            case: case.clone(),
            trials: (0..self.experiment.repeats).filter_map(trial).collect(),
        }
    }
}

/// The digest covers the program's size and age, so that a new build is measured again.
fn server_digest(server: &ServerSpec) -> Result<String> {
    let ServerKind::Started(launch) = &server.kind else { return Ok(digest(server)) };
    let program = fs::metadata(launch.locate()?)?;
    Ok(digest((server, program.len(), program.modified()?)))
}
