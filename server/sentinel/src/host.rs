//! What a Sentinel needs from the world: a clock, sockets, its file, processes and the users.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};

use rondo_resp::{Arguments, Output};

pub type SocketId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Verbose,
    Notice,
    Warning,
}

/// The two ends of a client's connection.
#[derive(Clone, Debug, Default)]
pub struct Endpoints {
    pub peer: String,
    pub local: String,
    pub is_local: bool,
}

/// How a script ended. One of the two is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScriptExit {
    pub signal: i32,
    pub status: i32,
}

/// What the rest of the configuration and the process decide.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// Where other Sentinels reach this one, unless `announce-port` says otherwise.
    pub port: u16,
    pub max_clients: usize,
    pub protected_mode: bool,
    /// Offered to other Sentinels, unless there is a `sentinel-pass`.
    pub requirepass: Vec<u8>,
    /// What `rename-command` calls each of these commands. An empty name removes it.
    pub renames: BTreeMap<&'static str, Vec<u8>>,
    pub log_level: String,
    /// The place and the words of each statement in an included file or on the command line.
    pub statements: Vec<(String, Vec<Vec<u8>>)>,
    pub redis_version: &'static str,
    /// More fields for `INFO server`.
    pub facts: Vec<(&'static str, String)>,
    pub seed: u64,
}

pub trait Host {
    /// The wall clock, which may jump either way.
    fn clock_ms(&self) -> u64;

    fn log(&mut self, level: Level, text: &str);

    /// Takes one of the names of `loglevel`.
    fn set_log_level(&mut self, name: &str);

    /// Makes `state` the file's Sentinel lines, durably, and wholly or not at all.
    fn save(&mut self, state: &str) -> io::Result<()>;

    /// Ends the process at once.
    fn crash(&mut self);

    fn resolve(&mut self, name: &str) -> Option<IpAddr>;

    /// The address that a connection to `peer` comes from.
    fn source_ip(&mut self, peer: SocketAddr) -> Option<IpAddr>;

    /// Starts a connection, which takes sends at once.
    fn connect(&mut self, address: SocketAddr) -> io::Result<SocketId>;

    fn send(&mut self, socket: SocketId, output: &mut Output);

    fn close(&mut self, socket: SocketId);

    fn is_executable(&self, path: &str) -> bool;

    /// Starts the program that the first word names, and returns its process id.
    fn start_script(&mut self, words: &[String]) -> io::Result<i32>;

    /// How the script ended, if it has.
    fn reap_script(&mut self, process: i32) -> Option<ScriptExit>;

    fn kill_script(&mut self, process: i32);

    /// Whether a new client must log in before anything else.
    fn demands_login(&self) -> bool;

    fn accepts_login(&self, user: &[u8], password: &[u8]) -> bool;

    /// Gives the error's text if `user` may not run `request`, whose command is `name`.
    fn refusal(&self, user: &[u8], name: &str, request: Arguments) -> Option<String>;
}
