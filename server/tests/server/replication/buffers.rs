//! What a master holds for replicas that lag.

use std::io::{self, BufRead, BufReader, Read};

use super::*;

#[test]
fn replicas_that_lag_share_one_copy_of_the_stream_and_catch_up_from_it() {
    let (master, relay) = linked(rondo(2, &[]), rondo(1, &[]));
    let sources = [&master, &relay, &master, &relay];
    let replicas = sources.map(|source| {
        let replica = rondo(1, &[]);
        follow(&replica, source);
        replica.signal("SIGSTOP");
        replica
    });
    let (mut writer, value) = (master.client(), "v".repeat(10_000));
    let before = [&master, &relay].map(|source| source.client().info_number("used_memory"));
    for _ in 0..40 {
        writer.pipeline((0..100).map(|key| format!("SET {key} {value}")));
    }
    writer.check("SET last 1", "+OK");
    catch_up(&relay, &master);
    for (source, before) in [&master, &relay].into_iter().zip(before) {
        let [used, total, backlog, lag] = [
            "used_memory",
            "mem_total_replication_buffers",
            "mem_replication_backlog",
            "mem_clients_slaves",
        ]
        .map(|field| source.client().info_number(field));
        assert!((20_000_000..41_000_000).contains(&total), "{total} bytes of buffers");
        assert_eq!(backlog, 1 << 20);
        assert!(lag > 19_000_000);
        assert!(used - before < total * 3 / 2, "{used} bytes used, and {total} in buffers");
    }
    replicas.iter().for_each(|replica| replica.signal("SIGCONT"));
    replicas.iter().zip(sources).for_each(|(replica, source)| catch_up(replica, source));
    replicas.iter().for_each(|replica| replica.client().check("GET last", "1"));
    await_info(&master, "mem_clients_slaves:0");
    assert_eq!(syncs(&master), [3, 0]);
}

#[test]
fn a_snapshot_that_waits_for_its_replica_takes_neither_its_limit_nor_memory() {
    let master = rondo(2, &["--snapshot-buffer-limit", "1mb", "--rdbcompression", "no"]);
    let [mut writer, mut reader] = master.clients();
    writer.check("CONFIG SET client-output-buffer-limit \"replica 2mb 0 0\"", "+OK");
    let (keys, value) = (0..4000, "v".repeat(10_000));
    writer.pipeline(keys.clone().map(|key| format!("SET {key} {value}")));
    reader.send_raw("REPLCONF capa eof\r\nREPLCONF rdb-only 1\r\nPSYNC ? -1\r\n");
    master.await_log("Starting BGSAVE for SYNC");
    // Each of these makes the snapshot save a key at once.
    writer.pipeline(keys.map(|key| format!("EXPIRE {key} 1000")));
    assert!(writer.info_number("mem_snapshot_buffers") < 20_000_000);

    let mut input = BufReader::new(reader.stream());
    input.by_ref().lines().find(|line| line.as_ref().unwrap().starts_with("$EOF:"));
    let path = master.dir().join("copy.rdb");
    let mut file = std::fs::File::create(&path).unwrap();
    let mark_len = 40;
    let size = io::copy(&mut input, &mut file).unwrap();
    file.set_len(size - mark_len).unwrap();
    let copy = redis(&["--dir", master.dir().to_str().unwrap(), "--dbfilename", "copy.rdb"]);
    copy.client().check_all("DBSIZE => :4000\nTTL 3999 => :-1");
    await_info(&master, "mem_snapshot_buffers:0");
}
