//! The append-only file: what it keeps, through kills and rewrites.

use std::fs;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use super::damage::frames;
use super::*;

#[test]
fn the_log_repeats_every_write_on_any_number_of_shards() {
    let folder = Folder::new();
    let server = folder.start(5, LOGGED);
    let client = &mut server.client();
    fill(client);
    client.check_all(
        r#"SPOP long-set 5
        INCRBYFLOAT number 0.1
        EXPIRE list 9999
        HEXPIRE hash 9999 FIELDS 1 f
        SUNIONSTORE both integers words
        MSET a 1 b 2 c 3
        RENAME a z
        BLMOVE list other LEFT LEFT 0
        EVAL "redis.call('set', 'random', redis.call('time')[2]) redis.call('incr', 'b')" 0
        XADD stream MAXLEN ~ 1 * f x
        XADD stream * f y
        XREADGROUP GROUP group second STREAMS stream >
        XCLAIM stream group third 0 1-1
        XAUTOCLAIM stream group fourth 0 2-1 COUNT 1
        XACKDEL stream group IDS 1 2-1
        BZMPOP 0 2 missing long-ranks MAX COUNT 3
        GEOADD places 13.361389 38.115556 Palermo
        SWAPDB 1 3"#,
    );
    let expected = contents(client);
    client.check("DEBUG LOADAOF", "+OK");
    assert_holds(client, &expected);
    drop(server);
    for shards in [1, 3] {
        let server = folder.start(shards, LOGGED);
        assert_eq!(server.client().info("total_commands_processed"), "0");
        assert_holds(&mut server.client(), &expected);
    }
}

/// Raises counters on several shards together, by a transaction and a script in turn.
fn count_until_killed(port: u16, writer: usize, acknowledged: &AtomicI64) {
    let mut client = Client::connect(port).unwrap();
    let script =
        "EVAL \"for _, k in ipairs(KEYS) do redis.call('incr', k) end return 1\" 3 a# b# c#";
    let steps = ["MULTI", "INCR a#", "INCR b#", "INCR c#", "EXEC", script];
    let requests = steps.map(|line| encode(&words(&line.replace('#', &writer.to_string()))));
    while std::io::Write::write_all(&mut client.stream(), &requests.concat()).is_ok() {
        for step in 0..steps.len() {
            match client.try_read() {
                Ok(Frame::Error(error)) => panic!("{error}"),
                Ok(_) => _ = acknowledged.fetch_add((step >= 4).into(), SeqCst),
                Err(_) => return,
            }
        }
    }
}

#[test]
fn a_kill_loses_nothing_acknowledged_and_splits_nothing() {
    let mut rng = fastrand::Rng::with_seed(9);
    for fsync in ["always", "everysec", "no"] {
        let (folder, counts) = (Folder::new(), [0, 0, 0].map(AtomicI64::new));
        // The kills come with no rewrite, in a stuck one, and wherever back-to-back ones are.
        for (rewrites, delay_us) in [(false, "0"), (true, "100000000"), (true, "0"), (true, "0")] {
            let args =
                [LOGGED, &["--appendfsync", fsync, "--rdb-key-save-delay", delay_us]].concat();
            let server = folder.start(rng.usize(2..5), &args);
            let (port, client) = (server.port(), &mut server.client());
            let goal = counts[0].load(SeqCst) + rng.i64(20..200);
            std::thread::scope(|scope| {
                for (writer, count) in counts.iter().enumerate() {
                    scope.spawn(move || count_until_killed(port, writer, count));
                }
                wait_until(|| {
                    client.call(if rewrites { "BGREWRITEAOF" } else { "PING" });
                    counts[0].load(SeqCst) >= goal
                });
                drop(server);
            });
            let server = folder.start(rng.usize(1..5), LOGGED);
            for (writer, count) in counts.iter().enumerate() {
                let mut client = server.client();
                let found =
                    ["a", "b", "c"].map(|key| client.call(&format!("INCRBY {key}{writer} 0")));
                let (found, least) = (found.map(|count| count.integer()), count.load(SeqCst));
                assert_eq!(found, [found[0]; 3], "{fsync}");
                assert!((least..=least + 2).contains(&found[0]), "{fsync}: {found:?}, not {least}");
                count.store(found[0], SeqCst);
            }
        }
    }
}

#[test]
fn a_rewrite_replaces_the_old_files() {
    let folder = Folder::new();
    let server = folder.start(3, &[LOGGED, &["--rdb-key-save-delay", "5000"]].concat());
    let client = &mut server.client();
    fill(client);
    client.check_all(
        "SELECT 2
        INCR counter
        BGREWRITEAOF => +Background append only file rewriting started",
    );
    wait_until(|| {
        client.call("INCR counter");
        client.info("aof_rewrite_in_progress") == "0"
    });
    client.call("INCR counter");
    let names =
        ["appendonly.aof.2.base.rdb", "appendonly.aof.2.incr.aof", "appendonly.aof.manifest"];
    assert_eq!(folder.names("appendonlydir"), names);
    let manifest = format!("file {} seq 2 type b\nfile {} seq 2 type i\n", names[0], names[1]);
    assert_eq!(fs::read_to_string(folder.path(MANIFEST)).unwrap(), manifest);
    let size_of = |name| fs::metadata(folder.path("appendonlydir").join(name)).unwrap().len();
    assert_eq!(
        client.info_number("aof_current_size") as u64,
        size_of(names[0]) + size_of(names[1])
    );
    let expected = contents(client);
    drop(server);
    assert_holds(&mut folder.start(2, LOGGED).client(), &expected);
}

#[test]
fn growth_starts_a_rewrite() {
    let server =
        Server::start(BINARY, 2, &[LOGGED, &["--auto-aof-rewrite-min-size", "4kb"]].concat());
    let client = &mut server.client();
    client.pipeline(["INCR counter"; 500]);
    wait_until(|| client.info("aof_current_size").parse::<u64>().unwrap() < 4096);
    client.check_all("DEBUG LOADAOF\nGET counter => 500");
}

#[test]
fn the_log_is_turned_on_and_off_while_the_server_runs() {
    let folder = Folder::new();
    let server = folder.start(3, &[]);
    let client = &mut server.client();
    for (setting, key) in [("yes", "a"), ("no", "b"), ("yes", "c"), ("no", "unlogged")] {
        client.check_all(&format!("CONFIG SET appendonly {setting}\nSET {key} 1"));
        await_jobs(client);
        assert_eq!(client.info("aof_enabled") == "1", setting == "yes");
    }
    folder.refusal(LOGGED);
    drop(server);
    folder.start(2, LOGGED).client().check_sorted("KEYS *", "[a, b, c]");
}

#[test]
fn the_log_starts_from_the_snapshot_and_then_wins_over_it() {
    let folder = Folder::new();
    folder.start(2, &[]).client().check_all("SET old 1\nSAVE");
    folder.start(2, LOGGED).client().check_all("GET old => 1\nSET old 2");
    folder.start(2, LOGGED).client().check("GET old", "2");
    folder.start(2, &[]).client().check("GET old", "1");
}

#[test]
fn a_legacy_file_becomes_the_base() {
    let commands = frames(&["SELECT 0", "SET a 1", "MULTI", "INCR a", "MSET b 1 c 2 d 3", "EXEC"]);
    for has_preamble in [false, true] {
        let folder = Folder::new();
        folder.start(1, &[]).client().check_all("SET saved 1\nSAVE");
        let preamble = fs::read(folder.path("dump.rdb")).unwrap();
        let content = [if has_preamble { &preamble[..] } else { &[] }, &commands].concat();
        fs::write(folder.path("appendonly.aof"), content).unwrap();
        for value in [":3", ":4"] {
            let server = folder.start(3, LOGGED);
            server.client().check("INCR a", value);
            server.client().check("EXISTS saved b c d", if has_preamble { ":4" } else { ":3" });
            assert_eq!(folder.names(""), ["appendonlydir", "dump.rdb"]);
        }
    }
}

#[test]
fn nothing_expires_or_blocks_in_a_replay() {
    let folder = Folder::new();
    let lines = [
        "SET kept 1 PXAT 5",
        "INCR kept",
        "PERSIST kept",
        "RPUSH gone a",
        "PEXPIREAT gone 5",
        "RPUSH gone b",
        "HSET hash f 1",
        "HPEXPIREAT hash 5 FIELDS 1 f",
        "HINCRBY hash f 1",
        "HPERSIST hash FIELDS 1 f",
        "BLPOP nothing 0",
        "EVAL \"return redis.call('incr', 'kept')\" 0",
    ];
    fs::write(folder.path("appendonly.aof"), frames(&lines)).unwrap();
    let server = folder.start(3, LOGGED);
    server.client().check_all("GET kept => 3\nEXISTS gone => :0\nHGET hash f => 2");
}

#[test]
fn waitaof_answers_once_the_writes_are_synced() {
    let server = Server::start(BINARY, 3, &["--appendfsync", "no"]);
    server.client().check_all(
        "WAITAOF 1 0 0 => -ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.
        WAITAOF 0 0 0 => [:0, :0]
        WAITAOF 2 0 0 => -ERR value is out of range, value must between 0 and 1
        WAITAOF 0 -1 0 => -ERR value is out of range, must be positive
        CONFIG SET appendonly yes
        SET a 1
        WAITAOF 1 0 0 => [:1, :0]
        SET a 2
        MULTI
        WAITAOF 1 0 0
        EXEC => [[:0, :0]]
        WAITAOF 1 0 0 => [:1, :0]
        WAITAOF 1 1 10 => [:1, :0]",
    );
}

#[test]
fn timestamps_are_written_and_passed_over() {
    let folder = Folder::new();
    let server = folder.start(2, &[LOGGED, &["--aof-timestamp-enabled", "yes"]].concat());
    server.client().check_all("SET a 1\nDEBUG LOADAOF\nGET a => 1");
    assert!(fs::read(folder.path(FIRST_INCREMENT)).unwrap().starts_with(b"#TS:"));
}
