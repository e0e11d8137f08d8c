//! From the command line and the files that it names to a [`Config`].

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use rondo_config::{Config, Files, MAX_SHARDS};

use crate::error::Error;
use crate::{files, trial};

const USAGE: &str = "\
Usage: rondo-server [FILE] [--DIRECTIVE VALUE...]... [-]
       rondo-server FILE --sentinel [--DIRECTIVE VALUE...]...
       rondo-server FILE --trial --dir DIR --port PORT [--DIRECTIVE VALUE...]...
       rondo-server --check FILE [--fix] [--DIRECTIVE VALUE...]...
       rondo-server -v | --version | -h | --help

FILE is a configuration file in the format of redis.conf, and `-` reads one from standard input.
Directives on the command line come last, so they win.

--sentinel watches the masters that FILE names and fails them over. It keeps its state in FILE.

--trial tries a live server's FILE on DIR/dump.rdb, and keeps clear of its peers, ports and files.

--check says what a snapshot, an append-only file or a manifest holds, or why it would not load.
With --fix it cuts damage off the end of an append-only file, and keeps a copy.

Examples:
       rondo-server --port 7777 --shards 4
       rondo-server /etc/redis/redis.conf --loglevel verbose
       rondo-server --io-backend epoll --unixsocket rondo.sock";

const SENTINEL_OPTION: &[u8] = b"--sentinel";
const TRIAL_OPTION: &[u8] = b"--trial";
const FIX_OPTION: &[u8] = b"--fix";
/// The most that `databases` allows, since a check does not know the server's.
const CHECKED_DATABASES: usize = 65536;
const SENTINEL_PORT: u16 = 26379;

pub enum Mode {
    Print(String),
    Check { path: PathBuf, fixes: bool, config: Box<Config> },
    Serve(Box<Config>),
    Trial(Box<Config>),
    Sentinel(Box<Config>),
}

pub fn read() -> Result<Mode, Error> {
    files::note_start_dir();
    let arguments: Vec<_> = env::args_os().skip(1).map(OsStringExt::into_vec).collect();
    Ok(match arguments.first().map(Vec::as_slice) {
        Some(b"-h" | b"--help") => Mode::Print(USAGE.to_owned()),
        Some(b"-v" | b"--version") => Mode::Print(format!(
            "Rondo server v={} malloc={} bits={}",
            crate::VERSION,
            crate::allocator::name(),
            usize::BITS
        )),
        Some(b"--check") => read_check(&arguments[1..])?,
        _ if arguments.iter().any(|it| it == TRIAL_OPTION) => read_trial(&arguments)?,
        _ if is_sentinel(&arguments) => read_sentinel(&arguments)?,
        _ => Mode::Serve(Box::new(configure(&arguments, Config::default(), <[u8]>::to_vec)?)),
    })
}

/// Packages and images run a Sentinel through a link named `redis-sentinel` or `valkey-sentinel`.
fn is_sentinel(arguments: &[Vec<u8>]) -> bool {
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    let is_option = |it: &Vec<u8>| it.split(|byte| *byte == b' ').next() == Some(SENTINEL_OPTION);
    program.file_name().is_some_and(|name| name.to_string_lossy().contains("-sentinel"))
        || arguments.iter().any(is_option)
}

fn without(option: &[u8], arguments: &[Vec<u8>]) -> Vec<Vec<u8>> {
    arguments.iter().filter(|it| *it != option).cloned().collect()
}

fn read_check(arguments: &[Vec<u8>]) -> Result<Mode, Error> {
    let rest = without(FIX_OPTION, arguments);
    let [name, directives @ ..] = rest.as_slice() else { return Err(Error::CheckUsage) };
    if directives.first().is_some_and(|first| !first.starts_with(b"--")) {
        return Err(Error::CheckUsage);
    }
    let mut config = Box::new(Config { databases: CHECKED_DATABASES, ..Config::default() });
    config.apply_arguments(directives, &ConfigFiles)?;
    let path = std::ffi::OsStr::from_bytes(name).into();
    Ok(Mode::Check { path, fixes: rest.len() < arguments.len(), config })
}

fn read_trial(arguments: &[Vec<u8>]) -> Result<Mode, Error> {
    let arguments = without(TRIAL_OPTION, arguments);
    let file = arguments.first().filter(|name| !name.starts_with(b"-")).cloned();
    let live = configure(file.as_slice(), Config::default(), <[u8]>::to_vec)?;
    let mut config = configure(&arguments, Config::default(), <[u8]>::to_vec)?;
    let directives = trial::DIRECTIVES.iter().map(|line| line.as_bytes().to_vec());
    config.apply_arguments(&Vec::from_iter(directives), &ConfigFiles)?;
    trial::check_apart(&config, &live)?;
    Ok(Mode::Trial(Box::new(config)))
}

fn read_sentinel(arguments: &[Vec<u8>]) -> Result<Mode, Error> {
    // The option may come before the file, as in `--sentinel FILE`.
    let arguments = match arguments {
        [option, rest @ ..] if option == SENTINEL_OPTION => rest,
        _ => arguments,
    };
    let defaults = Config {
        port: SENTINEL_PORT,
        protected_mode: false,
        sentinel_statements: Some(Vec::new()),
        ..Config::default()
    };
    let config = configure(arguments, defaults, rondo_sentinel::file::without_state)?;
    Ok(Mode::Sentinel(Box::new(Config { shards: 1, ..config })))
}

/// `directives` picks the lines of the file that are read here.
fn configure(
    arguments: &[Vec<u8>],
    defaults: Config,
    directives: fn(&[u8]) -> Vec<u8>,
) -> Result<Config, Error> {
    // No directive can set `shards` to zero, so zero shows afterwards that none has set it.
    let mut config = Config { shards: 0, ..defaults };
    let (reads_input, mut arguments) = match arguments {
        [dash, rest @ ..] | [rest @ .., dash] if dash == b"-" => (true, rest),
        _ => (false, arguments),
    };
    if let [name, rest @ ..] = arguments
        && !name.starts_with(b"-")
    {
        let path = Path::new(std::ffi::OsStr::from_bytes(name));
        let unreadable = Error::about("read the configuration file", path);
        config.apply_file(
            path,
            &directives(&files::read(path).map_err(&unreadable)?),
            &ConfigFiles,
        )?;
        config.file = Some(std::path::absolute(path).map_err(unreadable)?);
        arguments = rest;
    }
    if reads_input {
        let content =
            files::read_bounded(io::stdin()).map_err(Error::doing("read standard input"))?;
        config.apply_file(Path::new("standard input"), &content, &ConfigFiles)?;
    }
    config.apply_arguments(arguments, &ConfigFiles)?;
    config.shards = match (config.shards, config.server_cpulist.len()) {
        (0, 0) => defaults.shards,
        (0, cpu_count) => cpu_count.min(MAX_SHARDS),
        (shards, _) => shards,
    };
    Ok(config)
}

struct ConfigFiles;

impl Files for ConfigFiles {
    fn read_matching(&self, pattern: &Path) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
        files::read_included(pattern)
    }
}
