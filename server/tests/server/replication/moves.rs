//! The steps of `docs/replication.md` under load.

use super::*;

#[test]
fn a_live_move_from_redis_and_back_loses_no_write() {
    let (theirs, ours) = (redis(&[]), rondo(5, &[]));

    fill(&mut theirs.client());
    let count = while_counting([&theirs, &ours], "RPUSH log entry", "READONLY", |await_writes| {
        point_at(&ours, theirs.port());
        for (old, new) in [(&theirs, &ours), (&ours, &theirs)] {
            await_info(old, "state=online");
            await_writes(200);
            old.client().check(&format!("FAILOVER TO 127.0.0.1 {}", new.port()), "+OK");
            await_info(old, "master_link_status:up");
            await_writes(200);
        }
    });
    assert_same(&ours, &theirs);
    assert_eq!(ours.client().call("LLEN log").integer(), count);
}
