//! The command line, in `rondo-bench`'s own words or in those of `redis-benchmark`.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches, CommandFactory, FromArgMatches, Parser};
use percent_encoding::percent_decode_str;
use rondo_bench::{Distribution, Error, Options, Result, SHAPES};

use crate::redis_benchmark;

const REDIS_BENCHMARK: &str = "As in redis-benchmark";

/// These choose `redis-benchmark`'s tests.
const TEST_FLAGS: [&str; 8] =
    ["tests", "keyspace", "words", "stdin", "quiet", "csv", "repeats", "idles"];
/// These choose its tests too, unless an option that only `rondo-bench` has stands beside them.
#[rustfmt::skip]
const CONNECTION_FLAGS: [&str; 9] = [
    "short_host", "password", "user", "uri", "resp3", "dbnum", "enable_tracking", "precision", "shows_errors",
];
/// These describe a load that is none of its tests.
#[rustfmt::skip]
const LOAD_OPTIONS: [&str; 15] = [
    "keys", "set_percent", "commands", "distribution", "zipf_exponent", "fill", "preset", "trace",
    "replay", "read_through", "value_sizes", "incompressible", "values_from", "ttls", "subscribers",
];
#[rustfmt::skip]
const OTHER_OWN_OPTIONS: [&str; 10] = [
    "host", "socket", "seconds", "rate", "setup", "json", "timeout_seconds", "sentinel", "hdr_log", "reconnect_seconds",
];

const IDLE_CONFLICTS: [&str; 4] = ["seconds", "rate", "json", "hdr_log"];

/// A load generator for RESP servers
#[derive(Parser)]
#[command(version, disable_help_flag = true, args_override_self = true)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Short for --keys
    #[arg(short = 'k', value_name = "KEYS", conflicts_with_all = ["keys", "trace", "replay"])]
    short_keys: Option<u64>,
    /// Short for --seconds if it is a number, and for --socket if not
    #[arg(short = 's', value_name = "SECONDS|PATH", conflicts_with_all = ["seconds", "socket"])]
    seconds_or_socket: Option<String>,
    /// The keys, values, reads and skew of one of Twitter's caches
    #[arg(long, value_parser = PossibleValuesParser::new(SHAPES.map(|shape| shape.name)))]
    #[arg(conflicts_with_all = ["commands", "set_percent", "distribution", "trace", "replay", "ttls"])]
    preset: Option<String>,
    /// After losing the server, try this long to connect again
    #[arg(long, default_value_t = 30.0)]
    reconnect_seconds: f64,
    /// Print the report as JSON
    #[arg(long, conflicts_with_all = ["quiet", "csv"])]
    pub json: bool,
    /// Write each second's latencies, in nanoseconds, as an HdrHistogram log
    #[arg(long, value_name = "PATH")]
    pub hdr_log: Option<PathBuf>,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: (),

    /// Short for --host
    #[arg(short = 'h', value_name = "HOST", conflicts_with = "host", help_heading = REDIS_BENCHMARK)]
    short_host: Option<String>,
    /// The server, as redis[s]://[[USER:]PASSWORD@]HOST[:PORT][/DATABASE]
    #[arg(short = 'u', conflicts_with_all = ["host", "short_host", "socket"], help_heading = REDIS_BENCHMARK)]
    uri: Option<String>,
    /// Run these tests, such as set,get
    #[arg(short = 't', help_heading = REDIS_BENCHMARK)]
    tests: Option<String>,
    /// Replace each __rand_int__ with a number below this
    #[arg(short = 'r', help_heading = REDIS_BENCHMARK)]
    keyspace: Option<u64>,
    /// Print one line for each test
    #[arg(short, help_heading = REDIS_BENCHMARK)]
    pub quiet: bool,
    /// Print CSV
    #[arg(long, help_heading = REDIS_BENCHMARK)]
    pub csv: bool,
    /// Repeat the tests until Ctrl-C
    #[arg(short = 'l', help_heading = REDIS_BENCHMARK)]
    pub repeats: bool,
    /// Only open the connections, and hold them until Ctrl-C
    #[arg(short = 'I', conflicts_with_all = IDLE_CONFLICTS, help_heading = REDIS_BENCHMARK)]
    pub idles: bool,
    /// Read the command's last argument from standard input
    #[arg(short = 'x', requires = "words", help_heading = REDIS_BENCHMARK)]
    stdin: bool,
    /// Send CLIENT TRACKING ON first
    #[arg(long, help_heading = REDIS_BENCHMARK)]
    enable_tracking: bool,
    // These two only shape parts of redis-benchmark's text that have no counterpart here.
    #[arg(long, hide = true)]
    precision: Option<u8>,
    #[arg(short = 'e', hide = true)]
    shows_errors: bool,
    /// Run this command in place of the tests
    #[arg(value_name = "COMMAND", trailing_var_arg = true, help_heading = REDIS_BENCHMARK)]
    words: Vec<OsString>,
}

/// One run. Those of `redis-benchmark` have a title.
pub struct Load {
    pub title: Option<String>,
    pub options: Options,
}

impl Arguments {
    pub fn read() -> Result<(Self, Vec<Load>)> {
        let mut line = Vec::from_iter(std::env::args_os());
        if line.len() == 2 && line[1] == "-h" {
            line[1] = "--help".into();
        }
        let matches = Self::command().get_matches_from(line);
        let mut arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let loads = arguments.loads(&matches)?;
        Ok((arguments, loads))
    }

    fn loads(&mut self, matches: &ArgMatches) -> Result<Vec<Load>> {
        let given = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
        let any = |ids: &[&str]| ids.iter().any(|id| given(id));
        let seconds = self.seconds_or_socket.as_ref().and_then(|text| text.parse().ok());
        let socket = self.seconds_or_socket.clone().filter(|_| seconds.is_none());
        let has_its_flags = any(&TEST_FLAGS) || any(&CONNECTION_FLAGS) || socket.is_some();
        if has_its_flags && self.short_keys.is_some() {
            return Error::refuse(
                "-k is ambiguous beside redis-benchmark's flags. For a number of keys, write \
                 --keys N, or -r N with its tests. For its `-k 1`, leave -k out: connections are \
                 always kept alive, and `-k 0` is not supported",
            );
        }
        if let Some(id) = LOAD_OPTIONS.iter().find(|id| any(&TEST_FLAGS) && given(id)) {
            let name = if *id == "commands" { "command".into() } else { id.replace('_', "-") };
            return Error::refuse(&format!(
                "--{name} does not go with redis-benchmark's tests, which -t, -r, -q, -l, -I, --csv \
                 or a trailing command ask for"
            ));
        }
        if seconds.is_some() && any(&["operations", "fill", "trace", "replay", "idles"]) {
            return Error::refuse(
                "-s SECONDS does not go with -n, -I, --fill, --trace or --replay",
            );
        }

        let options = &mut self.options;
        options.seconds = seconds.unwrap_or(options.seconds);
        options.socket = socket.map(PathBuf::from).or(options.socket.take());
        options.keys = self.short_keys.unwrap_or(options.keys);
        options.host = self.short_host.take().unwrap_or(options.host.clone());
        options.reconnect_seconds = self.reconnect_seconds;
        options.setup.extend(self.enable_tracking.then(|| "CLIENT TRACKING ON".into()));
        if let Some(uri) = &self.uri {
            apply_uri(uri, options).ok_or_else(|| {
                Error::Options(
                    "-u takes redis[s]://[[USER:]PASSWORD@]HOST[:PORT][/DATABASE]".into(),
                )
            })?;
        }
        if !options.tls
            && any(&[
                "cacert",
                "cacertdir",
                "cert",
                "key",
                "sni",
                "insecure",
                "tls_ciphers",
                "tls_ciphersuites",
            ])
        {
            return Error::refuse("the options for certificates and ciphers need --tls");
        }

        let has_own_options = any(&LOAD_OPTIONS) || any(&OTHER_OWN_OPTIONS) || seconds.is_some();
        if any(&TEST_FLAGS) || has_its_flags && !has_own_options {
            self.test_loads(given, given("seconds") || seconds.is_some())
        } else {
            Ok(vec![Load { title: None, options: self.own_load(given)? }])
        }
    }

    fn own_load(&self, given: impl Fn(&str) -> bool) -> Result<Options> {
        let (typed, mut options) = (&self.options, self.options.clone());
        if let Some(shape) = SHAPES.iter().find(|it| Some(it.name) == self.preset.as_deref()) {
            options = shape.applied_to(options);
            if given("keys") || given("short_keys") {
                options.keys = typed.keys;
            }
            if given("value_size") {
                options.value_size = typed.value_size;
            }
        }
        if given("zipf_exponent") {
            if given("distribution") && typed.distribution != Distribution::Zipf {
                return Error::refuse("--zipf-exponent does not go with --distribution uniform");
            }
            (options.distribution, options.zipf_exponent) =
                (Distribution::Zipf, typed.zipf_exponent);
        }
        if given("trace") && options.commands.is_empty() && !given("set_percent") {
            options.read_through = true;
        }
        if options.read_through && !given("set_percent") {
            options.set_percent = 0;
        }
        if given("replay") && !given("connections") {
            options.connections = 1;
        }
        if given("channel") && options.subscribers == 0 {
            return Error::refuse("--channel needs --subscribers");
        }
        Ok(options)
    }

    fn test_loads(&self, given: impl Fn(&str) -> bool, is_timed: bool) -> Result<Vec<Load>> {
        let mut base = self.options.clone();
        let typed_or = |id, typed, default| if given(id) { typed } else { default };
        base.connections = typed_or("connections", base.connections, 50);
        // redis-benchmark reads a size or a depth of 0 as 1.
        base.value_size = typed_or("value_size", base.value_size, 3).max(1);
        base.depth = base.depth.max(1);
        base.seed = typed_or("seed", base.seed, RandomState::new().hash_one(()) >> 32);
        base.threads = base.threads.min(base.connections).max(1);
        base.operations = base.operations.or((!is_timed).then_some(100_000));
        base.keys = self.keyspace.unwrap_or(1).max(1);
        // redis-benchmark checks who signed a certificate, but not whom it names.
        base.accepts_any_name = true;
        base.check()?;

        let is_random = self.keyspace.is_some();
        let tests = if self.words.is_empty() {
            redis_benchmark::tests(self.tests.as_deref(), base.value_size, is_random, base.cluster)?
        } else {
            let (title, mut command) = redis_benchmark::custom(&self.words, is_random);
            if self.stdin {
                let mut last = Vec::new();
                io::stdin().read_to_end(&mut last)?;
                command.words.push(last);
            }
            vec![(title, command)]
        };
        let load = |(title, verbatim)| Load {
            title: Some(title),
            options: Options { verbatim: Some(verbatim), ..base.clone() },
        };
        Ok(tests.into_iter().map(load).collect())
    }
}

fn apply_uri(uri: &str, options: &mut Options) -> Option<()> {
    let (scheme, rest) = uri.split_once("://")?;
    options.tls |= match scheme.to_lowercase().as_str() {
        "redis" | "valkey" => false,
        "rediss" | "valkeys" => true,
        _ => return None,
    };
    let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (user, password) = login.split_once(':').unwrap_or(("", login));
    for (text, field) in [(user, &mut options.user), (password, &mut options.password)] {
        if !text.is_empty() {
            *field = Some(percent_decode_str(text).decode_utf8().ok()?.into());
        }
    }
    let (address, database) = rest.split_once('/').unwrap_or((rest, ""));
    if !database.is_empty() {
        options.dbnum = database.parse().ok()?;
    }
    let mut host = address;
    if let Some((name, port)) = address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
        (host, options.port) = (name, port.parse().ok()?);
    }
    if !host.is_empty() {
        options.host = host.trim_matches(['[', ']']).into();
    }
    Some(())
}
