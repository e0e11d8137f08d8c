//! The steps of `docs/replication.md` under load.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread;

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
