//! Commands and numbers that only some servers know, on their way to the others.

use super::*;

/// The ids are ahead of the clock, so that every server gives the same and forgets none.
const STREAM_WRITES: &str = "XADD s 4102444800000-1 f v
    XCFGSET s IDMP-DURATION 500 IDMP-MAXSIZE 3
    XADD s IDMP p one * f 1 => 4102444800000-2
    XADD s IDMPAUTO p * a 1 b 2 => 4102444800000-3
    XIDMPRECORD s q two 4102444800000-1
    XGROUP CREATE s g 0
    XREADGROUP GROUP g ann STREAMS s >
    XNACK s g FATAL IDS 1 4102444800000-3 => :1
    XNACK s g SILENT IDS 1 4102444800000-1 => :1
    XADD capped 4102444800000-1 f v
    MULTI
    XADD capped IDMP p gone MAXLEN 0 * f v
    INCREX counter BYINT 9 UBOUND 5 SATURATE PXAT 4102444800000
    EXEC => [4102444800000-2, [:5, :5]]";

/// Checks the producers and the released entries, which makes the server a master and changes it.
#[track_caller]
fn assert_keeps_stream_state(server: &Server) {
    let client = &mut server.client();
    client.check("REPLICAOF NO ONE", "+OK");
    let info = client.call("XINFO STREAM s");
    let names = ["idmp-duration", "idmp-maxsize", "pids-tracked", "iids-tracked", "iids-added"];
    assert_eq!(names.map(|name| info.field(name).integer()), [500, 3, 2, 3, 3]);
    assert_eq!(client.call("XINFO CONSUMERS s g").items().len(), 1);
    client.check_all(
        "XADD s IDMP p one * f 9 => 4102444800000-2
         XADD s IDMPAUTO p * b 2 a 1 => 4102444800000-3
         XADD s IDMP q two * f 9 => 4102444800000-1
         XADD capped IDMP p gone * f v => 4102444800000-2
         XPENDING s g => [:3, 4102444800000-1, 4102444800000-3, [[ann, 1]]]",
    );
    let read = client.call("XREADGROUP GROUP g bob CLAIM 900000 STREAMS s >");
    let claimed = read.items()[0].items()[1].items().iter().map(Frame::items);
    let claimed = Vec::from_iter(claimed.map(|entry| (entry[0].text(), entry[3].integer())));
    assert_eq!(claimed, [("4102444800000-3".into(), i64::MAX), ("4102444800000-1".into(), 0)]);
}

#[test]
fn producers_and_released_entries_reach_every_replica() {
    for is_synced_first in [true, false] {
        let master = rondo(2, &[]);
        let replicas = [rondo(3, &[]), redis(&[]), valkey(&[]), redis7(&[])];
        let follow_all = || replicas.iter().for_each(|replica| follow(replica, &master));
        if is_synced_first {
            follow_all();
        }
        master.client().check_all(STREAM_WRITES);
        master.client().check("XADD s IDMP p one * f 9", "4102444800000-2");
        let payload = master.client().call("DUMP s");
        master.client().call_args(&[b"RESTORE", b"copy".as_slice(), b"0", payload.bytes()]);
        if !is_synced_first {
            follow_all();
        }
        for replica in &replicas {
            assert_exactly_same(replica, &master);
            assert!(!replica.log().contains("== CRITICAL =="));
        }
        let info = replicas[0].client().call("XINFO STREAM s");
        assert_eq!(info.field("iids-duplicates").integer(), 1);
        for replica in &replicas[..2] {
            assert_keeps_stream_state(replica);
            replica.client().check("RENAME copy s", "+OK");
            assert_keeps_stream_state(replica);
        }
    }
}

#[test]
fn producers_and_released_entries_come_from_redis() {
    let (master, early, late) = (redis(&[]), rondo(2, &[]), rondo(2, &[]));
    follow(&early, &master);
    master.client().check_all(STREAM_WRITES);
    master.client().check("XADD s IDMP p one * f 9", "4102444800000-2");
    follow(&late, &master);
    catch_up(&early, &master);
    for replica in [early, late] {
        assert_eq!(replica.client().call("XINFO STREAM s").field("iids-duplicates").integer(), 1);
        assert_keeps_stream_state(&replica);
    }
}

#[test]
fn producers_and_released_entries_are_kept_in_files() {
    use Kind::{Redis, Rondo};
    let logged: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];
    let cases: [(Kind, Kind, &[&str], &str); _] = [
        (Rondo, Rondo, &[], "SAVE"),
        (Rondo, Rondo, &["--rdb-flavor", "valkey"], "SAVE"),
        (Rondo, Redis, &[], "SAVE"),
        (Redis, Rondo, &[], "SAVE"),
        (Rondo, Rondo, logged, "PING"),
        (Rondo, Redis, logged, "PING"),
        (Redis, Rondo, logged, "PING"),
    ];
    for (writer, reader, settings, last_command) in cases {
        let folder = Folder::new();
        let args = folder.args(settings);
        let mut server = writer.start(&args);
        server.client().check_all(&format!("{STREAM_WRITES}\n{last_command}"));
        server.kill();
        assert_keeps_stream_state(&reader.start(&args));
    }
}

#[test]
fn a_log_that_redis_has_rewritten_as_commands_keeps_them_too() {
    let folder = Folder::new();
    let args = folder.args(LOGGED);
    let mut server = redis(&[&args[..], &["--aof-use-rdb-preamble", "no"]].concat());
    // Redis leaves out the record of an entry that is gone.
    let writes = STREAM_WRITES.replace(" MAXLEN 0", "");
    server.client().check_all(&format!("{writes}\nBGREWRITEAOF"));
    server.await_log("Background AOF rewrite finished successfully");
    server.kill();
    assert_keeps_stream_state(&rondo(2, &args));
}

#[test]
fn a_restored_hash_reaches_both_peers_with_its_field_deadlines() {
    let folder = Folder::new();
    let logged = folder.args(LOGGED);
    let master = rondo(2, &logged);
    let replicas = [rondo(3, &[]), redis(&[]), valkey(&[])];
    replicas.iter().for_each(|replica| follow(replica, &master));
    let mut writer = master.client();
    writer.check_all(
        "HSET h a 1 b 2 c 3 d 4
        HPEXPIREAT h 4102444800000 FIELDS 2 a c
        HPEXPIREAT h 4102444800001 FIELDS 1 b",
    );
    for flavor in ["redis", "valkey"] {
        writer.check(&format!("CONFIG SET rdb-flavor {flavor}"), "+OK");
        let payload = writer.call("DUMP h");
        writer.call_args(&[b"RESTORE", flavor.as_bytes(), b"900000", payload.bytes()]);
    }
    let expected = everything(&master, true);
    assert_eq!(expected.len(), 3);
    replicas.iter().for_each(|replica| assert_exactly_same(replica, &master));
    drop(master);
    assert_eq!(everything(&rondo(2, &logged), true), expected);
}

#[test]
fn numbers_that_valkey_refuses_reach_it_as_their_outcome() {
    let (master, replica) = linked(rondo(2, &[]), valkey(&[]));
    master.client().check_all(
        r#"ZADD z 0x10 a 2 b 3 c 40 d 50 e => :5
        ZINCRBY z 0x1p1 a => 18
        ZUNIONSTORE doubled 1 z WEIGHTS 0x2 => :5
        ZRANGESTORE part z 0x3 (0x20 BYSCORE => :2
        ZREMRANGEBYSCORE z " 40" 0x28 => :1
        GEOADD places 0x1 0x1 here => :1
        GEOSEARCHSTORE near places FROMLONLAT 0x1 1 BYRADIUS 0x10 km => :1
        GEORADIUS places 1 1 0x10 km STORE around => :1
        RPUSH list 0x10 2 => :2
        SORT list STORE sorted => :2"#,
    );
    assert_exactly_same(&replica, &master);
}

/// Each of these is propagated in a form that Rondo refuses from a client.
#[test]
fn forms_that_only_a_peer_accepts_are_followed() {
    let common = "ZADD z 1 a
        SETBIT bits 0 1\nBITFIELD bits SET u8 #2305843009213693953 7 => [:0]";
    let of_redis = "RPUSH list a b\nLSET list 4294967297 c => +OK
        ZADD z 1.8e308 b 1e-325 c => :2\nMSETEX 1 k v EX 100 EX 900 => :1";
    let of_valkey = "HSETEX h EX 100 EX 900 FIELDS 2 a 1 b 2 => :1
        HSETEX h XX KEEPTTL KEEPTTL FIELDS 1 a 3 => :1
        HSETEX h FIELDS -9223372036854775807 c 4 => :1
        HEXPIRE h 1000 XX GT FIELDS 1 a => [:1]
        HPEXPIREAT h 99999999999999999 FIELDS 1 b => [:1]
        SET k v\nDELIFEQ k v => :1
        GEOADD g 1 1 a 1.5 1 b 3 3 c -1 1 d 0.2 3 e => :5
        GEOSEARCHSTORE in g BYPOLYGON 3 0 0 0 4 4 0 => :3
        GEOSEARCHSTORE any g BYPOLYGON 3 0 0 0 4 4 0 COUNT 2 ANY => :2
        GEOSEARCHSTORE far g BYPOLYGON 4 0 0 0 4 4 4 4 0 DESC COUNT 2 STOREDIST => :2";
    let of_redis7 = "RPUSH words \" 2\" \"\" 1\nSORT words STORE sorted => :3";
    for (master, own) in
        [(redis(&[]), of_redis), (valkey(&[]), of_valkey), (redis7(&[]), of_redis7)]
    {
        let (master, replica) = linked(master, rondo(2, &[]));
        master.client().check_all(&format!("{common}\n{own}"));
        assert_same(&replica, &master);
    }
}
