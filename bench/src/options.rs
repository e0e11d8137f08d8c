//! What a run is told to do, and the limits on it.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use serde::{Serialize, Serializer};

use crate::pattern::NUMBER_LIMIT;
use crate::{Error, Result, Spread};

const MAX_SECONDS: f64 = 30.0 * 24.0 * 3600.0;

const DRAWING_OPTIONS: [&str; 5] = ["keys", "distribution", "zipf_exponent", "fill", "seconds"];

const TEMPLATE_HELP: &str = "\
Templates:
  [WEIGHT:] COMMAND [=> REPLY] [; COMMAND [=> REPLY]]...

  Words are split and quoted as in a shell; `;` and `=>` are words of their own.
  __key__         `key:` and the operation's index, 16 bytes
  __index__       the operation's index, drawn below --keys, as 12 digits
  __id__          the index as a plain number
  __value__       the value of the index
  __ttl__         the seconds of the index, from --ttls
  __drawn__       a fresh number from --distribution, as 12 digits
  __random__      a fresh uniform number below --keys, as 12 digits
  __rand_int__    the same
  __random_id__   the same as a plain number
  __connection__  the connection's number, as 12 digits

Examples:
  rondo-bench --fill --depth 64
  rondo-bench --depth 16 --seconds 10
  rondo-bench --rate 50000 --distribution zipf --json
  rondo-bench --preset twitter-52 --read-through
  rondo-bench -h 127.0.0.1 -t set,get -r 100000 -n 1000000 -q
  rondo-bench --command '3: HGET user:__index__ name' \\
              --command 'MULTI ; INCR a:__index__ ; INCR b:__index__ ; EXEC'";

/// A load generator for RESP servers.
#[derive(Clone, Debug, Parser, Serialize)]
#[command(after_help = TEMPLATE_HELP)]
pub struct Options {
    /// The server's name or address
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,
    /// The server's port
    #[arg(short, long, default_value_t = 6379)]
    pub port: u16,
    /// The server's Unix socket, in place of its host and port
    #[arg(long, value_name = "PATH", conflicts_with_all = ["host", "port"])]
    pub socket: Option<PathBuf>,
    /// Connect with TLS, and check that the certificate names the host
    #[arg(long)]
    pub tls: bool,
    /// Trust the certificates in this file, beside the system's
    #[arg(long, value_name = "PATH")]
    pub cacert: Option<PathBuf>,
    /// Trust the certificates in this directory too
    #[arg(long, value_name = "PATH")]
    pub cacertdir: Option<PathBuf>,
    /// The client's certificate
    #[arg(long, value_name = "PATH")]
    pub cert: Option<PathBuf>,
    /// The key of --cert
    #[arg(long, value_name = "PATH", requires = "cert")]
    pub key: Option<PathBuf>,
    /// The server's name in TLS, in place of its host
    #[arg(long, value_name = "NAME")]
    pub sni: Option<String>,
    /// Accept any certificate
    #[arg(long)]
    pub insecure: bool,
    /// OpenSSL's list of ciphers for TLS 1.2
    #[arg(long, value_name = "LIST")]
    pub tls_ciphers: Option<String>,
    /// OpenSSL's list of suites for TLS 1.3
    #[arg(long, value_name = "LIST")]
    pub tls_ciphersuites: Option<String>,
    /// Accept a trusted certificate that names another host.
    #[arg(skip)]
    pub accepts_any_name: bool,
    /// The password for AUTH
    #[arg(short = 'a', long, allow_hyphen_values = true)]
    #[serde(skip)]
    pub password: Option<String>,
    /// The user for AUTH
    #[arg(long)]
    pub user: Option<String>,
    /// The database to select
    #[arg(long, default_value_t = 0)]
    pub dbnum: u32,
    /// Speak RESP3
    #[arg(short = '3', long)]
    pub resp3: bool,
    /// The host and port are a Sentinel's: load the master of this name
    #[arg(long, value_name = "NAME", conflicts_with = "cluster")]
    pub sentinel: Option<String>,
    /// The password for AUTH with that Sentinel
    #[arg(long, value_name = "PASSWORD", requires = "sentinel", allow_hyphen_values = true)]
    #[serde(skip)]
    pub sentinel_password: Option<String>,
    /// The user for AUTH with that Sentinel
    #[arg(long, value_name = "USER", requires = "sentinel_password")]
    pub sentinel_user: Option<String>,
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
    #[arg(long, default_value_t = 1_000_000)]
    pub keys: u64,
    /// Bytes in a value
    #[arg(short = 'd', long, default_value_t = 32)]
    pub value_size: u64,
    /// A distribution of value sizes, such as 9:100,1:1000-5000
    #[arg(long, value_name = "SPREAD", conflicts_with = "value_size")]
    pub value_sizes: Option<Spread>,
    /// Make values of random bytes, which do not compress
    #[arg(long)]
    pub incompressible: bool,
    /// Take the values from this file, one on each line
    #[arg(long, value_name = "PATH", conflicts_with_all = ["value_size", "value_sizes", "incompressible"])]
    pub values_from: Option<PathBuf>,
    /// A distribution of the seconds that keys live, such as 9:60,1:3600-86400
    #[arg(long, value_name = "SPREAD")]
    pub ttls: Option<Spread>,
    /// Follow each GET that misses with a SET, and report the hit ratio
    #[arg(long, conflicts_with = "fill")]
    pub read_through: bool,
    /// Take the keys from this trace, in order, and stop at its end
    #[arg(long, value_name = "PATH", conflicts_with_all = DRAWING_OPTIONS)]
    pub trace: Option<PathBuf>,
    /// Send the commands of this capture of MONITOR, in order
    #[arg(long, value_name = "PATH", conflicts_with_all = DRAWING_OPTIONS)]
    #[arg(conflicts_with_all = ["trace", "commands", "set_percent", "value_size", "read_through"])]
    pub replay: Option<PathBuf>,
    /// A command of `redis-benchmark`, in place of any other load.
    #[arg(skip)]
    #[serde(skip)]
    pub verbatim: Option<Verbatim>,
    /// The share of SET among the operations; the rest are GET
    #[arg(long, default_value_t = 10, conflicts_with_all = ["commands", "fill"])]
    pub set_percent: u64,
    /// An operation to send in place of GET and SET; repeat it for a mix
    #[arg(long = "command", value_name = "TEMPLATE")]
    pub commands: Vec<String>,
    /// How keys are drawn
    #[arg(long, value_enum, default_value_t = Distribution::Uniform, conflicts_with = "fill")]
    pub distribution: Distribution,
    /// The skew of the Zipf distribution, which this option chooses
    #[arg(long, default_value_t = 0.99, conflicts_with = "fill")]
    pub zipf_exponent: f64,
    /// Send this many operations a second, and count latency from when each was due
    #[arg(long)]
    pub rate: Option<f64>,
    /// How long to run
    #[arg(long, default_value_t = 5.0, conflicts_with_all = ["operations", "fill"])]
    pub seconds: f64,
    /// Stop after this many operations, not after a time
    #[arg(short = 'n', long, conflicts_with = "fill")]
    pub operations: Option<u64>,
    /// Visit each key once, in order, with SET or with --command
    #[arg(long)]
    pub fill: bool,
    /// A command that each connection sends first, such as AUTH, HELLO 3 or SELECT
    #[arg(long, value_name = "COMMAND")]
    #[serde(serialize_with = "without_passwords")]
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
    /// How long to try to connect again after losing the server. With 0, that ends the run.
    #[arg(skip)]
    pub reconnect_seconds: f64,
    /// Use ppoll, as happens by itself where io_uring is denied
    #[arg(long)]
    pub no_io_uring: bool,
    /// The seed of all random choices
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

/// A command whose words are sent as they are, but for `redis-benchmark`'s placeholders.
#[derive(Clone, Debug)]
pub struct Verbatim {
    pub words: Vec<Vec<u8>>,
    /// Without this, `__rand_int__` is text.
    pub is_random: bool,
    pub is_inline: bool,
}

/// Reports get passed around, so they leave out the commands that may hold a password.
fn without_passwords<S: Serializer>(
    setup: &[String],
    to: S,
) -> std::result::Result<S::Ok, S::Error> {
    let is_secret = |command: &str| command.to_uppercase().contains("AUTH");
    to.collect_seq(setup.iter().map(|it| if is_secret(it) { "(redacted)" } else { it }))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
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
        within("reconnect-seconds", self.reconnect_seconds, 0.0..=MAX_SECONDS)?;
        self.value_sizes
            .iter()
            .try_for_each(|it| within("value-sizes", it.max(), 0..=512 << 20))?;
        self.ttls.iter().try_for_each(|it| within("ttls", it.min(), 1..=u32::MAX))?;
        if self.socket.is_some() && (self.cluster || self.tls || self.sentinel.is_some()) {
            return Error::refuse("a Unix socket does not go with --cluster, --sentinel or --tls");
        }
        if self.user.is_some() && self.password.is_none() {
            return Error::refuse("--user needs a password, which -a gives");
        }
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
