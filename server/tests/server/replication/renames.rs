//! `rename-command` in the stream and in the append-only file.

use super::*;

const SWAP: &[(&str, &str)] = &[("LPUSH", "spare"), ("RPUSH", "LPUSH"), ("spare", "RPUSH")];

fn lines<'a>(pairs: &[(&'a str, &'a str)]) -> Vec<&'a str> {
    pairs.iter().flat_map(|(old, new)| ["--rename-command", old, new]).collect()
}

fn logged_in<'a>(dir: &'a Folder, renames: &[&'a str]) -> Vec<&'a str> {
    dir.args(&[LOGGED, renames].concat())
}

#[test]
fn a_peer_with_the_same_lines_runs_all_that_rondo_writes() {
    let own = [
        ("FLUSHDB", "wipe"),
        ("SELECT", "pick"),
        ("MULTI", "begin"),
        ("EXEC", "commit"),
        ("PEXPIREAT", "until"),
        ("LPOP", "shift"),
        ("XGROUP", "group"),
        ("DEL", ""),
        ("UNLINK", "drop"),
    ];
    let (renames, dir) = (lines(&[&own, SWAP].concat()), Folder::new());
    let master = rondo(3, &logged_in(&dir, &renames));
    let strict = [&renames[..], &["--propagation-error-behavior", "panic"]].concat();
    let replicas = [redis(&strict), valkey(&strict), rondo(2, &renames)];
    replicas.iter().for_each(|replica| follow(replica, &master));
    master.client().check_all(
        "pick 2
        SET old 1
        wipe
        LPUSH list a b c
        BLPOP list 0
        EXPIREAT list 4102444800
        SET gone 1
        GETDEL gone
        EVAL \"redis.call('incr', 'x') redis.call('incr', 'y')\" 0
        group CREATE stream group $ MKSTREAM",
    );
    let expected = "pick 2
        DBSIZE => :4
        LRANGE list 0 -1 => [b, c]
        EXPIRETIME list => :4102444800
        MGET x y => [1, 1]";
    for replica in &replicas {
        catch_up(replica, &master);
        replica.client().check_all(expected);
    }
    drop(master);
    redis(&logged_in(&dir, &renames)).client().check_all(expected);
    // Rondo's own file does not depend on the lines, whether they are gone or back.
    for (renames, select) in [(&[][..], "SELECT"), (&renames, "pick")] {
        let server = rondo(2, &logged_in(&dir, renames));
        server.client().check_all(&expected.replace("pick", select));
    }
}

#[test]
fn commands_that_travel_inside_a_script_take_their_new_names() {
    let common = lines(&[("XCLAIM", "it's\\1"), ("XADD", "add"), ("RESTORE", "put")]);
    let newest = [&common[..], &lines(&[("XNACK", "nack"), ("XCFGSET", "tune")])].concat();
    let master = rondo(2, &newest);
    let replicas = [rondo(3, &newest), redis(&newest), valkey(&common)];
    replicas.iter().for_each(|replica| follow(replica, &master));
    let mut writer = master.client();
    writer.check_all(
        "add s 4102444800000-1 f v
        tune s IDMP-MAXSIZE 3
        add s IDMP p one * f v
        add s IDMP p one * f v
        XGROUP CREATE s g 0
        XREADGROUP GROUP g ann STREAMS s >
        nack s g FATAL IDS 1 4102444800000-1 => :1",
    );
    let payload = writer.call("DUMP s");
    writer.call_args(&[b"put", b"copy".as_slice(), b"0", payload.bytes()]);
    replicas.iter().for_each(|replica| assert_exactly_same(replica, &master));
    for (replica, key) in replicas[..2].iter().flat_map(|it| [(it, "s"), (it, "copy")]) {
        let info = replica.client().call(&format!("XINFO STREAM {key}"));
        let names = ["idmp-maxsize", "iids-tracked"];
        assert_eq!(names.map(|name| info.field(name).integer()), [3, 1], "{key}");
    }
    let info = replicas[0].client().call("XINFO STREAM s");
    assert_eq!(info.field("iids-duplicates").integer(), 1);
}

#[test]
fn rondo_runs_what_redis_writes_under_new_and_original_names() {
    let own = [("SET", "put"), ("DEL", ""), ("MULTI", "begin")];
    let (renames, dir) = (lines(&[&own, SWAP].concat()), Folder::new());
    let (master, replica) = linked(redis(&logged_in(&dir, &renames)), rondo(3, &renames));
    master.client().check_all(
        "LPUSH list a b
        put gone 1
        GETDEL gone
        SETEX brief 1000 v
        begin
        INCR x
        INCR y
        EXEC",
    );
    let expected = "DBSIZE => :4\nLRANGE list 0 -1 => [a, b]\nEXISTS brief x y => :3";
    catch_up(&replica, &master);
    replica.client().check_all(expected);
    drop(master);
    rondo(2, &logged_in(&dir, &renames)).client().check_all(expected);
}

/// A base that lists no renames is also what version 0.1.0 wrote, whatever its lines were.
#[test]
fn a_file_with_original_names_keeps_its_meaning_when_names_are_swapped() {
    let (swap, dir) = (lines(SWAP), Folder::new());
    rondo(2, &logged_in(&dir, &[])).client().check_all("RPUSH list a b");
    rondo(2, &logged_in(&dir, &swap)).client().check_all("LPUSH list c");
    for renames in [&swap[..], &[]] {
        rondo(2, &logged_in(&dir, renames)).client().check("LRANGE list 0 -1", "[a, b, c]");
    }
}

#[test]
fn a_replica_with_swapped_names_asks_each_master_for_a_snapshot() {
    let (master, sibling, replica) = (rondo(1, &[]), rondo(1, &[]), rondo(2, &lines(SWAP)));
    follow(&sibling, &master);
    follow(&replica, &master);
    sibling.client().check("REPLICAOF NO ONE", "+OK");
    follow(&replica, &sibling);
    replica.client().check("CLIENT KILL TYPE master", ":1");
    sibling.client().check("RPUSH list a b", ":2");
    catch_up(&replica, &sibling);
    replica.client().check("LRANGE list 0 -1", "[a, b]");
    assert_eq!(syncs(&sibling), [1, 1]);
}

#[test]
fn a_snapshot_does_not_give_a_new_name_away() {
    let server = rondo(1, &lines(&[("FLUSHALL", "open-sesame")]));
    server.client().check_all("CONFIG SET rdbcompression no\nSAVE");
    let snapshot = std::fs::read(server.dir().join("dump.rdb")).unwrap();
    assert!(!snapshot.escape_ascii().to_string().contains("open-sesame"));
}
