//! An experiment: the servers, the data, the operations, and the settings to try.

mod case;
mod config_file;
mod field;
mod read;
mod servers;
mod sweeps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rondo_bench::{Distribution, Options};
use serde::Serialize;

use crate::server::Product;
use crate::target::Target;

pub use case::{Axis, Case, Value};
pub(crate) use servers::split_address;

use anyhow::{Context, Result, anyhow, ensure};

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Serialize)]
pub struct Experiment {
    pub name: String,
    pub about: Option<String>,
    pub repeats: usize,
    #[serde(flatten)]
    pub method: Method,
    pub servers: Vec<ServerSpec>,
    /// Weighted templates of `rondo-bench`, by the mix's name.
    pub mixes: BTreeMap<String, Vec<String>>,
    #[serde(skip)]
    pub sweeps: Vec<Sweep>,
    pub capacity: Option<Requirements>,
}

/// What all trials have in common.
#[derive(Debug, Serialize)]
pub struct Method {
    pub keys: u64,
    /// Templates, each run once for every index below `keys`.
    pub fill: Vec<String>,
    /// Commands that each connection sends first.
    pub setup: Vec<String>,
    pub warmup_operations: u64,
    /// How long the warm-up may go on for the hit rate to settle.
    pub warmup_seconds: f64,
    pub seconds: f64,
    pub load_threads: u64,
}

#[derive(Debug, Serialize)]
pub struct ServerSpec {
    pub name: String,
    #[serde(flatten)]
    pub kind: ServerKind,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum ServerKind {
    Started(Launch),
    External(Address),
}

/// How to start a server.
#[derive(Debug, Serialize)]
pub struct Launch {
    #[serde(skip)]
    pub product: Product,
    pub program: PathBuf,
    pub directives: Vec<(String, String)>,
    /// What its config file sets of the axes. A sweep's own values win.
    pub settings: Case,
    /// The directives of its config file that are not passed on.
    pub left_out: BTreeSet<String>,
}

/// A server that somebody else runs.
#[derive(Debug, Serialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub user: Option<String>,
    /// The environment variable that holds the password.
    pub password_env: Option<String>,
}

#[derive(Debug)]
pub struct Sweep {
    pub name: String,
    pub goal: Goal,
    pub target: Option<Target>,
    pub cases: Vec<Case>,
}

/// What makes a case the best of its sweep.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    Throughput,
    /// The operations for each second of the server's CPU time.
    Efficiency,
    P99,
    HitRate,
}

/// What `capacity` is to provide for.
#[derive(Clone, Debug, Serialize)]
pub struct Requirements {
    pub case: Case,
    /// The same case for each other server that the command line names.
    pub peer_cases: Vec<Case>,
    pub p99_ms: f64,
    /// It is 0 if a hit rate is to decide.
    pub keys: u64,
    pub sample_keys: u64,
    /// How often the search for a rate halves its range.
    pub rate_steps: usize,
    pub rate: Option<u64>,
    pub node_memory: Option<u64>,
    pub headroom_percent: Option<u64>,
    pub replicas: u64,
}

/// What a file may leave to the command line and the host.
#[derive(Default)]
pub struct Defaults {
    /// The programs that the command line names.
    pub programs: Vec<(Product, PathBuf)>,
    /// The config file of each started server that has none of its own.
    pub config: Option<PathBuf>,
    pub cpus: u64,
}

impl Experiment {
    pub fn load(path: &Path, defaults: &Defaults) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .with_context(|| path.display().to_string())?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{} is larger than 1 MiB", path.display());
        Self::parse(&bytes, path, defaults)
    }

    pub fn parse(bytes: &[u8], path: &Path, defaults: &Defaults) -> Result<Self> {
        read::experiment(bytes, path, defaults).map_err(|error| {
            let line = 1 + bytes.iter().take(error.offset).filter(|&&byte| byte == b'\n').count();
            anyhow!("{}, line {line}: {}", path.display(), error.cause)
        })
    }

    pub fn server_of(&self, case: &Case) -> &ServerSpec {
        servers::of(&self.servers, case)
    }

    pub fn mix_of(&self, case: &Case) -> &[String] {
        &self.mixes[case.text(Axis::Mix).expect("every case has a mix")]
    }

    /// The load of a case. It has no server's address yet.
    pub fn load_of(&self, case: &Case) -> Options {
        let count = |axis| case.count(axis).expect("every case has the settings of its load");
        let skew = case.number(Axis::Skew).unwrap_or(0.0);
        Options {
            connections: count(Axis::Connections),
            threads: self.method.load_threads.min(count(Axis::Connections)),
            depth: count(Axis::Depth),
            keys: case.count(Axis::Keys).unwrap_or(self.method.keys),
            value_size: count(Axis::ValueSize),
            commands: self.mix_of(case).into(),
            setup: self.method.setup.clone(),
            distribution: if skew > 0.0 { Distribution::Zipf } else { Distribution::Uniform },
            zipf_exponent: skew,
            rate: case.count(Axis::Rate).map(|rate| rate as f64),
            seconds: case.number(Axis::Seconds).unwrap_or(self.method.seconds),
            timeout_seconds: 60.0,
            ..Options::default()
        }
    }
}

impl Address {
    /// The `AUTH` command, if the server needs one.
    pub fn auth_command(&self) -> Result<Option<Vec<String>>> {
        let Some(variable) = &self.password_env else { return Ok(None) };
        let password = env::var(variable).with_context(|| format!("no password in {variable}"))?;
        Ok(Some(["AUTH".into()].into_iter().chain(self.user.clone()).chain([password]).collect()))
    }
}

impl Launch {
    fn new(product: Product, program: PathBuf, directives: Vec<(String, String)>) -> Self {
        Self { product, program, directives, settings: Case::default(), left_out: BTreeSet::new() }
    }

    pub fn locate(&self) -> Result<PathBuf> {
        let (program, option) = (self.program.display(), self.product.to_string().to_lowercase());
        let beside = env::current_exe().map(|own| own.with_file_name(&self.program));
        let is_usual = self.program.as_os_str() == "rondo-server";
        let found = which::which(&self.program)
            .or_else(|error| beside.ok().filter(|path| is_usual && path.is_file()).ok_or(error));
        found.map_err(|_| {
            anyhow!("cannot find the program {program}; give its path with --{option}")
        })
    }

    /// The directives of a case, as a server takes them on its command line.
    pub fn arguments_for(&self, case: &Case) -> Vec<String> {
        let directives = self.directives_for(case).into_iter();
        directives.flat_map(|(name, value)| [format!("--{name}"), value]).collect()
    }

    /// The whole configuration of a case.
    pub fn directives_for(&self, case: &Case) -> Vec<(String, String)> {
        let mut directives = Vec::new();
        for (axis, value) in &case.0 {
            let name = match axis {
                Axis::Shards => self.product.threads_directive(),
                Axis::Backend => "io-backend",
                Axis::Cluster => "cluster-enabled",
                Axis::Maxmemory => "maxmemory",
                Axis::Policy => "maxmemory-policy",
                Axis::Fsync if case.text(Axis::Fsync) != Some("off") => {
                    directives.push(("appendonly".into(), "yes".into()));
                    "appendfsync"
                }
                _ => continue,
            };
            directives.push((name.into(), value.to_string()));
        }
        // All three products refuse the 10,001st client by default.
        if let Some(connections @ 9_000..) = case.count(Axis::Connections) {
            directives.push(("maxclients".into(), (connections + 1000).to_string()));
        }
        [directives, self.directives.clone()].concat()
    }
}
