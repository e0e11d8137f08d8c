//! What a run is told to do, and the limits on it.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use crate::pattern::NUMBER_LIMIT;
use crate::{Error, Result};

const MAX_SECONDS: f64 = 30.0 * 24.0 * 3600.0;

const TEMPLATE_HELP: &str = "\
Templates:
  [WEIGHT:] COMMAND [=> REPLY] [; COMMAND [=> REPLY]]...

  Words are split and quoted as in a shell; `;` and `=>` are words of their own.
  __key__         `key:` and the operation's index, 16 bytes
  __index__       the operation's index, drawn below --keys, as 12 digits
  __value__       --value-size bytes that depend on the index
  __random__      a fresh uniform number below --keys, as 12 digits
  __connection__  the connection's number, as 12 digits

Examples:
  rondo-bench --fill --depth 64
  rondo-bench --depth 16 --seconds 10
  rondo-bench --rate 50000 --distribution zipf --json
  rondo-bench --command '3: HGET user:__index__ name' \\
              --command 'MULTI ; INCR a:__index__ ; INCR b:__index__ ; EXEC'";

/// A load generator for RESP servers.
#[derive(Clone, Debug, Parser)]
#[command(after_help = TEMPLATE_HELP, allow_negative_numbers = true)]
pub struct Options {
    /// The server's name or address
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,
    /// The server's port
    #[arg(short, long, default_value_t = 6379)]
    pub port: u16,
    /// The server's Unix socket, in place of its host and port
    #[arg(long, value_name = "PATH", conflicts_with_all = ["host", "port", "cluster", "tls"])]
    pub socket: Option<PathBuf>,
    /// Connect with TLS, and check that the certificate names the host
    #[arg(long)]
    pub tls: bool,
    /// Trust the certificates in this file, beside the system's
    #[arg(long, value_name = "PATH", requires = "tls")]
    pub cacert: Option<PathBuf>,
    /// Find the masters of the server's cluster, and send each operation to the one for its key
    #[arg(long, conflicts_with = "subscribers")]
    pub cluster: bool,
    /// Connections that send operations
    #[arg(short, long, default_value_t = 64)]
    pub connections: u64,
    /// Threads that share the connections
    #[arg(long, default_value_t = 1)]
    pub threads: u64,
    /// Operations that a connection sends before it waits for their replies
    #[arg(short = 'P', long, default_value_t = 1)]
    pub depth: u64,
    /// How many different keys there are
    #[arg(short, long, default_value_t = 1_000_000)]
    pub keys: u64,
    /// Bytes in a value
    #[arg(short = 'd', long, default_value_t = 32)]
    pub value_size: u64,
    /// The share of SET among the operations; the rest are GET
    #[arg(long, default_value_t = 10, conflicts_with_all = ["commands", "fill"])]
    pub set_percent: u64,
    /// An operation to send in place of GET and SET; repeat it for a mix
    #[arg(long = "command", value_name = "TEMPLATE")]
    pub commands: Vec<String>,
    /// How keys are drawn
    #[arg(long, value_enum, default_value_t = Distribution::Uniform, conflicts_with = "fill")]
    pub distribution: Distribution,
    /// The skew of the Zipf distribution
    #[arg(long, default_value_t = 0.99)]
    pub zipf_exponent: f64,
    /// Send this many operations a second, and count latency from when each was due
    #[arg(long)]
    pub rate: Option<f64>,
    /// How long to run
    #[arg(short, long, default_value_t = 5.0, conflicts_with_all = ["operations", "fill"])]
    pub seconds: f64,
    /// Stop after this many operations, not after a time
    #[arg(short = 'n', long, conflicts_with = "fill")]
    pub operations: Option<u64>,
    /// Visit each key once, in order, with SET or with --command
    #[arg(long)]
    pub fill: bool,
    /// A command that each connection sends first, such as AUTH, HELLO 3 or SELECT
    #[arg(long, value_name = "COMMAND")]
    pub setup: Vec<String>,
    /// Further connections, which subscribe to --channel and count its messages
    #[arg(long, default_value_t = 0)]
    pub subscribers: u64,
    /// The channel of --subscribers
    #[arg(long, default_value = "channel")]
    pub channel: String,
    /// Give up when the server is silent for this long
    #[arg(long, default_value_t = 10.0)]
    pub timeout_seconds: f64,
    /// The seed of all random choices
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Distribution {
    Uniform,
    Zipf,
}

impl Default for Options {
    fn default() -> Self {
        Self::parse_from(["rondo-bench"])
    }
}

impl Options {
    /// The number of operations that ends the run, unless time does.
    pub fn quota(&self) -> Option<u64> {
        if self.fill { Some(self.keys) } else { self.operations }
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs_f64(self.timeout_seconds)
    }

    /// Refuses values that are out of range.
    pub fn check(&self) -> Result<()> {
        within("connections", self.connections, 1..=1_000_000)?;
        within("threads", self.threads, 1..=self.connections.min(1024))?;
        within("depth", self.depth, 1..=1_000_000)?;
        within("keys", self.keys, 1..=NUMBER_LIMIT)?;
        within("value-size", self.value_size, 0..=512 << 20)?;
        within("set-percent", self.set_percent, 0..=100)?;
        within("zipf-exponent", self.zipf_exponent, 0.0..=10.0)?;
        within("seconds", self.seconds, 0.001..=MAX_SECONDS)?;
        within("timeout-seconds", self.timeout_seconds, 0.001..=MAX_SECONDS)?;
        within("subscribers", self.subscribers, 0..=1_000_000)?;
        self.rate.map_or(Ok(()), |rate| within("rate", rate, 0.01..=1e9))?;
        self.operations.map_or(Ok(()), |count| within("operations", count, 1..=NUMBER_LIMIT))?;
        if self.subscribers > 0 && self.threads > 1 {
            return Err(Error::Options("--subscribers needs --threads 1".into()));
        }
        Ok(())
    }
}

fn within<T: PartialOrd + Display>(name: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    Err(Error::Options(format!("--{name} must be from {low} to {high}, not {value}")))
}
