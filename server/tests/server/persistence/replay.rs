//! Whole records that cannot be replayed, and those that only look so.

use std::fs;

use super::damage::{frames, logged_folder};
use super::*;

#[test]
fn a_record_that_cannot_run_is_named_and_never_cut() {
    let (folder, sound) = logged_folder();
    let cases = [
        ("NEWER.COMMAND a", "unknown command 'NEWER.COMMAND'"),
        ("SET a", "wrong number of arguments for 'set'"),
        ("SET a 1 NEWER-OPTION", "'set' fails: ERR syntax error"),
        ("LPUSH a x", "'lpush' fails: WRONGTYPE"),
        ("RENAME missing b", "'rename' fails: ERR no such key"),
    ];
    // Later faults, on other shards or in the bytes, do not hide the first.
    let later = frames(&["SET b 1 ODD", "SET c 1 ODD", "SET d 1 ODD"]);
    for (index, (line, cause)) in cases.into_iter().enumerate() {
        let rest = if index % 2 == 0 { &later[..] } else { b"garbage" };
        let content = [&sound, &frames(&[line, "SET later 1"]), rest].concat();
        fs::write(folder.path(FIRST_INCREMENT), &content).unwrap();
        let expected = format!("at offset {}: {cause}", sound.len());
        let refusal =
            folder.refusal(&[LOGGED, &["--aof-load-corrupt-tail-max-size", "9999"]].concat());
        assert!(refusal.contains(&format!("1.incr.aof: {expected}")), "{refusal}");
        for (name, options) in [(MANIFEST, &["--fix"][..]), (FIRST_INCREMENT, &[])] {
            let (is_sound, report) = folder.check(name, options);
            assert!(!is_sound && report.contains(&expected), "{report}");
        }
        assert_eq!(fs::read(folder.path(FIRST_INCREMENT)).unwrap(), content);
    }
}

#[test]
fn a_snapshot_whose_library_does_not_load_is_not_sound() {
    let folder = Folder::new();
    let snapshot = b"REDIS0010\xf5\x11#!other name=lib\n\xff\0\0\0\0\0\0\0\0";
    fs::write(folder.path("dump.rdb"), snapshot).unwrap();
    let (is_sound, report) = folder.check("dump.rdb", &[]);
    assert!(!is_sound && report.contains("a function library does not load"), "{report}");
    assert!(folder.refusal(&[]).contains("a function library does not load"));
}

#[test]
fn a_check_of_one_file_runs_the_files_before_it() {
    let folder = Folder::new();
    let server = folder.start(2, LOGGED);
    let mut client = server.client();
    client.check_all("SET a 1\nBGREWRITEAOF");
    await_jobs(&mut client);
    client.check("RENAME a b", "+OK");
    let (is_sound, report) = folder.check("appendonlydir/appendonly.aof.2.incr.aof", &[]);
    assert!(is_sound, "{report}");
}

#[test]
fn records_load_under_other_limits_than_they_were_written_with() {
    let (folder, sound) = logged_folder();
    let slow_library = "FUNCTION LOAD \"#!lua name=slow\\nfor i = 1, 2e8 do end \
                        redis.register_function('seven', function() return 7 end)\"";
    let records = frames(&[
        "SETRANGE long 2000000 x",
        "APPEND long y",
        "SETBIT bits 20000000 1",
        "BITFIELD bits SET u8 30000000 1",
        "RPUSH list 1 2",
        "SORT list BY weight:* GET # STORE sorted",
        "EVAL \"redis.call('set', 'scripted', 1)\" 0",
        slow_library,
        // A writable replica has written over a key that had expired.
        "SET brief v PXAT 5",
        "RPUSH brief x",
    ]);
    fs::write(folder.path(FIRST_INCREMENT), [sound, records].concat()).unwrap();
    let limits = "--proto-max-bulk-len 1mb --maxmemory 1 --min-replicas-to-write 1 \
                  --user default on nopass ~* +@read -sort +@connection";
    let server = folder.start(2, &[LOGGED, &Vec::from_iter(limits.split_whitespace())].concat());
    server.client().check_all(
        "STRLEN long => :2000002
        BITCOUNT bits => :2
        EXISTS sorted scripted => :2
        LRANGE brief 0 -1 => [x]",
    );
}

#[test]
fn a_base_of_commands_from_a_peer_loads() {
    for start in [Server::redis, Server::valkey] {
        let folder = Folder::new();
        let peer = start(&folder.args(&[LOGGED, &["--aof-use-rdb-preamble", "no"]].concat()));
        let mut client = peer.client();
        fill(&mut client);
        client.check_all(
            "HPEXPIREAT hash 4102444800000 FIELDS 1 f
            XADD emptied 5-1 f v
            XDEL emptied 5-1
            XGROUP CREATE emptied group $
            XGROUP CREATE never-used group $ MKSTREAM
            XGROUP CREATECONSUMER stream group idle
            XDEL stream 1-1
            BGREWRITEAOF",
        );
        await_jobs(&mut client);
        let expected = contents(&mut client);
        drop(peer);
        let found = contents(&mut folder.start(3, LOGGED).client());
        // What a peer makes of its own file is the measure, since such a base loses some detail.
        assert!(found.keys().eq(expected.keys()));
        assert_holds(&mut start(&folder.args(LOGGED)).client(), &found);
    }
}
