//! Rondo follows real masters, and masters that a test plays.

use super::*;

const READONLY: &str = "-READONLY You can't write against a read only replica.";

#[test]
fn it_follows_each_peer_through_a_full_sync_and_a_cut() {
    let masters = [redis(&[]), valkey(&["--repl-diskless-sync", "no"])];
    for (master, shards) in masters.iter().zip([5, 1]) {
        let (replica, mut writer) = (rondo(shards, &[]), master.client());
        replica.client().check("SET old gone", "+OK");
        fill(&mut writer);
        follow(&replica, master);
        writer.check_all("SELECT 2\nINCR counter\nWAIT 1 0 => :1");
        replica.client().check("CLIENT KILL TYPE master", ":1");
        // The stream does not select its database again.
        writer.check_all("INCR counter\nMSET a 1 b 2 c 3\nRENAME a z");
        assert_same(&replica, master);
        assert_eq!(syncs(master), [1, 1]);

        let (port, offset) = (master.port(), writer.info("master_repl_offset"));
        let role = replica.client().call("ROLE");
        assert_eq!(role.items()[0].text(), "slave");
        assert_eq!(role.items()[2].integer(), i64::from(port));
        assert_eq!(role.items()[3].text(), "connected");
        assert_eq!(role.items()[4].integer().to_string(), offset);
    }
}

/// The master's end of a link.
pub struct MockMaster(Client);

impl MockMaster {
    /// Answers the handshake, and returns the arguments of `PSYNC`.
    pub fn accept(listener: &MockServer) -> (MockMaster, String) {
        let mut link = MockMaster(listener.accept());
        loop {
            let request = link.0.read().texts();
            if request[0] == "PSYNC" {
                return (link, request[1..].join(" "));
            }
            link.0.send_raw(b"+OK\r\n");
        }
    }

    pub fn send_snapshot(&mut self, snapshot: &[u8]) {
        let head = format!("\n+FULLRESYNC {} 0\r\n\n${}\r\n", "a".repeat(40), snapshot.len());
        self.0.send_raw([head.as_bytes(), snapshot].concat());
    }

    pub fn send(&mut self, lines: &str) {
        self.0.send_raw(Vec::from_iter(lines.split("; ").flat_map(|line| encode(&words(line)))));
    }
}

pub const EMPTY_SNAPSHOT: &[u8] = b"REDIS0010\xff\0\0\0\0\0\0\0\0";

pub fn listen_for(replica: &Server) -> MockServer {
    let listener = MockServer::listen();
    point_at(replica, listener.port());
    listener
}

/// Has `replica` follow a master that the test plays, and which has no keys.
pub fn follow_mock(replica: Server) -> (Server, MockServer, MockMaster) {
    let listener = listen_for(&replica);
    let (mut link, _) = MockMaster::accept(&listener);
    link.send_snapshot(EMPTY_SNAPSHOT);
    await_info(&replica, "master_link_status:up");
    (replica, listener, link)
}

#[test]
fn it_hides_expired_keys_and_leaves_their_removal_to_the_master() {
    let (replica, _listener, mut link) = follow_mock(rondo(5, &[]));
    link.send("SET n 1 PXAT 5; SET m 1 PXAT 5; HSET h f 1 g 2; HPEXPIREAT h 5 FIELDS 1 f");
    await_info(&replica, "db0:keys=3");
    let mut client = replica.client();
    client.await_reply("HLEN h", ":1");
    client.check_all("EXISTS n m => :0\nTTL n => :-2\nHEXISTS h f => :0\nDBSIZE => :3");
    assert_eq!(client.call("KEYS *").texts(), ["h"]);
    link.send("INCR n; PERSIST n");
    client.await_reply("EXISTS n", ":1");
    assert_eq!(client.call("GET n").text(), "2");
    client.check("SET n 3", READONLY);
    client.check_start("EVAL \"return redis.call('del', 'n')\" 0", "-READONLY");
    client.check("REPLICAOF NO ONE", "+OK");
    client.await_reply("DBSIZE", ":2");
}

#[test]
fn it_removes_the_expired_keys_that_its_own_clients_wrote() {
    let (replica, _listener, mut link) = follow_mock(rondo(3, &["--replica-read-only", "no"]));
    let mut client = replica.client();
    client.check_all("SET taken 1 PX 50");
    link.send("SET taken 1 PXAT 5; SET theirs 1 PXAT 5");
    await_info(&replica, "db0:keys=2");
    client.check_all(
        "MULTI
        SET a 1 PX 100
        RENAME a b
        HSET h f 1 g 2
        HPEXPIRE h 100 FIELDS 1 f
        HPEXPIRE h 150 FIELDS 1 g
        SET kept 1 PX 100
        PERSIST kept
        EXEC",
    );
    client.await_reply("DBSIZE", ":3");
    link.send("PERSIST taken; PERSIST theirs");
    client.await_reply("EXISTS taken theirs kept", ":3");
}

#[test]
fn a_pause_holds_the_stream() {
    let (master, replica) = linked(rondo(1, &[]), rondo(3, &[]));
    let mut client = replica.client();
    client.check("CLIENT PAUSE 100000 WRITE", "+OK");
    master.client().check_all("SET a 1\nWAIT 1 300 => :0");
    client.check_all("EXISTS a => :0\nCLIENT UNPAUSE");
    master.client().check("WAIT 1 0", ":1");
    assert_eq!(syncs(&master), [1, 0]);
}

#[test]
fn no_round_of_the_stream_lands_after_a_pause_is_answered() {
    let (master, replica) = linked(rondo(1, &[]), rondo(3, &[]));
    let (mut writer, mut client) = (master.client(), replica.client());
    for _ in 0..15 {
        writer.pipeline((0..3000).map(|job| format!("RPUSH list{} {job}", job % 3)));
        client.check("CLIENT PAUSE 100000 WRITE", "+OK");
        let lengths = client.pipeline(["LLEN list0", "LLEN list1", "LLEN list2"]);
        writer.check("SET other 1", "+OK");
        assert_eq!(client.pipeline(["LLEN list0", "LLEN list1", "LLEN list2"]), lengths);
        client.check("CLIENT UNPAUSE", "+OK");
    }
    assert_same(&replica, &master);
    assert_eq!(syncs(&master), [1, 0]);
}

#[test]
fn it_takes_stream_commands_that_a_client_would_be_refused() {
    let (replica, _listener, mut link) = follow_mock(rondo(2, &[]));
    link.send("XADD s 1 f v; XADD s 2 f v; XADD s MAXLEN = 1 LIMIT 1 3 f v");
    link.send("XADD s 9 f v; XDEL s 9; XSETID s 5; SET over 1");
    await_info(&replica, "db0:keys=2");
    replica.client().check("XLEN s", ":1");
}

#[test]
fn half_a_transaction_is_neither_shown_nor_counted() {
    let (replica, listener, mut link) = follow_mock(rondo(5, &[]));
    link.send("SET a 0; MULTI; SELECT 1; SET a 1; SET b 1");
    await_info(&replica, "slave_repl_offset:27\r");
    drop(link);
    let (mut link, wanted) = MockMaster::accept(&listener);
    assert_eq!(wanted, format!("{} 28", "a".repeat(40)));
    replica.client().check_all("EXISTS a => :1\nSELECT 1\nDBSIZE => :0");
    link.0.send_raw(b"+CONTINUE\r\n");
    link.send("SET b 0");
    await_info(&replica, "db0:keys=2");
}

#[test]
fn readers_see_whole_transactions_and_scripts_and_are_woken() {
    const KEYS: &str = "a b c d e f";
    let (master, replica) = linked(rondo(2, &[]), rondo(5, &[]));
    let (mut writer, mut reader, mut waiter) =
        (master.client(), replica.client(), replica.client());
    waiter.send("XREAD BLOCK 0 STREAMS events 0");
    let increments = String::from_iter(KEYS.split(' ').map(|key| format!("INCR {key}\r\n")));
    let script = "for _, key in ipairs(KEYS) do redis.call('incr', key) end";
    let twice = format!("MULTI\r\n{increments}EXEC\r\nEVAL \"{script}\" 6 {KEYS}\r\n");
    writer.send_raw(twice.repeat(500) + "XADD events 1-1 is over\r\n");
    wait_until(|| {
        let views = reader.pipeline(vec![format!("MGET {KEYS}"); 50]);
        for view in views.iter().map(Frame::items) {
            assert!(view.iter().all(|value| *value == view[0]), "{view:?}");
        }
        views[0].items()[0].to_string() == "1000"
    });
    waiter.expect("[[events, [[1-1, [is, over]]]]]");
}

#[test]
fn a_command_that_cannot_run_stops_the_link_until_it_is_asked_for_again() {
    let cases = [("JSON.SET a $ 1", "unknown command 'JSON.SET'"), ("SET a 1 ODD", "syntax error")];
    for (command, reason) in cases {
        let (replica, listener, mut link) = follow_mock(rondo(2, &[]));
        link.send(&format!("SET before 1; {command}"));
        await_info(&replica, "master_link_stop_reason");
        let mut client = replica.client();
        assert!(client.info("master_link_stop_reason").contains(reason));
        assert!(replica.log().contains(reason));
        assert_eq!(client.info("master_link_status"), "down");
        client.check("EXISTS before", ":1");
        point_at(&replica, listener.port());
        assert_eq!(MockMaster::accept(&listener).1, "? -1");
    }
}

#[test]
fn a_broken_transfer_leaves_the_data_and_the_files() {
    let replica = rondo(2, &["--appendonly", "yes", "--databases", "2"]);
    replica.client().check_all("SET old 1\nSAVE");
    let saved = std::fs::read(replica.dir().join("dump.rdb")).unwrap();
    let listener = listen_for(&replica);
    let wrong_checksum = b"REDIS0010\xff12345678";
    let in_database_five = b"REDIS0010\xfe\x05\x00\x01k\x01v\xff\0\0\0\0\0\0\0\0";
    for snapshot in [&EMPTY_SNAPSHOT[..12], wrong_checksum, in_database_five] {
        MockMaster::accept(&listener).0.send_snapshot(snapshot);
    }
    await_info(&replica, "master_link_stop_reason");
    assert_eq!(replica.client().call("KEYS *").texts(), ["old"]);
    assert_eq!(std::fs::read(replica.dir().join("dump.rdb")).unwrap(), saved);
}

#[test]
fn a_silent_master_is_left_and_stale_data_can_be_withheld() {
    let (replica, listener, _silent) = follow_mock(rondo(2, &["--replica-serve-stale-data", "no"]));
    let mut client = replica.client();
    client.check_all("EXISTS a => :0\nCONFIG SET repl-timeout 1");
    replica.await_log("silent for repl-timeout");
    let _next = MockMaster::accept(&listener);
    client.check_start("GET a", "-MASTERDOWN");
    client.check_all("CONFIG SET replica-serve-stale-data yes\nEXISTS a => :0");
}

#[test]
fn it_logs_in_over_tls_and_announces_itself() {
    let authority = Authority::generate();

    let [ours, theirs]: [fn(&[&str]) -> Server; 2] = [|args| rondo(2, args), redis];
    for (start_master, start_replica) in [(ours, ours), (ours, theirs), (theirs, ours)] {
        let port = Port::reserve();
        let master =
            start_master(&authority.arguments(&["--tls-port", &port.number().to_string()]));
        let mut writer = master.client();
        writer.check_all(
            "SET a 1
            ACL SETUSER copier on >secret +psync +replconf +ping
            CONFIG SET requirepass x",
        );
        let replica = start_replica(&authority.arguments(&["--tls-replication", "yes"]));
        replica.client().check_all(
            "CONFIG SET masteruser copier masterauth wrong
            CONFIG SET replica-announce-ip copy.test replica-announce-port 7",
        );
        point_at(&replica, port.number());
        replica.await_log("WRONGPASS");
        replica.client().check("CONFIG SET masterauth secret", "+OK");
        writer.check_all("SET b 2\nWAIT 1 0 => :1");
        replica.client().await_reply("EXISTS a b", ":2");
        assert!(writer.info("slave0").starts_with("ip=copy.test,port=7,state=online"));
    }
}
