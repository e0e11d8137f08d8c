//! When snapshots are written, and what they hold.

use super::*;
use std::fs;

const RULE: &[&str] = &["--save", "3600 1"];

fn set_keys(client: &mut Client, count: usize, value: impl Fn(usize) -> String) {
    for start in (0..count).step_by(500) {
        let pairs = (start..count.min(start + 500)).map(|n| format!("key{n} {}", value(n)));
        client.check(&format!("MSET {}", Vec::from_iter(pairs).join(" ")), "+OK");
    }
}

#[test]
fn a_snapshot_loads_on_any_number_of_shards() {
    let (folder, mut expected) = (Folder::new(), None);
    for (shards, command) in [(5, "SAVE"), (1, "BGSAVE"), (3, "DEBUG RELOAD"), (2, "PING")] {
        let server = folder.start(shards, &[]);
        let client = &mut server.client();
        let expected = expected.get_or_insert_with(|| (fill(client), contents(client)).1);
        client.check_all(command);
        await_jobs(client);
        assert_holds(client, expected);
        client.check("FCALL seven 0", ":7");
        assert_eq!(client.info("rdb_changes_since_last_save"), "0");
        assert_eq!(folder.names(""), ["dump.rdb"]);
    }
    assert!(fs::read(folder.path("dump.rdb")).unwrap().starts_with(b"REDIS0010"));
}

#[test]
fn a_background_snapshot_is_one_point_in_time() {
    const KEY_COUNT: usize = 4000;
    let slow = ["--snapshot-buffer-limit", "64kb", "--rdb-key-save-delay", "50"];
    let folder = Folder::new();
    let server = folder.start(3, &slow);
    let (client, mut rng) = (&mut server.client(), fastrand::Rng::with_seed(5));
    for ending in ["SWAPDB 0 3", "FLUSHDB", "PING"] {
        client.check("FUNCTION FLUSH", "+OK");
        client.check_all("FLUSHALL");
        fill(client);
        set_keys(client, KEY_COUNT, |n| format!("{n:x>8}{:032x}", n * 0x9e37_79b9_7f4a));
        client.check_all("HPEXPIREAT hash 4102444800000 FIELDS 1 f");
        let expected = contents(client);

        let mut lines = vec!["BGSAVE".to_owned()];
        for step in 0..3000 {
            let (key, other) = (rng.usize(..KEY_COUNT), rng.usize(..2 * KEY_COUNT));
            lines.push(match rng.u8(..10) {
                _ if step == 1500 => ending.to_owned(),
                0 => format!("DEL key{key}"),
                1 => format!("APPEND key{key} more"),
                2 => format!("RENAME key{key} key{other}"),
                3 => format!("PEXPIRE key{key} {}", rng.u32(1..99)),
                4 => format!("MOVE key{key} 1"),
                5 => format!("ZADD long-ranks {other} member{key}"),
                6 => format!("HSET hash f {key}"),
                7 => "LPOP long-list".to_owned(),
                _ => format!("SET key{other} {}", "new".repeat(rng.usize(1..99))),
            });
        }
        // The whole pipeline follows the marker at once, well ahead of the walk.
        assert_eq!(client.pipeline(lines)[0].text(), "Background saving started");
        await_jobs(client);
        assert_eq!(client.info("rdb_last_bgsave_status"), "ok");
        assert_holds(&mut folder.start(2, &[]).client(), &expected);
    }
}

#[test]
fn writes_wait_while_too_many_old_states_are_unwritten() {
    let stuck = ["--snapshot-buffer-limit", "64kb", "--rdb-key-save-delay", "100000000"];
    let server = Server::start(BINARY, 2, &[&stuck[..], &["--rdbcompression", "no"]].concat());
    let [client, writer] = &mut server.clients();
    set_keys(client, 2000, |_| "v".repeat(500));
    client.check_all("BGSAVE");
    writer.send_raw(Vec::from_iter((0..2000).flat_map(|n| encode(&["DEL", &format!("key{n}")]))));
    client.await_info("blocked_clients", 1);
    assert!(client.call("DBSIZE").integer() > 1500);
    assert!(client.info_number("current_cow_size") < 256 << 10);

    // The portion in hand stops waiting only when its snapshot is cancelled.
    client.check_all("CONFIG SET rdb-key-save-delay 0\nDEBUG RELOAD");
    (0..2000).for_each(|_| writer.expect(":1"));
    client.check_all("BGSAVE SCHEDULE");
    client.await_info("rdb_saves", 3);
}

#[test]
fn a_cancelled_snapshot_leaves_no_mark_for_the_next() {
    let folder = Folder::new();
    let server = folder.start(2, &["--snapshot-buffer-limit", "64kb", "--rdbcompression", "no"]);
    let client = &mut server.client();
    set_keys(client, 3000, |_| "v".repeat(30));
    client.check_all("CONFIG SET rdb-key-save-delay 100000000\nBGSAVE");
    set_keys(client, 300, |_| "changed".to_owned());
    client.check_all("DEBUG RELOAD NOFLUSH MERGE\nCONFIG SET rdb-key-save-delay 0\nBGSAVE");
    client.await_info("rdb_saves", 3);
    await_jobs(client);
    folder.start(1, &[]).client().check("DBSIZE", ":3000");
}

#[test]
fn jobs_take_turns() {
    let server = Server::start(BINARY, 2, &["--rdb-key-save-delay", "100000000"]);
    let client = &mut server.client();
    client.check_all(
        "SET a 1
        BGSAVE x => -ERR syntax error
        BGSAVE => +Background saving started
        BGSAVE => -ERR Background save already in progress
        SAVE => -ERR Background save already in progress
        BGREWRITEAOF => +Background append only file rewriting scheduled
        FLUSHALL
        CONFIG SET rdb-key-save-delay 0",
    );
    await_jobs(client);
    assert_eq!(client.info("aof_rewrites"), "1");
    assert!(!server.dir().join("dump.rdb").exists());
    client.check_all("MULTI\nBGSAVE\nSET b 2\nEXEC => [+Background saving scheduled, +OK]");
    client.await_info("rdb_saves", 2);
    await_jobs(client);
    client.check_all("DEL b\nDEBUG RELOAD NOSAVE\nGET b => 2");
}

#[test]
fn a_rule_saves_once_its_time_and_changes_have_come() {
    let server = Server::start(BINARY, 2, &["--save", "1 3"]);
    let client = &mut server.client();
    let started_s = client.call("LASTSAVE").integer();
    client.check_all("MSET a 1 b 2 c 3");
    wait_until(|| client.call("LASTSAVE").integer() > started_s);
    assert_eq!(client.info("rdb_changes_since_last_save"), "0");
    assert!(server.dir().join("dump.rdb").exists());
}

#[test]
fn stopping_and_flushing_save_as_in_redis() {
    let cases: [(&[&str], &str, &str); 7] = [
        (RULE, "SHUTDOWN", "2"),
        (RULE, "SHUTDOWN NOSAVE", "1"),
        (&[], "SHUTDOWN", "1"),
        (&[], "SHUTDOWN SAVE", "2"),
        (RULE, "SIGTERM", "2"),
        (&["--shutdown-on-sigint", "save"], "SIGINT", "2"),
        (RULE, "FLUSHALL", "0"),
    ];
    for (args, action, key_count) in cases {
        let folder = Folder::new();
        let mut server = folder.start(2, args);
        let client = &mut server.client();
        client.check_all("SET a 1\nSAVE\nSET b 2");
        match action {
            "FLUSHALL" => (client.check(action, "+OK"), server.signal("SIGKILL")).0,
            "SIGTERM" | "SIGINT" => server.signal(action),
            _ => client.send(action),
        }
        assert_eq!(server.wait_for_exit().success(), action != "FLUSHALL");
        let loaded = folder.start(1, &[]).client().call("DBSIZE").integer();
        assert_eq!(loaded.to_string(), key_count, "{action}");
    }
}

#[test]
fn keys_that_have_expired_are_not_loaded() {
    let folder = Folder::new();
    let server = folder.start(2, &[]);
    let client = &mut server.client();
    client.check_all(
        "DEBUG SET-ACTIVE-EXPIRE 0\nSET stays 1\nSET goes 1 PX 1\nDEBUG SLEEP 0.003\nSAVE",
    );
    let server = folder.start(2, &[]);
    let client = &mut server.client();
    assert_eq!(client.info("rdb_last_load_keys_expired"), "1");
    assert_eq!(client.info("rdb_last_load_keys_loaded"), "1");
    client.check("DBSIZE", ":1");
}

#[test]
fn a_snapshot_keeps_what_eviction_knows() {
    for (policy, option, action) in
        [("allkeys-lru", "IDLETIME", "SAVE"), ("allkeys-lfu", "FREQ", "BGSAVE")]
    {
        let (folder, args) =
            (Folder::new(), ["--maxmemory-policy", policy, "--lfu-decay-time", "0"]);
        let server = folder.start(2, &args);
        let client = &mut server.client();
        let payload = r#""\x00\x01v\n\x00\x00\x00\x00\x00\x00\x00\x00\x00""#;
        client.check_all(&format!("RESTORE a 0 {payload} {option} 200\n{action}"));
        await_jobs(client);
        assert!(
            folder.start(1, &args).client().call(&format!("OBJECT {option} a")).integer() >= 200
        );
    }
}
