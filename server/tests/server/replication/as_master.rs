//! Real replicas, and slow ones, follow Rondo.

use std::io::{BufRead, BufReader, Read};

use super::*;

#[test]
fn replicas_that_arrive_together_share_a_snapshot_and_resume_after_a_cut() {
    let waits = ["--repl-diskless-sync-delay", "600", "--repl-diskless-sync-max-replicas", "3"];
    let master = rondo(5, &waits);
    let replicas = [redis(&[]), valkey(&[]), rondo(2, &[])];
    let mut writer = master.client();
    fill(&mut writer);
    replicas.iter().for_each(|replica| point_at(replica, master.port()));
    writer.check_all("SELECT 1\nINCR n\nWAIT 3 0 => :3\nCLIENT KILL TYPE replica => :3\nINCR n");
    replicas.iter().for_each(|replica| assert_same(replica, &master));
    assert_eq!(syncs(&master), [3, 3]);
    assert_eq!(master.log().matches("Starting BGSAVE for SYNC").count(), 1);
    assert_eq!(writer.call("ROLE").items()[2].items().len(), 3);
}

#[test]
fn field_deadlines_pass_through_each_peer_with_and_without_a_file() {
    for is_diskless in ["yes", "no"] {
        let master = rondo(2, &["--repl-diskless-sync", is_diskless]);
        master.client().check_all("HSET h f 1\nHPEXPIREAT h 4102444800000 FIELDS 1 f");
        for replica in [redis(&[]), valkey(&[]), rondo(1, &[])] {
            let next = rondo(1, &[]);
            follow(&replica, &master);
            follow(&next, &replica);
            next.client().check("HPEXPIRETIME h FIELDS 1 f", "[:4102444800000]");
        }
    }
}

#[test]
fn redis_cli_fetches_a_snapshot() {
    let master = rondo(2, &[]);
    fill(&mut master.client());
    output_of(redis_cli(master.port()).args(["--rdb", "copy.rdb"]).current_dir(master.dir()));
    let copy = redis(&["--dir", master.dir().to_str().unwrap(), "--dbfilename", "copy.rdb"]);
    assert_holds(&mut copy.client(), &contents(&mut master.client()));
}

#[test]
fn a_replica_that_does_not_read_is_dropped_at_its_limit() {
    // The first has its snapshot when the writes begin, and the second never gets all of it.
    for key_count in [0, 30] {
        let master = rondo(2, &["--snapshot-buffer-limit", "1mb", "--rdbcompression", "no"]);
        let [mut writer, mut idler] = master.clients();
        writer.check("CONFIG SET client-output-buffer-limit \"replica 2mb 0 0\"", "+OK");
        let value = vec![b'v'; 1 << 20];
        let mut set = |key: usize| writer.call_args(&[b"SET", key.to_string().as_bytes(), &value]);
        (0..key_count).for_each(|key| _ = set(key));
        idler.send_raw("REPLCONF capa eof\r\nPSYNC ? -1\r\n");
        master.await_log("Starting BGSAVE for SYNC");
        let mut keys = (0..30).cycle();
        wait_until(|| {
            assert_eq!(set(keys.next().unwrap()).to_string(), "+OK");
            master.log().contains("it has reached client-output-buffer-limit")
        });
        await_info(&master, "connected_slaves:0");
    }
}

#[test]
fn writes_wait_for_replicas_and_need_enough_of_them() {
    let master = rondo(2, &["--min-replicas-to-write", "1"]);
    let (replica, mut writer) = (rondo(2, &["--appendonly", "yes"]), master.client());
    writer.check_all(
        "SET a 1 => -NOREPLICAS Not enough good replicas to write.
        EXISTS a => :0
        WAIT 1 10 => :0
        WAIT 1 -1 => -ERR timeout is negative",
    );
    follow(&replica, &master);
    await_info(&master, "min_slaves_good_slaves:1");
    writer.check_all("SET a 1\nWAIT 1 0 => :1\nWAITAOF 0 1 0 => [:0, :1]\nWAIT 2 10 => :1");
    await_info(&replica, "aof_rewrite_in_progress:0");
    replica.client().check_all("DEBUG LOADAOF\nEXISTS a => :1");
    replica.client().check_start("WAIT 0 0", "-ERR WAIT cannot be used");

    replica.signal("SIGSTOP");
    wait_until(|| writer.pipeline(["SET a 2", "WAIT 1 20"])[1].integer() == 0);
    writer.check("CONFIG SET repl-timeout 1", "+OK");
    master.await_log("it has reached repl-timeout");
    wait_until(|| is_error(&writer.call("SET a 3"), "NOREPLICAS"));
    writer.check("CONFIG SET repl-backlog-ttl 1", "+OK");
    await_info(&master, "repl_backlog_active:0");
}

#[test]
fn waitaof_counts_the_replicas_that_have_synced_a_log() {
    const LOGGED: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];
    for (master, logging) in [(rondo(2, &[]), redis(LOGGED)), (redis(&[]), rondo(2, LOGGED))] {
        let plain = rondo(1, &[]);
        [&logging, &plain].into_iter().for_each(|replica| follow(replica, &master));
        master.client().check_all(
            "SET a 1
            WAITAOF 0 1 0 => [:0, :1]
            WAIT 2 0 => :2
            WAITAOF 0 2 10 => [:0, :1]",
        );
    }
}

#[test]
fn evictions_leases_and_bloom_filters_reach_replicas() {
    let (master, old, own) = (rondo(5, &[]), redis7(&[]), rondo(2, &[]));
    [&old, &own].into_iter().for_each(|replica| follow(replica, &master));
    let mut writer = master.client();
    writer.check_all("DEBUG POPULATE 100 key 10000");
    let limit_bytes = writer.info("used_memory");
    writer.check_all(&format!("CONFIG SET maxmemory-policy allkeys-lru maxmemory {limit_bytes}"));
    let (value, mut keys) = (vec![b'v'; 100_000], 0..);
    wait_until(|| {
        writer.call_args(&[b"SET", keys.next().unwrap().to_string().as_bytes(), &value]);
        writer.info("evicted_keys") != "0"
    });
    writer.check("CONFIG SET maxmemory 0", "+OK");
    let token = lease(&mut writer, "filled");
    writer.check(&format!("LEASE.SET filled {token} value EX 1000"), "+OK");
    [&old, &own].into_iter().for_each(|replica| assert_exactly_same(replica, &master));
    drop(old);
    writer.check_all("BF.RESERVE seen 0.01 2\nBF.MADD seen a b c d e\nBF.INSERT other ITEMS a");
    let late = rondo(1, &[]);
    follow(&late, &master);
    catch_up(&own, &master);
    for (replica, key) in [(&own, "seen"), (&own, "other"), (&late, "seen")] {
        let line = format!("DUMP {key}");
        assert_eq!(replica.client().call(&line), writer.call(&line));
    }
}

#[test]
fn sync_gets_a_snapshot_of_a_stated_size_and_then_the_stream() {
    let master = rondo(2, &[]);
    let mut replica = master.client();
    replica.send("SYNC");
    let (mut input, mut line) = (BufReader::new(replica.stream()), String::new());
    while line.trim().is_empty() {
        input.read_line(&mut line).unwrap();
    }
    let mut snapshot = vec![0; line.trim().trim_start_matches('$').parse().unwrap()];
    input.read_exact(&mut snapshot).unwrap();
    assert!(snapshot.starts_with(b"REDIS0010"));
    master.client().check("SET a 1", "+OK");
    let stream = [(); 2].map(|()| Frame::read(&mut input).unwrap().to_string());
    assert_eq!(stream, ["[SELECT, 0]", "[set, a, 1]"]);
}

#[test]
fn bad_requests_are_refused() {
    let server = rondo(2, &[]);
    server.client().check_all(
        "REPLICAOF 127.0.0.1 65536 => -ERR Invalid master port
        REPLICAOF no one => +OK
        REPLCONF odd => -ERR syntax error
        REPLCONF odd 1 => -ERR Unrecognized REPLCONF option: odd
        PSYNC ? x => -ERR value is not an integer or out of range
        PSYNC a 1 FAILOVER => -ERR PSYNC FAILOVER can't be sent to a master.
        FAILOVER => -ERR FAILOVER requires connected replicas.
        FAILOVER ABORT => -ERR No failover in progress.
        FAILOVER TIMEOUT 0 => -ERR FAILOVER timeout must be greater than 0
        FAILOVER TO => -ERR syntax error",
    );
    server.client().check_start("REPLCONF ip-address a,port=1", "-ERR Invalid host");
}

#[test]
fn redis7_follows_a_trim_that_spares_entries() {
    let (master, replica) = linked(rondo(2, &[]), redis7(&[]));
    let mut writer = master.client();
    writer.pipeline((1..=5).map(|id| format!("XADD s {id} f v")));
    writer.check_all(
        "XGROUP CREATE s g 0
        XREADGROUP GROUP g c STREAMS s >
        XACK s g 1 3
        XTRIM s ACKED MINID 9 => :2
        XACK s g 4
        XADD s ACKED MAXLEN 0 6 f v
        WAIT 1 0",
    );
    replica.client().check("XRANGE s - +", "[[2-0, [f, v]], [5-0, [f, v]], [6-0, [f, v]]]");
}

#[test]
fn redis7_takes_idle_consumers_and_payloads_of_a_newer_version() {
    let (master, replica, source) = (rondo(2, &[]), redis7(&[]), redis(&[]));
    let (mut writer, mut source) = (master.client(), source.client());
    writer.check_all("XGROUP CREATE s g $ MKSTREAM\nXGROUP CREATECONSUMER s g idle");
    follow(&replica, &master);
    source.check_all(
        "SADD set a b
        FUNCTION LOAD \"#!lua name=a\\nredis.register_function('f', function() end)\"",
    );
    let [value, functions] = ["DUMP set", "FUNCTION DUMP"].map(|line| source.call(line));
    writer.call_args(&[&b"RESTORE"[..], b"set", b"0", value.bytes()]);
    writer.call_args(&[&b"FUNCTION"[..], b"RESTORE", functions.bytes()]);
    assert_exactly_same(&replica, &master);
    assert_eq!(Vec::from_iter(everything(&master, true).keys()), ["0 s", "0 set", "library a"]);
}
