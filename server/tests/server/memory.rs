//! Reports on memory, big keys and hot keys.

use crate::eviction::{counted_bytes, for_each};
use crate::support::*;

#[test]
fn used_memory_follows_the_keys_and_a_purge_frees_their_pages() {
    with_client(|client| {
        let keys = |n| (1..10).map(|m| format!(" {{a}}{n}:{m}")).collect::<String>();
        for_each(client, 0..10_000, |n| format!("SET {{a}}{}:{} {n:0>200}", n / 10, n % 10));
        let full_bytes = counted_bytes(client);
        for_each(client, 0..1000, |n| format!("DEL{}", keys(n)));
        assert!(counted_bytes(client) < full_bytes - 1_800_000);
        client.check("MEMORY PURGE", "+OK");
        assert!(client.info_number("allocator_frag_bytes") < 500_000);
        client.check("GET {a}999:0", &format!("{:0>200}", 9990));

        let stats = client.call("MEMORY STATS");
        assert_eq!(stats.field("keys.count").integer(), 1000);
        assert!(stats.field("peak.allocated").integer() as usize >= full_bytes - 100_000);
        assert!(stats.field("db.0").field("overhead.hashtable.main").integer() > 0);
        let [active, allocated, slack] =
            ["allocator.active", "allocator.allocated", "allocator-fragmentation.bytes"]
                .map(|field| stats.field(field).integer());
        assert_eq!(active - allocated, slack);
    });
}

#[test]
fn a_table_that_is_flushed_ahead_of_a_snapshot_counts_as_its_buffer() {
    let slow = ["--rdb-key-save-delay", "1000000", "--snapshot-buffer-limit", "64kb"];
    let server = Server::start(BINARY, 2, &slow);
    let mut client = server.client();
    client.check_all("DEBUG POPULATE 2000 key 10000\nBGSAVE\nFLUSHDB");
    assert!(client.info_number("mem_snapshot_buffers") > 20_000_000);
    assert!(client.call("MEMORY STATS").field("snapshot.buffers").integer() > 20_000_000);
    client.check_all("CONFIG SET rdb-key-save-delay 0\nFLUSHALL");
    client.await_info("mem_snapshot_buffers", 0);
}

#[test]
fn the_doctor_names_what_is_wrong() {
    with_client(|client| {
        assert!(!client.call("MEMORY DOCTOR").text().contains("no key can be evicted"));
        client.check("CONFIG SET maxmemory 1", "+OK");
        assert!(client.call("MEMORY DOCTOR").text().contains("no key can be evicted"));
    });
}

#[test]
fn big_keys_are_listed_largest_first() {
    with_client(|client| {
        client.check_all("MEMORY BIGKEYS => []\nSELECT 1");
        for_each(client, 0..4000, |n| format!("SET small{n} 1"));
        for_each(client, 0..300, |n| format!("HSET hash {n} {n:0>100}"));
        client.call(&format!("SET text {}", "v".repeat(5000)));
        let [hash, text] = ["hash", "text"].map(|key| client.call(&format!("MEMORY USAGE {key}")));
        let both = format!("[[hash, hash, :300, {hash}], [text, string, :5000, {text}]]");
        client.check_all(&format!(
            "MEMORY BIGKEYS COUNT 2 => {both}
             MEMORY BIGKEYS min-bytes 1000 => {both}
             SELECT 0
             MEMORY BIGKEYS => []
             MEMORY BIGKEYS ALLDBS COUNT 1 => [[hash, hash, :300, {hash}, :1]]
             SELECT 1
             MULTI
             MEMORY BIGKEYS COUNT 2
             EXEC => [{both}]
             MEMORY BIGKEYS COUNT 0 => -ERR value is out of range, value must between 1 and 10000"
        ));
        let replies = client.pipeline(["MEMORY BIGKEYS", "PING"]);
        assert_eq!((replies[0].items().len(), replies[1].to_string()), (10, "+PONG".into()));
    });
}

#[test]
fn a_search_whose_client_leaves_is_given_up() {
    with_server(|server| {
        let client = &mut server.client();
        for_each(client, 0..4000, |n| format!("SET small{n} 1"));
        (0..5).for_each(|_| server.client().send("MEMORY BIGKEYS"));
        assert_eq!(client.call("MEMORY BIGKEYS").items().len(), 10);
        wait_until(|| {
            client.info_number("connected_clients") + client.info_number("blocked_clients") == 1
        });
    });
}

#[test]
fn hot_keys_are_ranked_by_traffic_and_time() {
    with_client(|client| {
        client.check_all(
            "HOTKEYS START METRICS 2 CPU NET COUNT 2\nSET a 12345\nGET a\nGET b\nGET cc",
        );
        client.check_all("HOTKEYS STOP => +OK\nGET a");
        let report = client.call("HOTKEYS GET").items()[0].clone();
        assert_eq!(report.field("by-net-bytes").to_string(), "[a, :67, cc, :26]");
        assert_eq!(report.field("total-net-bytes").integer(), 118);
        assert_eq!(report.field("by-cpu-time-us").items().len(), 4);
        assert_eq!(report.field("tracking-active"), &Frame::Integer(0));
    });
}

#[test]
fn tracking_ends_by_itself_after_its_duration() {
    with_client(|client| {
        client.check("HOTKEYS START METRICS 1 NET DURATION 1", "+OK");
        client.await_info("hotkeys-tracking-active", 0);
        let report = client.call("HOTKEYS GET").items()[0].clone();
        assert_eq!(report.field("collection-duration-ms").integer(), 1000);
    });
}

#[test]
fn hotkeys_refuses_what_redis_refuses() {
    check_transcript(
        "HOTKEYS GET => nil
         HOTKEYS STOP => nil
         HOTKEYS START => -ERR METRICS parameter is required
         HOTKEYS START METRICS 3 a b c => -ERR METRICS count must be > 0 and <= 2
         HOTKEYS START METRICS 2 CPU => -ERR METRICS count does not match number of metric types provided
         HOTKEYS START METRICS 2 net NET => -ERR METRICS NET defined more than once!
         HOTKEYS START METRICS 1 CPU COUNT 65 => -ERR COUNT must be between 1 and 64
         HOTKEYS START METRICS 1 CPU SAMPLE 0 => -ERR SAMPLE ratio must be positive
         HOTKEYS START METRICS 1 CPU => +OK
         HOTKEYS START METRICS 1 CPU => -ERR hotkey tracking session already in progress
         HOTKEYS RESET => -ERR hotkey tracking session in progress, stop tracking first
         HOTKEYS STOP => +OK
         HOTKEYS RESET => +OK
         HOTKEYS GET => nil",
    );
}

#[test]
fn redis_cli_finds_big_and_hot_keys() {
    with_server(|server| {
        let client = &mut server.client();
        client
            .check_all("CONFIG SET maxmemory-policy allkeys-lfu lfu-log-factor 0 lfu-decay-time 0");
        client.check_all("SET hot 1\nGET hot\nGET hot\nRPUSH long a b c\nBF.ADD filter a");
        for (option, expected) in [
            ("--hotkeys", "hot key found with counter: 7\tkeyname: \"hot\""),
            ("--bigkeys", "found \"long\" has 3 items"),
            ("--memkeys", "found \"filter\" has"),
        ] {
            let output = output_of(redis_cli(server.port()).arg(option));
            assert!(output.contains(expected), "{option}: {output}");
        }
    });
}

#[test]
fn replica_lazy_flush_chooses_who_frees_the_old_data() {
    let master = Server::start(BINARY, 1, &["--repl-diskless-sync-delay", "0"]);
    for (is_lazy, freed_count) in [("no", "0"), ("yes", "1000")] {
        let replica = Server::start(BINARY, 1, &["--replica-lazy-flush", is_lazy]);
        let client = &mut replica.client();
        client.check_all(&format!("DEBUG POPULATE 1000\nREPLICAOF 127.0.0.1 {}", master.port()));
        wait_until(|| client.info("master_link_status") == "up");
        wait_until(|| client.info("lazyfree_pending_objects") == "0");
        assert_eq!(client.info("lazyfreed_objects"), freed_count);
    }
}
