//! Snapshots and the append-only file, with real files, real kills and the real peers.

mod clock;
mod damage;
mod extremes;
mod faults;
mod log;
mod payloads;
mod peers;
mod replay;
mod shutdown;
mod snapshots;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use rondo_testkit::{Client, Server, startup_error, wait_until};
use tempfile::TempDir;

use super::BINARY;

const LOGGED: &[&str] = &["--appendonly", "yes"];
const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
const FIRST_INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";

/// A data directory that outlives the servers in it.
struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn args<'a>(&'a self, extra_args: &[&'a str]) -> Vec<&'a str> {
        [&["--dir", self.0.path().to_str().unwrap()], extra_args].concat()
    }

    #[track_caller]
    fn start(&self, shards: usize, extra_args: &[&str]) -> Server {
        Server::start(BINARY, shards, &self.args(extra_args))
    }

    #[track_caller]
    fn refusal(&self, extra_args: &[&str]) -> String {
        startup_error(Server::command(BINARY, 2), &self.args(extra_args))
    }

    /// The names in one of its directories, in order.
    fn names(&self, dir: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(dir)).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    /// Whether `--check` passes a file, and what it prints.
    fn check(&self, name: &str, options: &[&str]) -> (bool, String) {
        let output =
            Command::new(BINARY).arg("--check").arg(self.path(name)).args(options).output();
        let output = output.unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    }
}

/// Every type, small and large, with deadlines, in two databases, and a function.
pub fn fill(client: &mut Client) {
    client.check_all(
        r##"SET text "two\r\nlines \xff"
        SET number 12345
        SET brief v PXAT 4102444800000
        SETRANGE sparse 70000 end
        RPUSH list a 1 b
        SADD integers 1 2 3
        SADD words x y
        HSET hash f v n 1
        ZADD ranks 1.5 a -inf b
        XADD stream 1-1 f v
        XADD stream 2-1 f w
        XGROUP CREATE stream group 0
        XREADGROUP GROUP group consumer COUNT 1 STREAMS stream >
        FUNCTION LOAD "#!lua name=library\nredis.register_function('seven', function() return 7 end)"
        SELECT 3
        SET elsewhere 3
        SELECT 0"##,
    );
    let members = |member: fn(usize) -> String| Vec::from_iter((0..3000).map(member)).join(" ");
    for (command, members) in [
        ("RPUSH long-list", members(|n| format!("element{n}"))),
        ("SADD long-set", members(|n| format!("member{n}"))),
        ("HSET long-hash", members(|n| format!("field{n} {n}"))),
        ("ZADD long-ranks", members(|n| format!("{n} member{n}"))),
    ] {
        client.check(&format!("{command} {members}"), ":3000");
    }
}

/// All data in the first four databases, in a form that any server gives alike.
pub fn contents(client: &mut Client) -> BTreeMap<String, String> {
    let functions = client.call("FUNCTION LIST WITHCODE").sorted().to_string();
    let mut all = BTreeMap::from([("functions".to_owned(), functions)]);
    for db in [3, 2, 1, 0] {
        client.call(&format!("SELECT {db}"));
        let keys = client.call("KEYS *").texts();
        let kinds = client.pipeline(keys.iter().map(|key| format!("TYPE {key}")));
        for (key, kind) in keys.iter().zip(kinds.iter().map(|kind| kind.text())) {
            let lines = match kind.as_str() {
                "string" => "GET #",
                "list" => "LRANGE # 0 -1",
                "set" => "SORT # ALPHA",
                "hash" => "HGETALL #,HPEXPIRETIME # FIELDS 1 f",
                "zset" => "ZRANGE # 0 -1 WITHSCORES",
                _ => "XRANGE # - +,XPENDING # group",
            };
            let lines =
                lines.split(',').chain(["PEXPIRETIME #"]).map(|line| line.replace('#', key));
            let mut replies = client.pipeline(lines);
            if kind == "hash" {
                replies[0] = replies[0].clone().sorted();
            }
            let value = replies.iter().map(ToString::to_string).collect();
            all.insert(format!("{db} {kind} {key}"), value);
        }
    }
    all
}

/// Names the keys that differ, since all contents would fill pages.
#[track_caller]
pub fn assert_holds(client: &mut Client, expected: &BTreeMap<String, String>) {
    let found = contents(client);
    let names = found.keys().chain(expected.keys());
    let wrong =
        Vec::from_iter(names.filter(|name| found.get(*name) != expected.get(*name)).take(9));
    assert!(wrong.is_empty(), "these differ: {wrong:?}");
}

/// Waits until no save or rewrite runs or is scheduled.
#[track_caller]
fn await_jobs(client: &mut Client) {
    wait_until(|| {
        let info = client.call("INFO persistence").text();
        !info.contains("_in_progress:1") && !info.contains("_scheduled:1")
    });
}
