//! A replica that has met something from its master that it cannot run or load.

use super::as_replica::{EMPTY_SNAPSHOT, Stage, listen_for, staged};
use super::*;

/// A master with a type that Rondo lacks stops this replica once it is written.
const ALIEN_WRITE: &str = "ARSET array 0 x";

#[test]
fn it_is_unfit_for_promotion_until_a_snapshot_has_loaded() {
    let master = redis(&[]);
    let port = master.port().to_string();
    let (mut replica, below) = (rondo(2, &[]), rondo(1, &[]));
    follow(&replica, &master);
    follow(&below, &replica);
    master.client().check_all(&format!("{ALIEN_WRITE}\nSET later 1\nWAIT 1 300 => :0"));
    await_info(&replica, "master_link_stop_reason");
    await_info(&below, "master_link_status:down");
    let assert_unfit = |replica: &Server| {
        let mut client = replica.client();
        assert_eq!(client.info("slave_priority"), "0");
        client.check_all("MULTI\nSLAVEOF NO ONE");
        assert!(is_error(&client.call("EXEC").items()[0], "ERR This replica has stopped"));
        let takeover = format!("PSYNC {} 1 FAILOVER", client.info("master_replid"));
        assert!(is_error(&client.call(&takeover), "ERR This replica has stopped"));
        assert_eq!(client.info("role"), "slave");
    };
    assert_unfit(&replica);

    let silent = listen_for(&replica);
    assert_unfit(&replica);
    wait_until(|| replica.dir().join("dump.rdb.stopped").exists());
    let silent_port = silent.local_addr().unwrap().port().to_string();
    replica.restart(Server::command(BINARY, 2), &["--replicaof", "127.0.0.1", &silent_port]);
    assert_unfit(&replica);

    master.client().check("DEL array", ":1");
    replica.client().check(&format!("REPLICAOF 127.0.0.1 {port}"), "+OK");
    catch_up(&replica, &master);
    assert_eq!(replica.client().info("slave_priority"), "100");
    wait_until(|| !replica.dir().join("dump.rdb.stopped").exists());
}

#[test]
fn a_snapshot_that_it_cannot_load_is_asked_for_once() {
    let (master, replica) = (redis(&[]), rondo(2, &[]));
    master.client().call(ALIEN_WRITE);
    replica.client().check("SET old 1", "+OK");
    point_at(&replica, master.port());
    await_info(&replica, "master_link_stop_reason");
    let mut client = replica.client();
    assert!(client.info("master_link_stop_reason").contains("\"array\""));
    master.client().check("WAIT 1 300", ":0");
    assert_eq!(syncs(&master), [1, 0]);
    // An operator can still promote the only copy that is left.
    client.check_all("REPLICAOF NO ONE => +OK\nGET old => 1\nSET new 1 => +OK");
}

#[test]
fn snapshots_that_keep_arriving_garbled_stop_it() {
    let replica = rondo(1, &[]);
    let listener = listen_for(&replica);
    (0..3).for_each(|_| Stage::accept(&listener).0.send_snapshot(&EMPTY_SNAPSHOT[..12]));
    await_info(&replica, "master_link_stop_reason");
}

#[test]
fn nothing_runs_after_a_failing_command() {
    let replica = rondo(5, &[]);
    let (_listener, mut stage) = staged(&replica);
    let writes = |prefix| Vec::from_iter((0..50).map(|n| format!("SET {prefix}{n} v"))).join("; ");
    stage.send(&format!("{}; SET a 1 NEWER-OPTION; {}", writes("before"), writes("after")));
    await_info(&replica, "master_link_stop_reason");
    replica.client().check_all("DBSIZE => :50\nKEYS after* => []");
}
