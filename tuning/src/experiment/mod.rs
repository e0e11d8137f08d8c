//! An experiment: the servers, the data, the operations, and the settings to try.

mod case;
mod field;
mod read;
mod servers;
mod sweeps;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rondo_bench::harness::process::Product;
use serde::Serialize;

pub use case::{Axis, Case, Value};

use crate::error::{Error, Result, about};

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Serialize)]
pub struct Experiment {
    pub name: String,
    pub about: Option<String>,
    pub repeats: usize,
    #[serde(flatten)]
    pub method: Method,
    pub servers: Vec<Server>,
    /// Weighted templates of `rondo-bench`, by the mix's name.
    pub mixes: BTreeMap<String, Vec<String>>,
    #[serde(skip)]
    pub sweeps: Vec<Sweep>,
    pub capacity: Option<Demand>,
}

/// What all trials have in common.
#[derive(Debug, Serialize)]
pub struct Method {
    pub keys: u64,
    /// Templates, each run once for every index below `keys`.
    pub fill: Vec<String>,
    pub warmup_operations: u64,
    pub seconds: f64,
    pub load_threads: u64,
}

#[derive(Debug, Serialize)]
pub struct Server {
    pub name: String,
    #[serde(flatten)]
    pub origin: Origin,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Origin {
    Started(Recipe),
    Foreign(Address),
}

/// How to start a server.
#[derive(Debug, Serialize)]
pub struct Recipe {
    #[serde(skip)]
    pub product: Product,
    pub program: PathBuf,
    pub directives: Vec<(String, String)>,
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
    pub cases: Vec<Case>,
}

/// What makes a case the best of its sweep.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    Throughput,
    P99,
    HitRate,
}

/// What `capacity` is to provide for.
#[derive(Debug, Serialize)]
pub struct Demand {
    pub case: Case,
    pub p99_ms: f64,
    pub keys: u64,
    pub sample_keys: u64,
    pub rate: Option<u64>,
    pub node_memory: Option<u64>,
    pub headroom_percent: Option<u64>,
    pub replicas: u64,
}

/// What a file may leave to the command line and the host.
pub struct Defaults {
    /// The programs that the command line names.
    pub programs: Vec<(Product, PathBuf)>,
    pub cpus: u64,
}

impl Experiment {
    pub fn load(path: &Path, defaults: &Defaults) -> Result<Self> {
        let mut bytes = Vec::new();
        let file = File::open(path).map_err(about(path))?;
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(about(path))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::Impossible(format!("{} is larger than 1 MiB", path.display())));
        }
        Self::parse(&bytes, path, defaults)
    }

    fn parse(bytes: &[u8], path: &Path, defaults: &Defaults) -> Result<Self> {
        read::experiment(bytes, path, defaults).map_err(|fault| {
            let line = 1 + bytes.iter().take(fault.offset).filter(|&&byte| byte == b'\n').count();
            Error::Experiment { path: path.into(), line, cause: fault.cause }
        })
    }

    pub fn server_of(&self, case: &Case) -> &Server {
        servers::of(&self.servers, case)
    }

    pub fn mix_of(&self, case: &Case) -> &[String] {
        &self.mixes[case.text(Axis::Mix).expect("every case has a mix")]
    }
}

impl Recipe {
    /// The whole configuration of a case.
    pub fn directives_for(&self, case: &Case) -> Vec<(String, String)> {
        let mut directives = Vec::new();
        for (axis, value) in &case.0 {
            let name = match axis {
                Axis::Shards => self.product.threads_directive(),
                Axis::Backend => "io-backend",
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
