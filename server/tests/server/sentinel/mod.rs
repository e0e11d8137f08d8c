//! Rondo as a Sentinel, beside stock Redis Sentinels. The data servers are of either kind.

mod commands;
mod coordinated;
mod failover;
mod partition;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;
use tempfile::TempDir;

const FILE: &str = "member.conf";
const PASSWORD: &str = "secret";
const LOOPBACK: &str = "127.0.0.1";
/// A stall of a loaded machine is a cause for TILT, so that is kept short too.
const HASTE: &str = "SENTINEL DEBUG info-period 200 publish-period 200 ask-period 200 \
                     tilt-period 200 min-link-reconnect-period 2000";

fn rondo() -> Command {
    Command::new(BINARY)
}

fn redis() -> Command {
    Kind::Redis.command()
}

/// Gives it a file of `lines` in a new directory, and before them `own_lines` if it runs Rondo.
fn with_file(mut command: Command, own_lines: &str, lines: &str) -> (Command, TempDir) {
    let is_rondo = command.get_args().chain([command.get_program()]).any(|word| word == BINARY);
    let backend = std::env::var("RONDO_IO_BACKEND").map(|name| format!("io-backend {name}\n"));
    let head = if is_rondo { backend.unwrap_or_default() + own_lines } else { String::new() };
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join(FILE), head + lines).unwrap();
    command.arg(dir.path().join(FILE));
    (command, dir)
}

/// A process with a password, which the test reaches by a Unix socket from any network namespace.
struct Member {
    server: Server,
    dir: TempDir,
}

impl Member {
    fn start(command: Command, dir: TempDir, arguments: &[&str]) -> Member {
        let own = ["--requirepass", PASSWORD, "--unixsocket", "socket"];
        let member = Member { server: Server::spawn(command, &[&own, arguments].concat()), dir };
        wait_until(|| member.try_call("PING").is_some());
        member
    }

    fn data_server(command: Command, arguments: &[&str]) -> Member {
        let own = ["--masterauth", PASSWORD, "--repl-diskless-sync-delay", "0"];
        let (command, dir) = with_file(command, "shards 2\n", "");
        Member::start(command, dir, &[&own, arguments].concat())
    }

    fn sentinel(command: Command, statements: &str, arguments: &[&str]) -> Member {
        let (mut command, dir) = with_file(command, "", statements);
        command.arg("--sentinel");
        let sentinel = Member::start(command, dir, arguments);
        assert_eq!(sentinel.call(HASTE).to_string(), "+OK");
        sentinel
    }

    fn file(&self) -> PathBuf {
        self.dir.path().join(FILE)
    }

    fn port(&self) -> u16 {
        self.server.port()
    }

    fn try_call(&self, line: &str) -> Option<Frame> {
        self.server.call_by_socket(Some(PASSWORD), line).ok()
    }

    #[track_caller]
    fn call(&self, line: &str) -> Frame {
        self.try_call(line).expect("the process should reply")
    }

    /// A Sentinel may cut the connection off, which counts as no.
    fn shows(&self, line: &str, part: &str) -> bool {
        self.try_call(line).is_some_and(|reply| reply.to_string().contains(part))
    }

    fn names_as_master(&self, master: &Member) -> bool {
        self.shows("SENTINEL GET-MASTER-ADDR-BY-NAME main", &format!(" {}]", master.port()))
    }

    fn follows(&self, master: &Member) -> bool {
        self.shows("ROLE", &format!(":{}, connected", master.port()))
    }

    fn follow(&self, host: &str, master: &Member) {
        self.call(&format!("REPLICAOF {host} {}", master.port()));
        wait_until(|| self.follows(master));
    }
}

fn monitor(host: &str, master: &Member, quorum: usize) -> String {
    format!(
        "sentinel monitor main {host} {} {quorum}\n\
         sentinel auth-pass main {PASSWORD}\n\
         sentinel failover-timeout main 3000\n",
        master.port()
    )
}

#[track_caller]
fn wait_for_discovery(sentinels: &[Member], replica_count: usize) {
    let counts = format!("slaves={replica_count},sentinels={}", sentinels.len());
    wait_until(|| sentinels.iter().all(|sentinel| sentinel.shows("INFO sentinel", &counts)));
}

/// Called only once the master is gone, so that a slow machine starts no failover before that.
fn lose_patience(sentinels: &[Member]) {
    for sentinel in sentinels {
        sentinel.call("SENTINEL SET main down-after-milliseconds 1500");
    }
}

/// Keeps a slow machine from starting another failover.
fn regain_patience(sentinel: &Member) {
    sentinel.call("SENTINEL SET main down-after-milliseconds 30000");
}

/// Waits until all name `master`.
#[track_caller]
fn wait_for_switch(sentinels: &[Member], master: &Member) {
    for sentinel in sentinels {
        wait_until(|| sentinel.names_as_master(master));
        regain_patience(sentinel);
    }
}
