//! What counts against the memory limit, and what becomes of freed memory.

use crate::eviction::{OOM, counted_bytes, fill_keys, for_each, limit};
use crate::support::*;

const MEGABYTE: usize = 1 << 20;

#[test]
fn a_client_s_buffers_neither_evict_nor_refuse() {
    with_clients(|[client, hog]| {
        fill_keys(client, "key", 0..100, "");
        let limit_bytes = limit(client, 100_000, "allkeys-lru");
        client.check("CONFIG SET maxmemory-clients 100mb", "+OK");
        let unfinished = format!("*2\r\n$4\r\nECHO\r\n$9000000\r\n{}", "v".repeat(4 * MEGABYTE));
        hog.send_raw(&unfinished);
        wait_until(|| client.info_number("used_memory") > limit_bytes + 3 * MEGABYTE);
        client.check_all(
            "SET a 1 => +OK
             CONFIG SET maxmemory-policy noeviction
             SET b 1 => +OK
             DBSIZE => :102",
        );
        assert!(client.info_number("mem_not_counted_for_evict") > 3 * MEGABYTE);
    });
}

#[test]
fn one_large_write_evicts_about_its_own_size() {
    with_client(|client| {
        client.check("CONFIG SET maxmemory-policy volatile-lru", "+OK");
        fill_keys(client, "key", 0..3000, "EX 1000");
        let limit_bytes = limit(client, 0, "volatile-lru");
        let replies =
            client.pipeline([format!("SET big {}", "v".repeat(MEGABYTE)), "SET a 1".into()]);
        assert_eq!(Frame::Array(replies).to_string(), "[+OK, +OK]");
        wait_until(|| counted_bytes(client) <= limit_bytes + 4096);
        let evicted_count = client.info_number("evicted_keys");
        assert!((900..1200).contains(&evicted_count), "{evicted_count}");
    });
}

#[test]
fn a_pipeline_of_commands_that_store_much_passes_the_limit_by_one() {
    let stores = [
        "BITOP NOT {a}# {a}",
        "COPY {a} other#",
        "MULTI; BITOP NOT {a}# {a}; SET other# 1; EXEC",
        "EVAL \"redis.call('copy', KEYS[1], KEYS[2])\" 2 {a} {a}#",
    ];
    with_client(|client| {
        for (policy, store) in
            ["noeviction", "allkeys-lru"].iter().flat_map(|&p| stores.map(|s| (p, s)))
        {
            client.check_all("CONFIG SET maxmemory 0\nFLUSHALL SYNC");
            client.call_args(&["SET", "{a}", &"v".repeat(MEGABYTE / 4)]);
            let limit_bytes = limit(client, MEGABYTE as isize, policy);
            let lines = (0..40)
                .flat_map(|n| store.split("; ").map(move |line| line.replace('#', &n.to_string())));
            // The report runs in the same round, before any slice of eviction could.
            let replies = client.pipeline(lines.chain(["MEMORY STATS".into()]));
            let refused = replies.iter().filter(|reply| reply.to_string().contains(&OOM[1..]));
            assert_eq!(refused.count() > 30, policy == "noeviction", "{store}");
            let data_bytes = ["startup.allocated", "dataset.bytes"]
                .map(|name| replies.last().unwrap().field(name).integer());
            let excess_bytes = data_bytes.iter().sum::<i64>() - limit_bytes as i64;
            assert!(excess_bytes < 300_000, "{policy}, {store}: {excess_bytes}");
        }
    });
}

#[test]
fn a_database_takes_memory_only_for_its_keys() {
    with_client(|client| {
        let empty_bytes = counted_bytes(client);
        let in_each = |client: &mut Client, line: &str| {
            (0..16).for_each(|db| client.check_all(&format!("SELECT {db}\n{line}")));
        };
        in_each(client, "MSET a 1 b 2 c 3 d 4\nEXPIRE a 1000");
        assert!(counted_bytes(client) < empty_bytes + 64 * 1000);
        in_each(client, "DEL a b c d");
        assert_eq!(counted_bytes(client), empty_bytes);
    });
}

#[test]
fn keys_expire_and_are_evicted_in_every_database() {
    with_client(|client| {
        for db in 0..16 {
            client.check_all(&format!(
                "SELECT {db}\nSET a 1 PX {}\nSET b 1 EX 1000\nSET c 1",
                60 - db
            ));
        }
        client.await_info("expired_keys", 16);
        client.check("CONFIG SET maxmemory 1 maxmemory-policy volatile-ttl", "+OK");
        client.await_info("evicted_keys", 16);
        assert_eq!(client.call("MEMORY STATS").field("keys.count").integer(), 16);
    });
}

#[test]
fn no_value_is_larger_for_having_been_loaded() {
    let scattered = |n: usize| n * 7919 % 3001;
    let writes: [(&str, &dyn Fn(usize) -> String); 8] = [
        ("bitmap", &|n| format!("SETBIT bitmap {} 1", n % 3 * 20_000_000 + n)),
        ("filter", &|n| format!("BF.INSERT filter CAPACITY 5000000 ITEMS {}", n % 2)),
        ("list", &|n| format!("LPUSH list element:{n}")),
        ("set", &|n| format!("SADD set member:{n}")),
        ("hash", &|n| format!("HSETEX hash EX {} FIELDS 1 field:{n} value", 1000 + n)),
        ("ordered", &|n| format!("ZADD ordered {n} member:{n}")),
        ("scattered", &|n| format!("ZADD scattered {} member:{n}", scattered(n))),
        ("stream", &|n| format!("XADD stream * field value:{n}")),
    ];
    let server = Server::start(BINARY, 2, &[]);
    let client = &mut server.client();
    writes.iter().for_each(|(_, write)| drop(for_each(client, 0..2200, write)));
    let sizes = |client: &mut Client| {
        writes.map(|(key, _)| client.call(&format!("MEMORY USAGE {key}")).integer())
    };
    let built = sizes(client);
    client.check("DEBUG RELOAD", "+OK");
    let loaded = sizes(client);
    // A map's chunks depend on its random seed.
    assert!(
        built.iter().zip(loaded).all(|(built, loaded)| loaded < built * 11 / 10),
        "{built:?} {loaded:?}"
    );
}

#[test]
fn every_type_is_compacted_in_the_background_and_keeps_its_content() {
    let writes =
        ["SET # ?", "HSET # field ?", "SADD # ?", "RPUSH # ?", "ZADD # 1 ?", "XADD # * field ?"];
    let server = Server::start(BINARY, 3, &[]);
    let client = &mut server.client();
    for write in writes {
        let line =
            |n: usize| write.replace('#', &n.to_string()).replace('?', &format!("{n:x>3000}"));
        for_each(client, 0..1500, line);
        let kept = (0..1500).step_by(10).map(|n| format!(" {n}")).collect::<String>();
        let digests = client.call(&format!("DEBUG DIGEST-VALUE{kept}"));
        for_each(client, 0..1500, |n| {
            format!("{} {n}", if n % 10 == 0 { "EXISTS" } else { "DEL" })
        });
        wait_until(|| client.info_number("allocator_frag_bytes") < 2 * MEGABYTE);
        assert_eq!(client.call(&format!("DEBUG DIGEST-VALUE{kept}")), digests, "{write}");
        for count in ["hits", "misses", "key_hits", "key_misses"] {
            assert!(client.info_number(&format!("active_defrag_{count}")) > 0, "{count}");
        }
        client.check_all("FLUSHALL SYNC\nCONFIG RESETSTAT");
    }
}

#[test]
fn a_few_long_elements_stay_packed_under_redis_s_name_for_them() {
    let long = "v".repeat(65);
    check_transcript(&format!(
        "HSET hash a 1 b {long}
         HSET hash b 2
         HPEXPIRE hash 100000 FIELDS 1 a
         OBJECT ENCODING hash => hashtable
         HMGET hash a b => [1, 2]
         SADD set 1 {long}
         SREM set {long}
         OBJECT ENCODING set => hashtable
         SMEMBERS set => [1]"
    ));
}
