//! `rondo-tune`: finds what a machine can hold, and with which settings.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser};
use rondo_tune::experiment::{Defaults, Experiment};
use rondo_tune::host::Host;
use rondo_tune::server::{Product, stop_servers_on_signal};
use rondo_tune::trials::Trials;
use rondo_tune::{capacity, doctor, inspect, sweep};

const INTERRUPTED: &str = "\nrondo-tune: interrupted. The same command resumes.\n";

/// Finds what a machine can hold, and with which settings
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Read the host's settings, and say what each fault costs and how to fix it
    Doctor {
        /// The data folder, whose fsync is timed
        #[arg(long, default_value = ".")]
        dir: PathBuf,
        /// Print the findings as JSON
        #[arg(long)]
        json: bool,
    },
    /// Read a live server or cluster, change nothing, and write a page about its memory and keys
    Inspect(inspect::Settings),
    /// Measure each case of an experiment's sweeps
    Run {
        #[command(flatten)]
        common: Common,
        /// Let the experiment write to servers that rondo-tune did not start
        #[arg(long)]
        allow_writes: bool,
        /// Check the file and list its cases, but measure nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Find the rate, memory and nodes for an experiment's [capacity], and print a config file
    Capacity {
        #[command(flatten)]
        common: Common,
        /// Load the whole data set too, and compare its memory with the forecast
        #[arg(long)]
        verify: bool,
    },
}

#[derive(Args)]
struct Common {
    /// The experiment, a TOML file
    experiment: PathBuf,
    /// The folder for results and for the servers' files [default: the file's stem and "-results"]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Forget the trials of earlier runs
    #[arg(long)]
    restart: bool,
    /// Rondo's server [default: rondo-server, on the PATH]
    #[arg(long, value_name = "PROGRAM")]
    rondo: Option<PathBuf>,
    /// Redis's server. It joins an experiment that names no servers
    #[arg(long, value_name = "PROGRAM")]
    redis: Option<PathBuf>,
    /// Valkey's server. It joins an experiment that names no servers
    #[arg(long, value_name = "PROGRAM")]
    valkey: Option<PathBuf>,
}

impl Common {
    fn load(&self, host: &Host) -> Result<Experiment> {
        let given = Product::ALL.into_iter().zip([&self.rondo, &self.redis, &self.valkey]);
        let programs = given.filter_map(|(product, path)| Some((product, path.clone()?))).collect();
        Experiment::load(&self.experiment, &Defaults { programs, cpus: host.usable_cpus })
    }

    fn trials<'a>(
        &self,
        experiment: &'a Experiment,
        host: &'a Host,
        task: &str,
    ) -> Result<Trials<'a>> {
        let mut usual = self.experiment.file_stem().unwrap_or_default().to_owned();
        usual.push("-results");
        stop_servers_on_signal(INTERRUPTED)?;
        let output = self.output.clone().unwrap_or(usual.into());
        Trials::new(experiment, host, output, task, self.restart)
    }
}

fn main() -> ExitCode {
    if let Err(error) = run(Command::parse()) {
        eprintln!("rondo-tune: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(command: Command) -> Result<()> {
    let host = Host::read()?;
    match command {
        Command::Doctor { dir, json } => doctor::print(&host, &dir, json),
        Command::Inspect(settings) => inspect::run(&settings),
        Command::Run { common, allow_writes, dry_run } => {
            let experiment = common.load(&host)?;
            sweep::require_sweeps(&experiment)?;
            if dry_run {
                return sweep::list(&experiment);
            }
            sweep::check_servers(&experiment, &host, allow_writes)?;
            sweep::run(common.trials(&experiment, &host, "run")?)
        }
        Command::Capacity { common, verify } => {
            let experiment = common.load(&host)?;
            let requirements = capacity::requirements(&experiment)?;
            capacity::run(common.trials(&experiment, &host, "capacity")?, requirements, verify)
        }
    }
}
