//! Keys of any type, their deadlines, and whole databases.

use crate::support::*;
use std::collections::HashSet;

#[test]
fn keys_are_counted_and_described() {
    check_transcript(
        "MSET a 1 b text
        RPUSH c x
        EXISTS a a c d => :3
        TOUCH a b d => :2
        TYPE c => +list
        TYPE d => +none
        OBJECT ENCODING a => int
        OBJECT ENCODING b => embstr
        OBJECT REFCOUNT d => nil
        MEMORY USAGE d => nil
        MEMORY USAGE a SAMPLES -1 => -ERR syntax error
        DEL a a d => :1
        UNLINK b c => :2
        RANDOMKEY => nil",
    );
}

#[test]
fn a_value_travels_with_its_deadline() {
    check_transcript(
        "RPUSH a x y
        EXPIREAT a 9000000000 => :1
        SET b old
        RENAMENX a b => :0
        RENAME a b => +OK
        RENAME a b => -ERR no such key
        RENAME b b => +OK
        COPY b b => -ERR source and destination objects are the same
        COPY b c DB 1 => :1
        COPY b c DB 1 => :0
        RPUSH b z => :3
        MOVE b 16 => -ERR DB index is out of range
        MULTI
        MOVE b 1
        DBSIZE
        EXEC => [:1, :0]
        SWAPDB 0 1
        LRANGE b 0 -1 => [x, y, z]
        LRANGE c 0 -1 => [x, y]
        EXPIRETIME b => :9000000000
        EXPIRETIME c => :9000000000",
    );
}

#[test]
fn a_flush_empties_one_database_or_all() {
    check_transcript(
        "MSET a 1 b 2 c 3
        COPY a a DB 1
        FLUSHDB NOW => -ERR syntax error
        SWAPDB 0 x => -ERR invalid second DB index
        SWAPDB 0 16 => -ERR DB index is out of range
        DBSIZE => :3
        FLUSHDB SYNC
        DBSIZE => :0
        SELECT 1
        RANDOMKEY => a
        SELECT 0
        FLUSHALL ASYNC
        SELECT 1
        DBSIZE => :0",
    );
}

#[test]
fn expire_obeys_its_conditions() {
    check_transcript(
        "TTL a => :-2
        SET a 1
        EXPIRE a 100 XX => :0
        EXPIRE a 100 GT => :0
        PEXPIREAT a 9000000000500 LT => :1
        EXPIRETIME a => :9000000001
        EXPIRE a 100 NX => :0
        PEXPIREAT a 9000000000500 XX GT => :0
        EXPIRE a 1 NX GT => -ERR NX and XX, GT or LT options at the same time are not compatible
        EXPIRE a 1 SOON => -ERR Unsupported option SOON
        EXPIRE a 9223372036854775807 => -ERR invalid expire time in 'expire' command
        PERSIST a => :1
        PERSIST a => :0
        PEXPIRE a -1 => :1
        DBSIZE => :0",
    );
}

#[test]
fn keys_expire_on_access_and_in_the_background() {
    with_client(|client| {
        client.check("DEBUG SET-ACTIVE-EXPIRE 0", "+OK");
        client.pipeline((0..500).map(|number| format!("SET key:{number} 1 PX 1")));
        wait_until(|| client.call("KEYS *").items().is_empty());
        client.check_all(
            "SCAN 0 COUNT 500 => [0, []]
            RANDOMKEY => nil
            DBSIZE => :500
            GET key:0 => nil
            DBSIZE => :499
            DEBUG SET-ACTIVE-EXPIRE 1",
        );
        client.await_reply("DBSIZE", ":0");
        assert_eq!(client.info("expired_keys"), "500");
    });
}

#[test]
fn a_small_database_is_listed_in_one_call() {
    with_client(|client| {
        client.check_all("SCAN 0 => [0, []]\nMSET a 1 b 2 ab 3 \"\" 4\nSADD set x");
        client.check_sorted("KEYS a*", "[a, ab]");
        let page = client.call("SCAN 0");
        assert_eq!((page.items()[0].text().as_str(), page.items()[1].items().len()), ("0", 5));
        client.check_all(
            "SCAN 0 MATCH ?b => [0, [ab]]
            SCAN 0 TYPE SET => [0, [set]]
            SCAN 18446744073709551615 => [0, []]
            SCAN -1 => -ERR invalid cursor
            SCAN 0 COUNT 0 => -ERR syntax error
            SCAN 0 NOVALUES => -ERR NOVALUES option can only be used in HSCAN",
        );
    });
}

#[test]
fn a_scan_keeps_to_its_count_and_finds_keys_on_any_shards() {
    with_client(|client| {
        for (key_count, tag) in [(1, "{a}"), (10, ""), (11, ""), (60, ""), (60, "{b}")] {
            client.check("FLUSHALL", "+OK");
            client.pipeline((0..key_count).map(|number| format!("SET {tag}{number} 1")));
            let (mut page_lens, mut seen, mut cursor) =
                (Vec::new(), HashSet::new(), "0".to_owned());
            while page_lens.is_empty() || cursor != "0" {
                let page = client.call(&format!("SCAN {cursor}"));
                seen.extend(page.items()[1].texts());
                page_lens.push(page.items()[1].items().len());
                cursor = page.items()[0].text();
            }
            assert_eq!((seen.len(), page_lens.iter().sum()), (key_count, key_count));
            assert!(page_lens[0] > 0 && page_lens.iter().all(|&len| len < 40), "{page_lens:?}");
            assert!(key_count > 10 || page_lens.len() == 1, "{page_lens:?}");
        }
        client.check_all("CONFIG RESETSTAT\nSCAN 0 COUNT 0 => -ERR syntax error");
        assert_eq!(client.info("total_error_replies"), "1");
    });
}

/// A loan is counted on its first shard, so the count shows where a call has run.
#[test]
fn a_scan_goes_on_with_only_the_shard_of_its_cursor() {
    with_client(|client| {
        let last = client.info("shards").parse::<u64>().unwrap() - 1;
        client.call("CONFIG RESETSTAT");
        client.pipeline((0..50).map(|_| format!("SCAN {}", last << 44 | 1)));
        let shard = client.info(&format!("shard{last}"));
        assert!(shard.contains("commands=50,") || last == 0, "{shard}");
    });
}

#[test]
fn a_scan_meets_every_lasting_key_while_tables_grow_and_shrink() {
    with_client(|client| {
        client.pipeline((0..1000).map(|number| format!("SET lasting:{number} 1")));
        let (mut seen, mut cursor) = (HashSet::new(), 0);
        for step in 0.. {
            let page = client.call(&format!("SCAN {cursor} MATCH lasting:* COUNT 100"));
            seen.extend(page.items()[1].texts());
            cursor = page.items()[0].text().parse::<u64>().unwrap();
            assert!(cursor < 1 << 53);
            match step {
                _ if cursor == 0 => break,
                1 | 9 => for_passing_keys(client, "MSET", " 1"),
                5 | 13 => for_passing_keys(client, "DEL", ""),
                _ => {}
            }
        }
        assert_eq!(seen.len(), 1000);
    });
}

fn for_passing_keys(client: &mut Client, command: &str, suffix: &str) {
    let keys: String = (0..20_000).map(|number| format!(" passing:{number}{suffix}")).collect();
    client.check_all(&format!("{command}{keys}"));
}

#[test]
fn events_come_in_the_order_that_redis_gives() {
    let cases = [
        ("SET a 1 EX 1000", "0:new 0:set 0:expire"),
        ("MSETEX 1 a 1 EX 1000", "0:overwritten 0:expire 0:set"),
        ("GETEX a PERSIST", "0:persist"),
        ("DECR a", "0:incrby"),
        ("SETBIT a 0 0", ""),
        ("SETBIT a 0 1", "0:setbit"),
        ("PFADD b x", "0:new 0:pfadd"),
        ("PFCOUNT b", ""),
        ("SADD c x", "0:new 0:sadd"),
        ("RENAME a c", "0:new 0:rename_from 0:rename_to 0:overwritten 0:type_changed"),
        ("COPY c b REPLACE", "0:new 0:copy_to 0:overwritten"),
        ("MOVE c 1", "1:new 0:move_from 1:move_to"),
        ("EXPIRE b 0", "0:del"),
        ("OBJECT ENCODING b", ""),
        ("GET b", "0:keymiss"),
    ];
    with_clients(|[client, subscriber]| {
        client.check("CONFIG SET notify-keyspace-events EAmnoc", "+OK");
        subscriber.call("PSUBSCRIBE *");
        for (command, expected) in cases {
            client.check_all(&format!("{command}\nPUBLISH end x"));
            let events: Vec<_> = std::iter::from_fn(|| {
                let channel = subscriber.read().items()[2].text();
                Some(channel.strip_prefix("__keyevent@")?.replace("__", ""))
            })
            .collect();
            assert_eq!(events.join(" "), expected, "the events of {command}");
        }
    });
}

#[test]
fn a_big_value_is_freed_in_the_background_however_it_goes() {
    let removals = [
        "DEL big",
        "UNLINK big",
        "DELEX big",
        "SET big small\nDEL big",
        "SET small 1\nRENAME small big\nDEL big",
        "BITOP OR big missing",
        "PEXPIRE big 1",
        "EXPIRE big 0",
        "FLUSHDB",
        "FLUSHALL SYNC",
        "CONFIG SET lazyfree-lazy-user-del no\nDEL big",
    ];
    with_client(|client| {
        client.check_all("SET small 1\nUNLINK small");
        for (earlier_count, removal) in removals.iter().enumerate() {
            client.check("SETRANGE big 300000000 x", ":300000001");
            assert_eq!(client.info("lazyfreed_objects"), earlier_count.to_string());
            client.check_all(removal);
            wait_until(|| client.info("lazyfreed_objects") == (earlier_count + 1).to_string());
            client.await_info("lazyfree_pending_objects", 0);
        }
    });
}

#[test]
fn an_error_quotes_an_argument_up_to_a_zero_byte() {
    check_transcript(r#"EXPIRE k 100 "a\x00b" => -ERR Unsupported option a"#);
}
