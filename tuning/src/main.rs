//! `rondo-tune`: finds what a machine can hold, and with which settings.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, Parser};
use rondo_tune::capacity::CacheOptions;
use rondo_tune::experiment::{Case, Defaults, Experiment};
use rondo_tune::host::Host;
use rondo_tune::preset::{EXAMPLES, Preset};
use rondo_tune::server::{Product, stop_servers_on_signal};
use rondo_tune::trials::Trials;
use rondo_tune::{capacity, doctor, inspect, preset, sweep};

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
    /// Compare Rondo with your Redis or Valkey on a preset load, within two minutes
    Compare {
        #[command(flatten)]
        preset: Preset,
        #[command(flatten)]
        common: Common,
    },
    /// Print an experiment file, to edit and to pass to run or capacity
    Example {
        #[arg(value_parser = PossibleValuesParser::new(EXAMPLES.map(|(name, _)| name)))]
        name: String,
    },
    /// Measure each case of an experiment's sweeps
    Run {
        /// The experiment, a TOML file
        experiment: PathBuf,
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
        /// The experiment, a TOML file
        experiment: PathBuf,
        #[command(flatten)]
        common: Common,
        /// Load the whole data set too, and compare its memory with the forecast
        #[arg(long)]
        verify: bool,
        #[command(flatten)]
        cache: CacheOptions,
    },
}

#[derive(Args)]
struct Common {
    /// The folder for results and for the servers' files [default: the file's stem and "-results"]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Forget the trials of earlier runs
    #[arg(long)]
    restart: bool,
    /// Rondo's server [default: rondo-server, on the PATH or beside this program]
    #[arg(long, value_name = "PROGRAM")]
    rondo: Option<PathBuf>,
    /// Redis's server. It joins the experiment's servers
    #[arg(long, value_name = "PROGRAM")]
    redis: Option<PathBuf>,
    /// Valkey's server. It joins the experiment's servers
    #[arg(long, value_name = "PROGRAM")]
    valkey: Option<PathBuf>,
    /// Start the servers with the settings of this redis.conf, but not its ports, files or master
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Common {
    fn defaults(&self, host: &Host) -> Defaults {
        let given = Product::ALL.into_iter().zip([&self.rondo, &self.redis, &self.valkey]);
        let programs = given.filter_map(|(product, path)| Some((product, path.clone()?))).collect();
        Defaults { programs, config: self.config.clone(), cpus: host.usable_cpus }
    }

    /// Refuses to leave out in silence a peer that the command line names.
    fn require_peers<'a>(
        &self,
        experiment: &Experiment,
        cases: impl Iterator<Item = &'a Case> + Clone,
    ) -> Result<()> {
        for (product, program) in [(Product::Redis, &self.redis), (Product::Valkey, &self.valkey)] {
            let Some(program) = program else { continue };
            ensure!(
                cases.clone().any(|case| experiment.server_of(case).runs(product, program)),
                "{product} is named, but the file's server settings leave it out of every case"
            );
        }
        Ok(())
    }

    fn trials<'a>(
        &self,
        path: &Path,
        experiment: &'a Experiment,
        host: &'a Host,
        task: &str,
    ) -> Result<Trials<'a>> {
        let mut usual = path.file_stem().unwrap_or_default().to_owned();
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
        Command::Compare { preset, common } => compare(&preset, common, &host),
        Command::Example { name } => {
            let mut named = EXAMPLES.iter().filter(|example| example.0 == name);
            Ok(named.try_for_each(|(_, text)| write!(io::stdout(), "{text}"))?)
        }
        Command::Run { experiment: path, common, allow_writes, dry_run } => {
            let experiment = Experiment::load(&path, &common.defaults(&host))?;
            sweep::require_sweeps(&experiment)?;
            common.require_peers(
                &experiment,
                experiment.sweeps.iter().flat_map(|sweep| &sweep.cases),
            )?;
            if dry_run {
                return sweep::list(&experiment);
            }
            sweep::check_servers(&experiment, &host, allow_writes)?;
            sweep::run(common.trials(&path, &experiment, &host, "run")?)
        }
        Command::Capacity { experiment: path, common, verify, cache } => {
            let experiment = Experiment::load(&path, &common.defaults(&host))?;
            let needs = capacity::requirements(&experiment)?;
            common.require_peers(&experiment, needs.peer_cases.iter().chain([&needs.case]))?;
            capacity::run(
                common.trials(&path, &experiment, &host, "capacity")?,
                needs,
                &cache,
                verify,
            )
        }
    }
}

fn compare(preset: &Preset, mut common: Common, host: &Host) -> Result<()> {
    if common.redis.is_none() && common.valkey.is_none() {
        [common.redis, common.valkey] =
            ["redis-server", "valkey-server"].map(|name| which::which(name).ok());
        // Where Valkey has replaced Redis, redis-server is a link to it.
        let target = |path: &Option<PathBuf>| path.as_ref()?.canonicalize().ok();
        if target(&common.redis) == target(&common.valkey) {
            common.redis = None;
        }
    }
    ensure!(
        common.redis.is_some() || common.valkey.is_some(),
        "neither redis-server nor valkey-server is on the PATH; name one with --redis or --valkey"
    );
    let (path, text) = (Path::new("compare.toml"), preset::experiment(preset, host.usable_cpus));
    let experiment = Experiment::parse(text.as_bytes(), path, &common.defaults(host))?;
    let trials = common.trials(path, &experiment, host, "run")?;
    // The folder may hold a file of that name which somebody has edited.
    let copy = trials.output.join(preset.shape.name).with_extension("toml");
    match fs::read(&copy) {
        Ok(kept) if kept == text.as_bytes() => {}
        Ok(_) => eprintln!("{} is left as it is, and is not what runs now.", copy.display()),
        Err(_) => fs::write(copy, text)?,
    }
    sweep::run(trials)
}
