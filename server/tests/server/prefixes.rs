//! Finding, counting and governing the keys of a prefix.

use std::fs;

use crate::eviction::{fill_keys, for_each, limit};
use crate::monitoring::http;
use crate::support::*;

fn stat(client: &mut Client, prefix: &str, name: &str) -> i64 {
    client.call(&format!("PREFIX STATS {prefix}")).field(name).integer()
}

/// The keys that match, and their bytes.
fn usage(client: &mut Client, pattern: &str) -> [i64; 2] {
    let keys = client.call(&format!("KEYS {pattern}")).texts();
    let sizes = for_each(client, 0..keys.len(), |n| format!("MEMORY USAGE {}", keys[n]));
    [keys.len() as i64, sizes.iter().map(Frame::integer).sum()]
}

fn holding(client: &mut Client, prefix: &str) -> [i64; 2] {
    ["keys", "bytes"].map(|name| stat(client, prefix, name))
}

#[test]
fn a_key_belongs_to_its_longest_prefix_whenever_that_is_declared() {
    with_client(|client| {
        client.check_all(
            "DEBUG POPULATE 5000 a:x
             PREFIX SET a: => +OK
             DEBUG POPULATE 300 a:y
             SET b 1",
        );
        assert_eq!(holding(client, "a:"), usage(client, "a:*"));
        client.check_all("PREFIX SET a:y => +OK\nPREFIX LIST => [a:, a:y]");
        assert_eq!(stat(client, "a:", "keys"), 5000);
        assert_eq!(holding(client, "a:y"), usage(client, "a:y*"));
        client.check_all(
            "MULTI
             PREFIX DEL a:y
             PREFIX DEL a:y
             PREFIX SET b
             EXEC => [:1, :0, +OK]
             PREFIX STATS a:y => -ERR no such prefix
             DEBUG RELOAD",
        );
        assert_eq!([stat(client, "a:", "keys"), stat(client, "b", "keys")], [5300, 1]);
        client.check_all("MOVE b 1\nSWAPDB 0 2\nFLUSHDB");
        assert_eq!([stat(client, "a:", "keys"), stat(client, "b", "keys")], [5300, 1]);
        client.check("FLUSHALL", "+OK");
        assert_eq!(holding(client, "a:"), [0, 0]);
    });
}

#[test]
fn hits_misses_and_expiries_are_counted_by_every_path() {
    with_client(|client| {
        client.check_all("PREFIX SET a:\nPREFIX SET b:\nSET a:1 v\nHSET a:h f v\nSET a:2 v PX 1");
        wait_until(|| stat(client, "a:", "expired") == 1);
        client.pipeline(["GET a:1", "GET a:1", "GET a:2", "GET other", "GET b:1"]);
        client.check_all("MGET a:1 a:3 b:1\nHGET a:h f\nOBJECT ENCODING a:1\nPREFIX SET c:");
        let reads = |client: &mut Client, name| ["hits", "misses"].map(|it| stat(client, name, it));
        assert_eq!([reads(client, "a:"), reads(client, "b:")], [[5, 2], [0, 2]]);
        client.check("CONFIG RESETSTAT", "+OK");
        assert_eq!((reads(client, "a:"), stat(client, "a:", "keys")), ([0, 0], 2));
    });
}

#[test]
fn a_bad_declaration_changes_nothing() {
    let server = Server::start(BINARY, 2, &[]);
    let mut client = server.client();
    client.check_all(
        "PREFIX SET a LIMIT => -ERR a prefix takes the options RESERVE bytes and LIMIT bytes
         PREFIX SET a LIMIT -1 => -ERR argument must be a memory value
         PREFIX SET a LIMIT 1kb RESERVE 2kb => -ERR a prefix's reserve cannot be above its limit
         PREFIX LIST => []",
    );
    let lines = String::from_iter((0..1024).map(|n| format!("prefix p{n}:\n")));
    let (_file, path) = temporary_file(&lines);
    Server::from_command(with_config_file(&path), &[]).client().check_all(
        "PREFIX SET more => -ERR at most 1024 prefixes can be declared
         PREFIX SET p7: RESERVE 1mb => +OK",
    );
}

#[test]
fn declarations_are_rewritten_and_stay_text_in_the_metrics() {
    let (_file, path) = temporary_file("prefix old:\nprefix kept: limit 1mb\n");
    let (port, odd) = (Port::reserve(), r#""a \"b\"\n\\é""#);
    let arguments = ["--metrics-port", &port.number().to_string()];
    let mut server = Server::from_command(with_config_file(&path), &arguments);
    server.client().check_all(&format!(
        "PREFIX DEL old: => :1
         PREFIX SET {odd} RESERVE 5 => +OK
         PREFIX SET \"\\xff\" => +OK
         SET kept:1 v
         SAVE
         CONFIG REWRITE => +OK"
    ));
    assert!(fs::read_to_string(&path).unwrap().contains("\nprefix kept: limit 1048576\n"));
    server.restart(with_config_file(&path), &arguments);
    let client = &mut server.client();
    client.await_reply("DBSIZE", ":1");
    assert_eq!(client.call("PREFIX LIST").items().len(), 3);
    let samples = [
        r#"rondo_prefix_reserve_bytes{prefix="a \"b\"\n\\é"} 5"#,
        r#"rondo_prefix_keys{prefix="kept:"} 1"#,
        r#"rondo_prefix_hits_total{prefix_hex="ff"} 0"#,
    ];
    wait_until(|| {
        let metrics = http(&port, "GET /metrics HTTP/1.1\r\n\r\n");
        samples.iter().all(|sample| metrics.lines().any(|line| line == *sample))
    });
}

#[test]
fn the_largest_prefixes_are_found_with_no_declaration() {
    with_client(|client| {
        client.check_all(
            "MEMORY PREFIXES => []
             DEBUG POPULATE 3000 user:name
             DEBUG POPULATE 100 user:mail
             EXPIRE user:mail:1 1000
             SET plain 1",
        );
        let [[_, names], [_, mails], [_, plain]] =
            ["user:name*", "user:mail*", "plain"].map(|pattern| usage(client, pattern));
        client.check_all(&format!(
            "SELECT 1
             MEMORY PREFIXES => [[user:, :3100, :{}, :3099], [\"\", :1, :{plain}, :1]]
             MEMORY PREFIXES DEPTH 9 COUNT 1 => [[user:name:, :3000, :{names}, :3000]]
             MEMORY PREFIXES SEPARATOR il: => [[\"\", :3001, :{}, :3001], [user:mail:, :100, :{mails}, :99]]
             MEMORY PREFIXES SEPARATOR \"\" => -ERR the separator cannot be empty",
            names + mails,
            names + plain,
        ));
    });
}

#[test]
fn a_user_sees_only_the_prefixes_of_its_keys() {
    check_transcript(
        "MSET a:1 v b:1 v
         PREFIX SET a:
         PREFIX SET b:
         ACL SETUSER app on nopass ~a:* +@all -@admin
         AUTH app x
         PREFIX LIST => [a:]
         PREFIX STATS b: => -ERR no such prefix
         PREFIX DEL b: => -NOPERM User app has no permissions to run the 'prefix|del' command
         DEL a:1
         MEMORY PREFIXES => []",
    );
}

#[test]
fn key_sizes_are_those_of_redis() {
    let steps = [
        "SET a \"\"\nSET b 123\nSETRANGE c 1023 x\nSETRANGE d 2100000 x\nPFADD p a\nXADD x * a b",
        "RPUSH l a b c\nSADD s a\nZADD z 1 a 2 b\nHSET h a 1 b 2 c 3 d 4\nAPPEND b 4\nLPOP l 2",
        "RENAME l h\nCOPY z y DB 3\nSUNIONSTORE a s\nSET d 1\nSPOP s\nINCRBY b 99999999",
        "SWAPDB 0 5\nHSET h a 1 b 2\nHPEXPIRE h 0 FIELDS 1 a\nSADD h x\nLPOP none",
        "SELECT 5\nFLUSHDB",
    ];
    with_client(|client| {
        let redis = Server::redis(&[]);
        let mut clients = [client, &mut redis.client()];
        for lines in steps {
            let [own, expected] = clients.each_mut().map(|client| {
                client.pipeline(lines.lines());
                client.call("INFO keysizes").text()
            });
            assert_eq!(own, expected, "{lines}");
        }
    });
}

const PREFIX_OOM: &str = "-OOM command not allowed when a prefix's memory > its 'limit'.";

#[test]
fn a_prefix_past_its_limit_evicts_only_its_own_keys() {
    with_client(|client| {
        client.check_all(
            "CONFIG SET maxmemory-policy allkeys-lfu lfu-log-factor 0
             DEBUG POPULATE 5000 other
             SET a:hot v
             PREFIX SET a: LIMIT 200000",
        );
        client.pipeline(["GET a:hot"; 5]);
        fill_keys(client, "a:", 0..600, "");
        let [key_count, bytes] = holding(client, "a:");
        assert!((190_000..=200_000).contains(&bytes), "{bytes}");
        assert_eq!(key_count + stat(client, "a:", "evicted"), 601);
        client.check_all(&format!("DBSIZE => :{}\nEXISTS a:hot => :1", 5000 + key_count));

        // Few keys are left on each shard, and a lower limit is reached with no further write.
        client.check("PREFIX SET a: LIMIT 3000", "+OK");
        wait_until(|| stat(client, "a:", "bytes") <= 3000);
        fill_keys(client, "a:new", 0..20, "");
        wait_until(|| stat(client, "a:", "bytes") <= 3000);
        client.check_all("EXISTS a:hot => :1\nDBSIZE => :5003");
    });
}

#[test]
fn a_prefix_with_nothing_to_evict_is_refused_alone() {
    with_client(|client| {
        client.check_all("PREFIX SET a: LIMIT 20000\nSET b:1 v");
        let replies = client.pipeline((0..200).map(|n| format!("SETRANGE a:{{x}}{n} 999 v")));
        assert_eq!(replies[199].to_string(), PREFIX_OOM);
        assert!((20_000..23_000).contains(&stat(client, "a:", "bytes")));
        assert!(client.call("MEMORY DOCTOR").text().contains("A prefix is past its limit"));
        client.check_all(&format!(
            "MSET b:2 v a:2 v => {PREFIX_OOM}
             COPY b:1 a:1 => {PREFIX_OOM}
             COPY a:{{x}}0 b:2 => :1
             MULTI
             SET a:1 v => {PREFIX_OOM}
             DISCARD
             CONFIG SET maxmemory-policy volatile-lru
             SET a:1 v => {PREFIX_OOM}"
        ));
        client.check_start("EVAL \"return redis.call('SET', 'a:1', 1)\" 0", "-OOM");
        client.check_all("EXPIRE a:{x}0 1000\nEXPIRE a:{x}1 1000\nEXPIRE a:{x}2 1000");
        wait_until(|| stat(client, "a:", "bytes") <= 20_000);
        client.check_all("CONFIG SET maxmemory-policy noeviction\nSETRANGE a:big 50000 v");
        client.check_all(&format!("SET a:1 v => {PREFIX_OOM}\nFLUSHALL\nSET a:1 v => +OK"));
        assert!(!client.call("MEMORY DOCTOR").text().contains("prefix"));
        client.check_all("CONFIG SET maxmemory 1gb\nPREFIX SET b: RESERVE 2gb");
        assert!(client.call("MEMORY DOCTOR").text().contains("reserves add up to more"));
    });
}

#[test]
fn reserved_keys_are_evicted_last() {
    let policies = ["allkeys-lru", "allkeys-random", "volatile-ttl", "allkeys-adaptive"];
    for (policy, shards) in policies.into_iter().zip([5, 1, 2, 2]) {
        let server = Server::start(BINARY, shards, &["--prefix", "kept:", "reserve", "400000"]);
        let client = &mut server.client();
        client.check(&format!("CONFIG SET maxmemory-policy {policy}"), "+OK");
        for_each(client, 0..2000, |n| format!("SET kept:{n} v EX 1000"));
        limit(client, 60_000, policy);
        fill_keys(client, "flood:", 0..500, "EX 2000");
        assert_eq!(stat(client, "kept:", "keys"), 2000, "{policy}");
        assert!(client.info_number("evicted_keys") > 400);

        // With nothing else left, reserved keys go, and no write is refused.
        fill_keys(client, "kept:large", 0..200, "EX 1000");
        wait_until(|| stat(client, "kept:", "evicted") > 0);
        client.check("KEYS flood:*", "[]");
    }
}
