//! A replica that has met something from its master that it cannot run or load.

use super::as_replica::{EMPTY_SNAPSHOT, MockMaster, follow_mock, listen_for};
use super::*;

/// A master with a type that Rondo lacks stops this replica once it is written.
const ALIEN_WRITE: &str = "ARSET array 0 x";

#[test]
fn it_is_unfit_for_promotion_until_a_snapshot_has_loaded() {
    let master = redis(&[]);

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
        client.check_start(&takeover, "-ERR This replica has stopped");
        assert_eq!(client.info("role"), "slave");
    };
    assert_unfit(&replica);

    let silent = listen_for(&replica);
    assert_unfit(&replica);
    wait_until(|| replica.dir().join("dump.rdb.stopped").exists());
    let silent_port = silent.port().to_string();
    replica.restart(Server::command(BINARY, 2), &["--replicaof", "127.0.0.1", &silent_port]);
    assert_unfit(&replica);

    master.client().check("DEL array", ":1");
    follow(&replica, &master);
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
    (0..3).for_each(|_| MockMaster::accept(&listener).0.send_snapshot(&EMPTY_SNAPSHOT[..12]));
    await_info(&replica, "master_link_stop_reason");
}

#[test]
fn no_shard_runs_past_a_command_that_is_unknown_or_meets_a_replicas_own_key() {
    for failing in ["SET a 1 NEWER-OPTION", "RPUSH own 1"] {
        let (replica, _listener, mut link) = follow_mock(rondo(5, &[]));
        let mut client = replica.client();
        client.check_all(
            "CONFIG SET replica-read-only no\nSET own 1\nCONFIG SET replica-read-only yes",
        );
        let sets =
            |name: &str| String::from_iter((0..50).map(|key| format!("SET {name}{key} 1; ")));
        link.send(&format!("{}{failing}; {}PING", sets("before"), sets("after")));
        await_info(&replica, "master_link_stop_reason");
        client.check_all("KEYS after* => []\nDBSIZE => :51");
    }
}
