//! `--trial`: a start on a live server's configuration that keeps clear of that server.

use std::fs;
use std::path::PathBuf;

use rondo_config::Config;

use crate::error::Error;

/// These take the place of whatever would reach the live server's peers, sockets or files.
pub const DIRECTIVES: &[&str] = &[
    "--replicaof no one",
    "--cluster-enabled no",
    "--bind 127.0.0.1",
    "--tls-port 0",
    "--unixsocket ''",
    "--metrics-port 0",
    "--dbfilename dump.rdb",
    "--appendonly no",
    "--daemonize no",
    "--supervised no",
    "--pidfile ''",
    "--logfile ''",
];

/// `live` is what the file alone says.
pub fn check_apart(trial: &Config, live: &Config) -> Result<(), Error> {
    let dirs = [trial, live].map(|config| fs::canonicalize(&config.dir).ok());
    let shares_dir = dirs[0].is_some() && dirs[0] == dirs[1];
    let shares_port = [live.port, live.tls.port, live.metrics_port].contains(&trial.port);
    if shares_dir || shares_port { Err(Error::TrialUsage) } else { Ok(()) }
}

/// Once the users are read, keeps `CONFIG REWRITE` and `ACL SAVE` from the live server's files.
pub fn seal(config: Config) -> Config {
    Config { file: None, aclfile: PathBuf::new(), ..config }
}
