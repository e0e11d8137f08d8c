//! The memory limit.

use std::ops::Range;

use crate::persistence::await_jobs;
use crate::support::*;

pub const OOM: &str = "-OOM command not allowed when used memory > 'maxmemory'.";
const VALUE_BYTES: usize = 1000;

/// What the limit bounds.
pub fn counted_bytes(client: &mut Client) -> usize {
    let info = client.call("INFO memory").text();
    let field = |name| info.lines().find_map(|line| line.strip_prefix(name)?.parse::<usize>().ok());
    field("used_memory:").unwrap() - field("mem_not_counted_for_evict:").unwrap()
}

/// Returns the limit.
pub fn limit(client: &mut Client, room_bytes: isize, policy: &str) -> usize {
    let bytes = counted_bytes(client).strict_add_signed(room_bytes);
    client.check(&format!("CONFIG SET maxmemory {bytes} maxmemory-policy {policy}"), "+OK");
    bytes
}

/// Runs a command for each number, in short pipelines.
pub fn for_each(
    client: &mut Client,
    numbers: Range<usize>,
    line: impl Fn(usize) -> String,
) -> Vec<Frame> {
    let numbers: Vec<_> = numbers.collect();
    numbers.chunks(20).flat_map(|chunk| client.pipeline(chunk.iter().map(|&n| line(n)))).collect()
}

pub fn fill_keys(client: &mut Client, prefix: &str, numbers: Range<usize>, options: &str) {
    let value = "v".repeat(VALUE_BYTES);
    let replies = for_each(client, numbers, |n| format!("SET {prefix}{n} {value} {options}"));
    replies.iter().for_each(|reply| assert_eq!(reply.to_string(), "+OK"));
}

pub fn survivors(client: &mut Client, prefix: &str, numbers: Range<usize>) -> i64 {
    for_each(client, numbers, |n| format!("EXISTS {prefix}{n}")).iter().map(Frame::integer).sum()
}

/// Until access times differ from all before, which are kept in 256ths of a second.
fn let_the_clock_tick(client: &mut Client) {
    client.call("BLPOP nothing 0.04");
}

#[test]
fn every_policy_keeps_the_limit_and_its_scope() {
    with_client(|client| {
        for scope in ["allkeys", "volatile"] {
            for basis in ["lru", "lfu", "lrm", "random", "ttl", "adaptive"] {
                if (scope, basis) == ("allkeys", "ttl") {
                    continue;
                }
                client.check_all("FLUSHALL SYNC\nCONFIG RESETSTAT");
                client.check(&format!("CONFIG SET maxmemory-policy {scope}-{basis}"), "+OK");
                fill_keys(client, "kept", 0..200, "");
                let limit_bytes = limit(client, 500_000, &format!("{scope}-{basis}"));
                fill_keys(client, "key", 0..1500, "EX 1000");
                wait_until(|| counted_bytes(client) <= limit_bytes + 4096);
                client.check("CONFIG SET maxmemory 0", "+OK");
                let key_count = client.call("DBSIZE").integer() as usize;
                assert!(key_count > 300, "{scope}-{basis} left {key_count} keys");
                assert_eq!(key_count + client.info_number("evicted_keys"), 1700);
                assert_eq!(survivors(client, "kept", 0..200) == 200, scope == "volatile");
            }
        }
    });
}

#[test]
fn each_basis_spares_the_keys_that_it_values() {
    let cases = [
        ("allkeys-lru", "STRLEN old", true),
        ("allkeys-lfu", "STRLEN old", true),
        ("allkeys-lrm", "STRLEN old", false),
        ("allkeys-lrm", "EXPIRE old", true),
        ("volatile-ttl", "EXPIRE old", true),
    ];
    with_client(|client| {
        for (policy, action, are_spared) in cases {
            client.check_all("CONFIG SET maxmemory 0 lfu-decay-time 0\nFLUSHALL SYNC");
            limit(client, 1 << 30, policy);
            fill_keys(client, "old", 0..200, "EX 1000");
            let_the_clock_tick(client);
            fill_keys(client, "new", 0..1800, "EX 2000");
            // Shards bear a victim that has been idle half as long as another's.
            client.call("BLPOP nothing 0.2");
            let seconds = if action.starts_with("EXPIRE") { "9000" } else { "" };
            for_each(client, 0..200, |n| format!("{action}{n} {seconds}"));
            let limit_bytes = limit(client, -600_000, policy);
            wait_until(|| counted_bytes(client) <= limit_bytes + 4096);
            let count = survivors(client, "old", 0..200);
            assert!(if are_spared { count > 190 } else { count < 130 }, "{policy}: {count}");
        }
    });
}

#[test]
fn one_hash_tag_can_use_the_whole_budget_and_displace_other_shards() {
    with_client(|client| {
        limit(client, 3_000_000, "allkeys-lru");
        fill_keys(client, "spread", 0..2000, "");
        client.call("BLPOP nothing 0.3");
        fill_keys(client, "{tag}", 0..6000, "");
        let counts = (survivors(client, "{tag}", 0..6000), survivors(client, "spread", 0..2000));
        assert!(counts.0 > 1200 && counts.1 < 200, "{counts:?}");
    });
}

#[test]
fn a_few_volatile_keys_are_found_among_many_others() {
    with_client(|client| {
        for_each(client, 0..5000, |n| format!("SET kept{n} 1"));
        client.call("SELECT 3");
        for_each(client, 0..5000, |n| format!("SET kept{n} 1"));
        fill_keys(client, "key", 0..40, "EX 1000");
        client.check("CONFIG SET maxmemory 1 maxmemory-policy volatile-lru", "+OK");
        client.await_info("evicted_keys", 40);
        client.check_all(&format!("DBSIZE => :5000\nSET a 1 => {OOM}"));
    });
}

#[test]
fn with_nothing_to_evict_only_commands_that_need_memory_are_refused() {
    check_transcript(&format!(
        "MSET a 1 b 2
         CONFIG SET maxmemory 1
         SET a 2 => {OOM}
         MSET a 2 b 3 c 4 => {OOM}
         MGET a b c => [1, 2, nil]
         DEL b => :1
         MULTI
         GET a => +QUEUED
         SET a 2 => {OOM}
         EXEC => -EXECABORT Transaction discarded because of previous errors.
         CONFIG SET maxmemory 0
         SET a 2 => +OK"
    ));
}

#[test]
fn a_transaction_queued_before_the_limit_is_refused_whole() {
    with_clients(|[client, admin]| {
        client.check_all("SET a 1\nMULTI\nDEL a\nSET b 1");
        admin.check("CONFIG SET maxmemory 1", "+OK");
        let reason = &OOM[1..];
        client.check("EXEC", &format!("-EXECABORT Transaction discarded because of: {reason}"));
        client.check("MGET a b", "[1, nil]");
    });
}

#[test]
fn a_script_is_refused_only_before_its_first_write() {
    with_client(|client| {
        client.check("CONFIG SET maxmemory 1", "+OK");
        let refusal = client.call(r#"EVAL "redis.call('set', 'a', 1)" 0"#).to_string();
        assert!(refusal.starts_with(OOM), "{refusal}");
        client.check_all(&format!(
            r##"EVAL "redis.call('del', 'a') return redis.call('incr', 'a')" 0 => :1
                EVAL "#!lua\nreturn 1" 0 => {OOM}
                EVAL "#!lua flags=allow-oom\nreturn redis.call('incr', 'a')" 0 => :2"##
        ));
    });
}

#[test]
fn an_eviction_is_announced_and_spoils_a_watch() {
    with_clients(|[client, listener]| {
        client.check_all("CONFIG SET notify-keyspace-events Ee\nSET a 1\nWATCH a");
        listener.call("SUBSCRIBE __keyevent@0__:evicted");
        client.check("CONFIG SET maxmemory 1 maxmemory-policy allkeys-random", "+OK");
        listener.expect("[message, __keyevent@0__:evicted, a]");
        client.check_all("MULTI\nEXEC => *nil");
    });
}

#[test]
fn a_pause_holds_eviction() {
    with_client(|client| {
        client.check_all(
            "SET a 1
             CLIENT PAUSE 100000 WRITE
             CONFIG SET maxmemory 1 maxmemory-policy allkeys-lru
             GET a => 1
             CLIENT UNPAUSE",
        );
        client.await_reply("DBSIZE", ":0");
    });
}

#[test]
fn memory_that_waits_to_be_freed_causes_no_further_eviction() {
    with_client(|client| {
        limit(client, 1 << 30, "volatile-ttl");
        fill_keys(client, "key", 0..500, "EX 1000");
        let big = "v".repeat(8 << 20);
        client.call_args(&["SET", "big", &big, "EX", "100"]);
        limit(client, -(4 << 20), "volatile-ttl");
        client.await_info("lazyfreed_objects", 1);
        client.check_all("EXISTS big => :0\nDBSIZE => :500");
    });
}

#[test]
fn pages_of_small_keys_are_given_back_when_values_grow() {
    with_client(|client| {
        limit(client, 12_000_000, "allkeys-random");
        let pairs = |n| (0..50).map(|m| format!(" {{a}}{n}:{m} {n:0>200}")).collect::<String>();
        for_each(client, 0..1000, |n| format!("MSET{}", pairs(n)));
        fill_keys(client, "{a}large", 0..8000, "");
        wait_until(|| client.info_number("allocator_frag_bytes") < 1_500_000);
        let kept = for_each(client, 0..1000, |n| format!("GET {{a}}{n}:7"));
        let kept: Vec<_> =
            kept.iter().enumerate().filter(|(_, got)| **got != Frame::Null).collect();
        assert!(kept.len() > 200 && kept.iter().all(|(n, got)| got.text() == format!("{n:0>200}")));
    });
}

#[test]
fn a_policy_tracks_either_idle_time_or_frequency() {
    with_client(|client| {
        client.check_all("SET a 1\nOBJECT FREQ missing => nil");
        assert!(client.call("OBJECT FREQ a").to_string().contains("frequency not tracked"));
        client.check_all(
            "CONFIG SET maxmemory-policy allkeys-lfu lfu-log-factor 0 lfu-decay-time 0
             SET b 1
             OBJECT FREQ b => :5
             GET b
             TOUCH b
             EXISTS b
             OBJECT FREQ b => :7
             CLIENT NO-TOUCH ON
             GET b
             OBJECT FREQ b => :7",
        );
        assert!(client.call("OBJECT IDLETIME b").to_string().contains("idle time not tracked"));
    });
}

#[test]
fn the_client_that_holds_most_is_disconnected_unless_it_is_exempt() {
    with_server(|server| {
        let [admin, exempt, hog] = &mut server.clients();
        admin.check_all(
            "CONFIG SET maxmemory 100mb maxmemory-clients 1%
             CONFIG GET maxmemory-clients => [maxmemory-clients, 1%]",
        );
        exempt.check("CLIENT NO-EVICT ON", "+OK");
        let start = format!("*3\r\n$3\r\nSET\r\n$1\r\na\r\n$1100001\r\n{}", "v".repeat(1_100_000));
        exempt.send_raw(&start);
        // The server may close the connection before it has read everything.
        _ = std::io::Write::write_all(&mut hog.stream(), start.as_bytes());
        hog.expect_closed();
        exempt.send_raw("v\r\n");
        exempt.expect("+OK");
        assert_eq!(admin.info_number("evicted_clients"), 1);
    });
}

#[test]
fn a_small_limit_leaves_room_for_keys_on_any_number_of_shards() {
    check_transcript("CONFIG SET maxmemory 3mb\nSET a 1 => +OK");
}

#[test]
fn snapshots_and_the_log_evict_next_to_nothing() {
    let server = Server::start(BINARY, 4, &["--appendonly", "yes"]);
    let mut client = server.client();
    limit(&mut client, 4 << 20, "allkeys-lru");
    fill_keys(&mut client, "key", 0..6000, "");
    let key_count = client.call("DBSIZE").integer();
    for (line, field) in [("BGSAVE", "rdb_saves"), ("BGREWRITEAOF", "aof_rewrites")] {
        let count = client.info_number(field);
        client.check_all(line);
        wait_until(|| client.info_number(field) > count);
        await_jobs(&mut client);
    }
    let left_count = client.call("DBSIZE").integer();
    assert!(left_count > key_count * 3 / 4, "{left_count} of {key_count} keys are left");
}
