//! The server of one trial: started for it, or somebody else's.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicU64;

use rondo_bench::harness::client::Client;
use rondo_bench::harness::cpus::pin;
use rondo_bench::harness::process::{Place, Process};
use rondo_bench::{Distribution, Options, Report};
use rondo_testkit::Frame;

use crate::error::{Error, Result, about};
use crate::experiment::{Address, Axis, Case, Experiment, Origin, Recipe};
use crate::host::Host;

/// They change nothing, though servers do not flag them as read-only.
const HARMLESS: [&str; 4] = ["PING", "ECHO", "MULTI", "EXEC"];

pub struct Subject {
    pub client: Client,
    pub process: Option<Process>,
    /// Whether there are too few CPUs to give the server and the load their own.
    pub shares_cpus: bool,
    /// The load of the case.
    pub load: Options,
}

impl Subject {
    /// A server that is started gets a new folder in `dir`.
    pub fn open(experiment: &Experiment, case: &Case, host: &Host, dir: &Path) -> Result<Self> {
        let load = load_of(experiment, case);
        match &experiment.server_of(case).origin {
            Origin::Started(recipe) => Self::start(recipe, case, load, host, dir),
            Origin::Foreign(address) => {
                pin(&host.cpus)?;
                let setup = credentials(address)?.iter().map(shell_words::join).collect();
                let load =
                    Options { host: address.host.clone(), port: address.port, setup, ..load };
                Ok(Self { client: connect(address)?, process: None, shares_cpus: false, load })
            }
        }
    }

    fn start(recipe: &Recipe, case: &Case, load: Options, host: &Host, dir: &Path) -> Result<Self> {
        let shares_cpus = case.count(Axis::Shards).unwrap_or(1) + load.threads > host.usable_cpus;
        let (server_cpus, load_cpus) = if shares_cpus {
            (&host.cpus[..], &host.cpus[..])
        } else {
            host.cpus.split_at(host.cpus.len() - load.threads as usize)
        };
        let dir = tempfile::TempDir::with_prefix_in("server-", dir).map_err(about(dir))?;
        let directives = recipe.directives_for(case).into_iter();
        let arguments: Vec<_> =
            directives.flat_map(|(name, value)| [format!("--{name}"), value]).collect();
        let place = Place { dir, port: None, server_cpus, load_cpus };
        let process =
            Process::start(recipe.product, Command::new(locate(recipe)?), place, &arguments)?;
        let load = Options { port: process.port, ..load };
        Ok(Self { client: process.client()?, process: Some(process), shares_cpus, load })
    }

    /// Runs each template once for every index below `keys`.
    pub fn fill(&self, templates: &[String], keys: u64) -> Result<()> {
        templates.iter().try_for_each(|template| {
            let commands = vec![template.clone()];
            send(&Options { fill: true, keys, commands, ..self.bulk_load() }).map(drop)
        })
    }

    /// A count and not a time, so that slow servers and fast ones start equally warm.
    pub fn warm_up(&self, operations: u64) -> Result<()> {
        if operations > 0 {
            send(&Options { operations: Some(operations), seed: 0, ..self.bulk_load() })?;
        }
        Ok(())
    }

    /// Quick, and with too few bytes in flight to show in the server's memory.
    fn bulk_load(&self) -> Options {
        let depth = ((64 << 10) / self.load.value_size.max(1)).clamp(1, 64);
        Options { connections: 2, threads: 1, depth, rate: None, ..self.load.clone() }
    }
}

fn load_of(experiment: &Experiment, case: &Case) -> Options {
    let count = |axis| case.count(axis).expect("every case has the settings of its load");
    let skew = case.number(Axis::Skew).unwrap_or(0.0);
    Options {
        connections: count(Axis::Connections),
        threads: experiment.method.load_threads.min(count(Axis::Connections)),
        depth: count(Axis::Depth),
        keys: experiment.method.keys,
        value_size: count(Axis::ValueSize),
        commands: experiment.mix_of(case).into(),
        distribution: if skew > 0.0 { Distribution::Zipf } else { Distribution::Uniform },
        zipf_exponent: skew,
        rate: case.count(Axis::Rate).map(|rate| rate as f64),
        seconds: experiment.method.seconds,
        timeout_seconds: 60.0,
        ..Options::default()
    }
}

/// Figures from error replies would mean nothing, so those end the trial.
pub fn send(load: &Options) -> Result<Report> {
    let report = rondo_bench::run(load, &AtomicU64::new(0))?;
    report.check()?;
    Ok(report)
}

pub fn locate(recipe: &Recipe) -> Result<PathBuf> {
    which::which(&recipe.program).map_err(|_| {
        let (program, option) =
            (recipe.program.display(), recipe.product.to_string().to_lowercase());
        Error::Impossible(format!(
            "cannot find the program {program}; give its path with --{option}"
        ))
    })
}

/// The `AUTH` command, if the server needs one.
fn credentials(address: &Address) -> Result<Option<Vec<String>>> {
    let Some(variable) = &address.password_env else { return Ok(None) };
    let password = env::var(variable)
        .map_err(|error| Error::Impossible(format!("no password in {variable}: {error}")))?;
    Ok(Some(["AUTH".into()].into_iter().chain(address.user.clone()).chain([password]).collect()))
}

fn connect(address: &Address) -> Result<Client> {
    let mut client = Client::connect(&address.host, address.port)?;
    if let Some(command) = credentials(address)? {
        client.call_as("AUTH", &command)?;
    }
    Ok(client)
}

/// The first command in `templates` that the server does not flag as read-only.
pub fn first_write(address: &Address, templates: Vec<String>) -> Result<Option<String>> {
    let mut client = connect(address)?;
    for name in rondo_bench::command_names(&Options { commands: templates, ..Options::default() })?
    {
        let reply = client.call_as("COMMAND INFO", &["COMMAND", "INFO", &name])?;
        let flags = items(&reply).first().and_then(|row| items(row).get(2));
        let is_read =
            flags.is_some_and(|flags| items(flags).contains(&Frame::Status("readonly".into())));
        if !is_read && !HARMLESS.contains(&name.to_ascii_uppercase().as_str()) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

fn items(frame: &Frame) -> &[Frame] {
    if let Frame::Array(items) = frame { items } else { &[] }
}
