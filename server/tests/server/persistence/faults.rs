//! Faults that the kernel can stage. `rondo-persist` has more, on a simulated disk.

use super::*;
use std::fs;
use std::process::Command;

#[test]
fn a_failed_save_refuses_writes_until_one_succeeds() {
    let folder = Folder::new();
    let mut server = folder.start(2, &["--save", "3600 1"]);
    let client = &mut server.client();
    fs::create_dir(folder.path("dump.rdb")).unwrap();
    client.check_all("SET a 1\nBGSAVE");
    await_jobs(client);
    assert_eq!(client.info("rdb_last_bgsave_status"), "err");
    for line in ["SET a 2", "PING", "EVAL \"return redis.call('set', 'a', 2)\" 0"] {
        client.check_start(line, "-MISCONF Redis is configured");
    }
    assert!(client.call("SAVE").to_string().ends_with("dump.rdb: Is a directory (os error 21)"));
    client.check_all(
        "GET a => 1
        SHUTDOWN => -ERR Errors trying to SHUTDOWN. Check logs.
        CONFIG SET stop-writes-on-bgsave-error no
        SET a 3
        CONFIG SET stop-writes-on-bgsave-error yes",
    );
    server.signal("SIGTERM");
    server.await_log("Errors trying to shut down");

    fs::remove_dir(folder.path("dump.rdb")).unwrap();
    client.await_reply("SET a 4", "+OK");
    assert_eq!(folder.names(""), ["dump.rdb"]);
    client.send("SHUTDOWN");
    assert!(server.wait_for_exit().success());
}

/// No file can grow past 64 KiB.
fn start_with_small_disk(folder: &Folder) -> Server {
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -f 128 && exec \"$0\" --shards 3 \"$@\"", BINARY]);
    Server::from_command(limited, &folder.args(LOGGED))
}

#[test]
fn a_file_that_cannot_grow_refuses_writes_and_loses_none() {
    let folder = Folder::new();
    let server = start_with_small_disk(&folder);
    let (client, value) = (&mut server.client(), "v".repeat(1000));
    let fails = |n: &usize| matches!(client.call(&format!("SET key{n} {value}")), Frame::Error(_));
    let count = (0..1000).find(fails).unwrap();
    client
        .check("SET a 1", "-MISCONF Errors writing to the AOF file: File too large (os error 27)");
    client.check("STRLEN key0", ":1000");
    assert_eq!(client.info("aof_last_write_status"), "err");
    assert!(folder.check(MANIFEST, &[]).0);

    // The values compress, so the new base fits.
    client.check_all("BGREWRITEAOF");
    client.await_reply("SET a 1", "+OK");
    drop(server);
    assert_eq!(folder.start(2, LOGGED).client().call("DBSIZE").integer(), count as i64 + 1);
}

#[test]
fn a_pop_that_the_file_cannot_take_still_hands_over_its_element() {
    let folder = Folder::new();
    let server = start_with_small_disk(&folder);
    let client = &mut server.client();
    let jobs = Vec::from_iter((0..4000).map(|job| job.to_string()));
    client.check(&format!("RPUSH jobs {}", jobs.join(" ")), ":4000");
    let replies = (0..40).flat_map(|_| client.pipeline(["LPOP jobs"; 100]));
    let mut seen = Vec::from_iter(replies.filter_map(|reply| match reply {
        Frame::Error(error) => {
            assert!(error.starts_with("MISCONF "), "{error}");
            None
        }
        job => Some(job.text()),
    }));
    assert!(seen.len() < jobs.len(), "the disk never filled");
    seen.extend(client.call("LRANGE jobs 0 -1").texts());
    assert_eq!(seen, jobs);
}

#[test]
fn a_second_server_on_the_same_files_is_refused() {
    let folder = Folder::new();
    let first = folder.start(1, &[LOGGED, &["--save", "3600 1"]].concat());
    for (args, name) in [(LOGGED, "appendonlydir/appendonly.aof"), (&["--save", "9 9"], "dump.rdb")]
    {
        let expected = format!("Another server is using {}", folder.path(name).display());
        assert!(folder.refusal(args).contains(&expected));
    }
    folder.start(1, &["--save", "9 9", "--dbfilename", "other.rdb"]).client().check("SAVE", "+OK");
    let reader = folder.start(1, &[]);
    reader.client().check_start("SAVE", "-ERR Another server is using");
    drop(first);
    reader.client().check("SAVE", "+OK");
}
