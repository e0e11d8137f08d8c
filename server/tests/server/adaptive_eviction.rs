//! The adaptive policies in the server. `rondo-adaptive` tests what they learn.

use crate::eviction::{counted_bytes, fill_keys, for_each, limit, survivors};
use crate::support::*;

const PAYLOAD: &str = r#""\x00\x01v\n\x00\x00\x00\x00\x00\x00\x00\x00\x00""#;

#[test]
fn keys_in_use_outlast_a_scan_on_another_shard_and_in_another_database() {
    for (shard_count, policy) in [(1, "volatile-adaptive"), (4, "allkeys-adaptive")] {
        let server = Server::start(BINARY, shard_count, &["--maxmemory-policy", policy]);
        let client = &mut server.client();
        limit(client, 1_000_000, policy);
        fill_keys(client, "hot", 0..300, "EX 1000");
        for pass in 0..4 {
            fill_keys(client, "cold", 50 * pass..50 * (pass + 1), "EX 1000");
            for_each(client, 0..300, |n| format!("GET hot{n}"));
        }
        client.call("SELECT 1");
        fill_keys(client, "{scan}", 0..4000, "EX 1000");
        let scanned_count = client.call("DBSIZE").integer();
        client.call("SELECT 0");
        let hot_count = survivors(client, "hot", 0..300);
        assert!(hot_count > 270 && scanned_count > 400, "{policy}: {hot_count}, {scanned_count}");
    }
}

#[test]
fn an_evicted_key_keeps_its_count_and_the_memory_for_that_is_data() {
    let server = Server::start(BINARY, 1, &["--maxmemory-policy", "allkeys-adaptive"]);
    let client = &mut server.client();
    let empty_bytes = counted_bytes(client);
    for_each(client, 0..1000, |n| format!("RESTORE key{n:0200} 0 {PAYLOAD} FREQ 20"));
    let full_bytes = counted_bytes(client);
    let limit_bytes = limit(client, -8000, "allkeys-adaptive");
    wait_until(|| counted_bytes(client) <= limit_bytes);
    client.check("CONFIG SET maxmemory 0", "+OK");
    assert!(client.info_number("evicted_keys") > 40);
    for_each(client, 0..1000, |n| format!("SET key{n:0200} v"));
    let counts = for_each(client, 0..1000, |n| format!("OBJECT FREQ key{n:0200}"));
    assert!(counts.iter().filter(|count| count.integer() == 20).count() > 985);
    assert!(counted_bytes(client) > full_bytes + 4000);
    client.check("FLUSHALL SYNC", "+OK");
    assert_eq!(counted_bytes(client), empty_bytes);
}

#[test]
fn counts_are_restored_and_saved_and_the_policy_can_change_both_ways() {
    let server = Server::start(BINARY, 2, &[]);
    let client = &mut server.client();
    client.check_all(&format!(
        "CONFIG SET maxmemory-policy volatile-adaptive
         RESTORE a 0 {PAYLOAD} FREQ 20
         RESTORE b 0 {PAYLOAD} FREQ 255
         DEBUG RELOAD => +OK
         OBJECT FREQ a => :20
         OBJECT FREQ b => :63"
    ));
    assert!(client.call("OBJECT IDLETIME a").to_string().contains("idle time not tracked"));
    for (policy, is_advised) in
        [("allkeys-lru", true), ("allkeys-adaptive", false), ("allkeys-lfu", true)]
    {
        let limit_bytes = limit(client, 50_000, policy);
        fill_keys(client, policy, 0..200, "");
        wait_until(|| counted_bytes(client) <= limit_bytes + 4096);
        assert_eq!(client.call("MEMORY DOCTOR").text().contains("allkeys-adaptive"), is_advised);
    }
}
