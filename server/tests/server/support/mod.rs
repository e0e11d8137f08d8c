//! What tests in several modules need, and all of `rondo-testkit`, for one `use crate::support::*`.

mod contents;
mod threads;

use std::path::PathBuf;
use std::process::Command;

pub use contents::{assert_holds, contents, everything, fill, node_contents};
pub use rondo_testkit::*;
use tempfile::{NamedTempFile, TempDir};
pub use threads::{in_parallel, while_counting};

pub const BINARY: &str = env!("CARGO_BIN_EXE_rondo-server");
pub const LOGGED: &[&str] = &["--appendonly", "yes"];

/// A server that compresses every value at once, and keeps replacing its dictionaries.
pub fn compressing_all(shards: usize, extra_args: &[&str]) -> Server {
    let own = ["--value-compression", "yes", "--enable-debug-command", "yes"];
    let server = Server::start(BINARY, shards, &[&own, extra_args].concat());
    server.client().check("DEBUG FORCE-COMPRESSION 1", "+OK");
    server
}

/// Runs `test` on a new server with one shard, and again on one with five.
pub fn with_server(test: impl Fn(&Server)) {
    on_shard_counts(BINARY, &[], test);
}

/// Like [`with_server`], for a test that needs only one connection.
pub fn with_client(test: impl Fn(&mut Client)) {
    with_server(|server| test(&mut server.client()));
}

/// Like [`with_server`], for a test that needs only some connections.
pub fn with_clients<const N: usize>(test: impl Fn(&mut [Client; N])) {
    with_server(|server| test(&mut server.clients()));
}

/// Like [`with_client`], for a test that is only a transcript: see [`Client::check_all`].
pub fn check_transcript(transcript: &str) {
    with_client(|client| client.check_all(transcript));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Rondo,
    Redis,
    Redis7,
    Valkey,
}

impl Kind {
    pub fn command(self) -> Command {
        Command::new(Server::peer(match self {
            Kind::Rondo => return Server::command(BINARY, 2),
            Kind::Redis => "redis/bin/redis-server",
            Kind::Redis7 => "redis7/bin/redis-server",
            Kind::Valkey => "valkey/bin/valkey-server",
        }))
    }

    #[track_caller]
    pub fn start(self, extra_args: &[&str]) -> Server {
        Server::from_command(self.command(), extra_args)
    }
}

/// A data directory that outlives the servers in it.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn args<'a>(&'a self, extra_args: &[&'a str]) -> Vec<&'a str> {
        [&["--dir", self.0.path().to_str().unwrap()], extra_args].concat()
    }

    #[track_caller]
    pub fn start(&self, shards: usize, extra_args: &[&str]) -> Server {
        Server::start(BINARY, shards, &self.args(extra_args))
    }

    #[track_caller]
    pub fn refusal(&self, extra_args: &[&str]) -> String {
        startup_error(Server::command(BINARY, 2), &self.args(extra_args))
    }

    /// The names in one of its directories, in order.
    pub fn names(&self, dir: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(dir)).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    /// Whether `--check` passes a file, and what it prints.
    pub fn check(&self, name: &str, options: &[&str]) -> (bool, String) {
        let output =
            Command::new(BINARY).arg("--check").arg(self.path(name)).args(options).output();
        let output = output.unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    }
}

/// A temporary file with this content, and its path.
pub fn temporary_file(content: &str) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let path = file.path().display().to_string();
    (file, path)
}

/// The command for Rondo with a configuration file, which has to be its first argument.
pub fn with_config_file(path: impl AsRef<std::path::Path>) -> Command {
    let mut command = Command::new(BINARY);
    command.arg(path.as_ref()).args(Kind::Rondo.command().get_args());
    command
}

pub fn redis_cli(port: u16) -> Command {
    let mut command = Command::new(Server::peer("redis/bin/redis-cli"));
    command.args(["-h", "127.0.0.1", "-p", &port.to_string()]);
    command
}

/// Runs a program that must succeed, and returns all that it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}:\n{text}");
    text
}
