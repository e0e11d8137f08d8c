//! The steps of `docs/replication.md` under load, and a failover by stock Sentinels.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::{fs, thread};

use super::*;

#[test]
fn a_live_move_from_redis_and_back_loses_no_write() {
    let (theirs, ours) = (redis(&[]), rondo(5, &[]));
    let (acknowledged, is_over) = (AtomicI64::new(0), AtomicBool::new(false));
    fill(&mut theirs.client());
    let write = || {
        let mut clients = [theirs.client(), ours.client()];
        while !is_over.load(SeqCst) {
            match clients[0].call("RPUSH log entry") {
                Frame::Integer(len) => assert_eq!(len, acknowledged.fetch_add(1, SeqCst) + 1),
                refusal if is_error(&refusal, "READONLY") => clients.swap(0, 1),
                other => panic!("a write got {other}"),
            }
        }
    };
    thread::scope(|scope| {
        let writer = scope.spawn(write);
        let await_writes = || {
            let goal = acknowledged.load(SeqCst) + 200;
            wait_until(|| acknowledged.load(SeqCst) > goal || writer.is_finished());
        };
        let _stop = Stop(&is_over);
        point_at(&ours, theirs.port());
        for (old, new) in [(&theirs, &ours), (&ours, &theirs)] {
            await_info(old, "state=online");
            await_writes();
            old.client().check(&format!("FAILOVER TO 127.0.0.1 {}", new.port()), "+OK");
            await_info(old, "master_link_status:up");
            await_writes();
        }
    });
    assert_same(&ours, &theirs);
    assert_eq!(ours.client().call("LLEN log").integer(), acknowledged.load(SeqCst));
}

/// Ends the load, after a panic too.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn stock_sentinels_promote_the_preferred_replica_and_move_the_other() {
    let files = tempfile::TempDir::new().unwrap();
    let file = |name: &str, content: &str| {
        fs::write(files.path().join(name), content).unwrap();
        files.path().join(name)
    };
    let master = rondo(2, &[]);
    let replicas = [("first.conf", 10), ("second.conf", 0)].map(|(name, priority)| {
        let mut command = Command::new(BINARY);
        command.arg(file(name, &format!("shards 2\nreplica-priority {priority}\n")));
        let replica = Server::from_command(command, PROMPT);
        follow(&replica, &master);
        replica
    });
    master.client().check_all("SET a 1\nWAIT 2 0 => :2");
    let sentinels = ["a.conf", "b.conf"].map(|name| {
        // Only one can start a failover, so no election is ever split.
        let quorum = if name == "a.conf" { 1 } else { 9 };
        let watch = format!(
            "sentinel monitor main 127.0.0.1 {} {quorum}
            sentinel down-after-milliseconds main 20000
            sentinel failover-timeout main 8000\n",
            master.port()
        );
        let mut command = Command::new(Server::peer("redis/bin/redis-sentinel"));
        command.arg(file(name, &watch));
        Server::spawn(command, &[])
    });
    for sentinel in &sentinels {
        wait_until(|| Client::connect(sentinel.port()).is_ok());
        // A busy machine is no reason for it to distrust its clock.
        sentinel.client().check("SENTINEL DEBUG TILT-TRIGGER 60000", "+OK");
        await_info(sentinel, "slaves=2,sentinels=2");
    }
    let mut leader = sentinels[0].client();
    wait_until(|| {
        let known = leader.call("SENTINEL REPLICAS main");
        known.items().iter().all(|replica| replica.field("master-link-status").text() == "ok")
    });
    drop(master);
    leader.check("SENTINEL SET main down-after-milliseconds 2000", "+OK");

    let [new, other] = &replicas;
    for sentinel in &sentinels {
        await_info(sentinel, &format!("address=127.0.0.1:{}", new.port()));
    }
    new.client().check("INCR a", ":2");
    assert_same(other, new);
    assert_eq!(syncs(new), [0, 1]);
    let rewritten = fs::read_to_string(files.path().join("second.conf")).unwrap();
    assert!(rewritten.contains(&format!("replicaof 127.0.0.1 {}", new.port())));
}
