//! Rondo as a Sentinel, beside stock Redis Sentinels. The data servers are Redis.

mod commands;
mod failover;
mod partition;

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use rondo_testkit::{Frame, PATIENCE, Server, call_on, wait_until};
use tempfile::TempDir;

use crate::BINARY;

const PASSWORD: &str = "secret";
/// A stall of a loaded machine is a cause for TILT, so that is kept short too.
const HASTE: &str = "SENTINEL DEBUG info-period 200 publish-period 200 ask-period 200 \
                     tilt-period 200 min-link-reconnect-period 2000";

fn rondo() -> Command {
    Command::new(BINARY)
}

fn redis() -> Command {
    Command::new(Server::peer("redis/bin/redis-server"))
}

/// A process with a password, which the test reaches by a Unix socket from any network namespace.
struct Member {
    server: Server,
    dir: TempDir,
}

impl Member {
    fn start(command: Command, dir: TempDir, arguments: &[&str]) -> Member {
        let socket = dir.path().join("socket");
        let own = ["--requirepass", PASSWORD, "--unixsocket", socket.to_str().unwrap()];
        let member = Member { server: Server::spawn(command, &[&own, arguments].concat()), dir };
        wait_until(|| member.try_call("PING").is_some());
        member
    }

    fn data_server(command: Command, arguments: &[&str]) -> Member {
        let own = ["--masterauth", PASSWORD, "--repl-diskless-sync-delay", "0"];
        Member::start(command, TempDir::new().unwrap(), &[&own, arguments].concat())
    }

    fn sentinel(mut command: Command, statements: &str, arguments: &[&str]) -> Member {
        let dir = TempDir::new().unwrap();
        let backend = std::env::var("RONDO_IO_BACKEND").ok();
        let backend = backend.filter(|_| Path::new(command.get_program()) == Path::new(BINARY));
        let backend: String = backend.iter().map(|name| format!("io-backend {name}\n")).collect();
        fs::write(dir.path().join("sentinel.conf"), backend + statements).unwrap();
        command.arg(dir.path().join("sentinel.conf")).arg("--sentinel");
        let sentinel = Member::start(command, dir, arguments);
        assert_eq!(sentinel.call(HASTE).to_string(), "+OK");
        sentinel
    }

    fn file(&self) -> PathBuf {
        self.dir.path().join("sentinel.conf")
    }

    fn port(&self) -> u16 {
        self.server.port()
    }

    fn try_call(&self, line: &str) -> Option<Frame> {
        let mut stream = UnixStream::connect(self.dir.path().join("socket")).ok()?;
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        call_on(&mut stream, &format!("AUTH {PASSWORD}")).ok()?;
        call_on(&mut stream, line).ok()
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
