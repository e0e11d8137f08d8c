//! Slow commands, which leave their shard and still act at one position.

use std::collections::BTreeSet;
use std::net::Shutdown;

use rondo_model::command::Cost;

use crate::support::*;

const ALWAYS: &[&str] = &["--offload-threshold", "0"];
/// Of 100 KB each. Together they are more than the kernel's buffers and the reply's window hold.
const ELEMENT_COUNT: usize = 200;

/// A request for each command that may leave its shard, on the keys of [`SMALL_DATA`].
const REQUESTS: &str = "\
    HGETALL h; HKEYS h; HVALS h; HRANDFIELD h -2; HSCAN h 0; SMEMBERS s; SRANDMEMBER s 1; \
    SSCAN s 0; SINTER s s; SUNION s s; SDIFF s none; SINTERCARD 2 s s; SINTERSTORE d s s; \
    SUNIONSTORE d s s; SDIFFSTORE d s none; LRANGE l 0 -1; LPOS l 2; ZRANDMEMBER z 1; ZSCAN z 0; \
    ZRANGE z 0 -1; ZREVRANGE z 0 -1; ZRANGEBYSCORE z 0 inf; ZREVRANGEBYSCORE z inf 0; \
    ZRANGEBYLEX z - +; ZREVRANGEBYLEX z + -; ZUNION 2 z s; ZINTER 2 z z; ZDIFF 2 z s; \
    ZINTERCARD 2 z z; ZRANGESTORE d z 0 -1; ZUNIONSTORE d 2 z s; ZINTERSTORE d 2 z z; \
    ZDIFFSTORE d 2 z s; SORT l; SORT l STORE d; SORT_RO l; SORT z; DUMP l; LCS t t; BITCOUNT t; \
    DIGEST t; BITPOS t 1; BITOP NOT d t; GEOSEARCH z FROMMEMBER m BYRADIUS 1 km; \
    GEOSEARCHSTORE d z FROMMEMBER m BYRADIUS 1 km; GEORADIUS z 1 1 1 km STORE d; \
    GEORADIUS_RO z 1 1 1 km; GEORADIUSBYMEMBER z m 1 km; GEORADIUSBYMEMBER_RO z m 1 km; \
    XRANGE x - +; XREVRANGE x + -; XREAD STREAMS x 0; XPENDING x g; XINFO STREAM x FULL; \
    XINFO GROUPS x; XINFO CONSUMERS x g; KEYS h*; RESTORE r 0 bad; RESTORE-ASKING r 0 bad; \
    LPOP q 2; RPOP q 2; LMPOP 2 none q LEFT COUNT 2; BLMPOP 0 1 q RIGHT COUNT 9; SPOP p 2; \
    ZPOPMIN b 2; ZPOPMAX b 2; ZMPOP 1 b MIN COUNT 2; BZMPOP 0 2 none b MAX COUNT 9";
const SMALL_DATA: [&str; 10] = [
    "RPUSH q 1 2 3 4 5 6 7 8",
    "SADD p 1 2",
    "ZADD b 1 a 2 b 3 c 4 d 5 e 6 f 7 g 8 h",
    "HSET h f v",
    "SADD s 1",
    "RPUSH l 3 2 1",
    "GEOADD z 1 1 m",
    "SET t text",
    "XADD x 1-1 f v",
    "XGROUP CREATE x g 0",
];

fn element(number: usize) -> String {
    format!("{number:05}").repeat(20_000)
}

fn push_large_list(client: &mut Client) {
    (0..ELEMENT_COUNT).for_each(|number| _ = client.call_args(&["RPUSH", "big", &element(number)]));
}

fn expect_large_list(client: &mut Client) {
    assert!(client.read().texts() == Vec::from_iter((0..ELEMENT_COUNT).map(element)));
}

#[test]
fn each_such_command_leaves_its_shard_and_counts_as_it_does_in_place() {
    let servers = ["0", "-1"].map(|it| Server::start(BINARY, 3, &["--offload-threshold", it]));
    let [mut offloading, mut in_place] = servers.each_ref().map(Server::client);
    for client in [&mut offloading, &mut in_place] {
        client.pipeline(SMALL_DATA);
    }
    let mut named = BTreeSet::new();
    for (count, request) in (1..).zip(REQUESTS.split("; ")) {
        assert_eq!(offloading.call(request), in_place.call(request), "{request}");
        assert_eq!(offloading.info_number("offloaded_commands"), count, "{request}");
        let name = request.to_lowercase().replace("xinfo ", "xinfo|");
        named.extend(name.split(' ').next().map(str::to_owned));
    }
    let may_leave = |cost| {
        matches!(cost, Some(Cost::LargeRead | Cost::LargeWrite | Cost::LargePop | Cost::Listing))
    };
    let rows = rondo_admin::install_commands().iter().filter(|row| may_leave(row.cost));
    assert_eq!(named, rows.map(|row| row.name.to_owned()).collect());

    let counts = |client: &mut Client| {
        let report = client.call("INFO commandstats errorstats").text();
        let lines = report.lines().filter(|line| !line.starts_with("cmdstat_info"));
        let is_time = |part: &str| part.starts_with("usec") || part.starts_with("slowlog_");
        let fields = lines.flat_map(|line| line.split(',')).filter(|part| !is_time(part));
        Vec::from_iter(fields.map(str::to_owned))
    };
    assert_eq!(counts(&mut offloading), counts(&mut in_place));
    assert_eq!(in_place.info_number("offloaded_commands"), 0);
    offloading.await_info("total_watched_keys", 0);
}

#[test]
fn an_unread_reply_keeps_its_instant_and_its_order_and_holds_up_nobody() {
    let server = Server::start(BINARY, 2, &[]);
    let (mut reader, mut other) = (server.resp3_client(), server.client());
    push_large_list(&mut other);
    reader.check("CLIENT TRACKING ON", "+OK");
    // These are more than the workers that may work at once.
    let mut stalled = server.clients::<5>();
    stalled.iter_mut().for_each(|client| client.send("LRANGE big 0 -1"));
    reader.send("LRANGE big 0 -1");
    reader.send("SET sent 1");
    reader.stream().shutdown(Shutdown::Write).unwrap();
    other.await_reply("GET sent", "1");
    other.await_info("offloaded_commands", 6);

    assert_eq!(other.call("LRANGE big 0 49").items().len(), 50);
    let list = other.call("CLIENT LIST").text();
    let outputs = list.split(' ').filter_map(|field| field.strip_prefix("omem=")?.parse().ok());
    assert!(outputs.max() < Some(4 << 20), "a reply was made whole: {list}");
    other.check_all("LSET big 199 changed => +OK\n FLUSHALL => +OK");
    expect_large_list(&mut reader);
    reader.expect("+OK");
    assert!(reader.read().to_string().contains("invalidate"));
    expect_large_list(&mut stalled[0]);
}

#[test]
fn a_reply_that_starts_with_a_count_of_what_is_found_is_not_made_whole() {
    let server = Server::start(BINARY, 2, &[]);
    let mut other = server.client();
    for number in 0..ELEMENT_COUNT {
        other.call_args(&["XADD", "stream", "*", "field", &element(number)]);
        other.call_args(&["SADD", "set", &element(number)]);
    }
    let [mut reader, mut scanner] = server.clients();
    reader.send("XREAD STREAMS none stream 0 0");
    scanner.send("SSCAN set 0 COUNT 1000");
    wait_until(|| reader.has_input() && scanner.has_input());

    let list = other.call("CLIENT LIST").text();
    let outputs = list.split(' ').filter_map(|field| field.strip_prefix("omem=")?.parse().ok());
    assert!(outputs.max() < Some(4 << 20), "a reply was made whole: {list}");
    other.check("FLUSHALL", "+OK");
    assert_eq!(reader.read().items()[0].items()[1].items().len(), ELEMENT_COUNT);
    assert_eq!(scanner.read().items()[1].items().len(), ELEMENT_COUNT);
}

#[test]
fn a_payload_that_arrives_with_other_commands_is_parsed_off_the_shard() {
    let server = Server::start(BINARY, 2, ALWAYS);
    let mut client = server.client();
    client.check("RPUSH list a b", ":2");
    let payload = client.call("DUMP list");
    let before = client.info_number("offloaded_commands");
    let restore = encode(&[b"RESTORE", &b"copy"[..], b"0", payload.bytes()]);
    client.send_raw([encode(&["DEL", "copy"]), restore, encode(&["LLEN", "copy"])].concat());
    [":0", "+OK", ":2"].iter().for_each(|reply| client.expect(reply));
    assert_eq!(client.info_number("offloaded_commands"), before + 1);
}

/// Each of those replies keeps a version of the value alive.
#[test]
fn a_pipeline_runs_only_a_little_ahead_of_its_slow_reads() {
    let server = Server::start(BINARY, 2, ALWAYS);
    let mut client = server.client();
    client.call_args(&["MSET", "long", &"ab".repeat(500), "bits", "0"]);
    let pairs = "APPEND bits 0\r\nBITCOUNT bits\r\n".repeat(1200);
    client.send_raw(format!("LCS long long LEN\r\n{pairs}CLIENT INFO\r\n"));
    client.expect(":1000");
    for len in 2..1202 {
        [len, 2 * len].into_iter().for_each(|number| client.expect(&format!(":{number}")));
    }
    let info = client.read().text();
    let sent = info.split_whitespace().find_map(|field| field.strip_prefix("tot-net-out="));
    assert!(sent.unwrap().parse::<usize>().unwrap() > 7000, "{info}");
}

#[test]
fn a_long_pipeline_of_slow_reads_runs_to_its_end_though_nothing_is_read() {
    let server = Server::start(BINARY, 2, ALWAYS);
    let [mut other, mut unread] = server.clients();
    push_large_list(&mut other);
    other.check("SET bits 0", "+OK");
    let counts = "BITCOUNT bits\r\n".repeat(900);
    let pipeline = format!("LRANGE big 0 -1\r\n{counts}INCR done\r\n");
    unread.send_raw(&pipeline);
    other.await_reply("GET done", "1");
    server.client().send_raw(&pipeline);
    other.await_reply("GET done", "2");
    expect_large_list(&mut unread);
    (0..900).for_each(|_| unread.expect(":2"));
    unread.expect(":1");
}

#[test]
fn a_reply_is_held_to_the_output_limit_by_its_own_length() {
    let server = Server::start(BINARY, 2, &["--client-output-buffer-limit", "normal 4mb 0 0"]);
    let [mut reader, mut other] = server.clients();
    push_large_list(&mut other);
    assert_eq!(reader.call("LRANGE big 0 19").items().len(), 20);
    assert_eq!(reader.info_number("offloaded_commands"), 1);
    reader.send("LRANGE big 0 -1");
    other.await_info("client_output_buffer_limit_disconnections", 1);
}

#[test]
fn the_slow_log_and_monitors_see_one_call_with_all_its_time() {
    let server = Server::start(BINARY, 2, &["--slowlog-log-slower-than", "0"]);
    let [mut client, mut monitor] = server.clients();
    let members = Vec::from_iter((0..30_000).map(|number| number.to_string()));
    client.call(&format!("SADD big {}", members.join(" ")));
    monitor.check("MONITOR", "+OK");
    for (request, name) in [("SUnion big", "sunion"), ("SUnionStore copy big", "sunionstore")] {
        client.call("SLOWLOG RESET");
        client.call(request);
        let log = client.call("SLOWLOG GET");
        let [entry, _reset] = log.items() else { panic!("{log}") };
        assert_eq!(entry.items()[3].texts().join(" "), request);
        // No machine adds a member to a set in 10 ns, and taking a handle takes less than all that.
        let elapsed_us = entry.items()[2].integer();
        assert!(elapsed_us > 300, "{entry}");
        let stats = client.call("INFO commandstats").text();
        assert!(stats.contains(&format!("cmdstat_{name}:calls=1,usec={elapsed_us},")), "{stats}");
    }
    client.check("ECHO end", "end");
    let lines = std::iter::repeat_with(|| monitor.read().to_string());
    let lines = Vec::from_iter(lines.take_while(|line| !line.contains("ECHO")));
    assert_eq!(lines.iter().filter(|line| line.contains("SUnion")).count(), 2, "{lines:?}");
    assert_eq!(client.info_number("offloaded_commands"), 2);
}

#[test]
fn keys_lists_one_instant_whatever_follows() {
    on_shard_counts(BINARY, &[], |server| {
        let mut client = server.client();
        let changes = (0..400).flat_map(|number| {
            [
                format!("DEL key:{number}"),
                format!("SET key:new{number} 1"),
                format!("PEXPIRE key:{} 1", number + 1000),
                format!("APPEND key:{} more", number + 2000),
                format!("SET key:{} again", number / 2),
            ]
        });
        let changes = Vec::from_iter(changes);
        let expected = Vec::from_iter(BTreeSet::from_iter((0..8000).map(|n| format!("key:{n}"))));
        for ending in ["PING", "SWAPDB 0 1; SET key:other 1", "FLUSHALL", "BGSAVE; FLUSHALL"] {
            client.pipeline(["FLUSHALL", "DEBUG POPULATE 8000", "SET other 1"]);
            let (early, late) = changes.split_at(100);
            let lines = ["KEYS key:*", "KEYS key:*"].into_iter();
            let lines = lines.chain(early.iter().map(String::as_str)).chain(ending.split("; "));
            for reply in &client.pipeline(lines.chain(late.iter().map(String::as_str)))[..2] {
                let mut keys = reply.texts();
                keys.sort();
                assert!(keys == expected, "{} keys before {ending}", keys.len());
            }
        }
        assert_eq!(client.info_number("offloaded_commands"), 8);
    });
}

#[test]
fn a_write_is_admitted_again_and_reaches_the_log_once() {
    let folder = Folder::new();
    let args = [ALWAYS, LOGGED].concat();
    let server = folder.start(3, &args);
    let [mut client, mut other] = server.clients();
    let members = Vec::from_iter((0..20_000).map(|number| number.to_string()));
    client.call(&format!("SADD big {}", members.join(" ")));

    // It is stored before the change of role, or refused.
    client.send("SUNIONSTORE refused big");
    other.await_info("offloaded_commands", 1);
    let master = MockServer::listen();
    other.check(&format!("REPLICAOF 127.0.0.1 {}", master.port()), "+OK");
    let was_stored = other.call("EXISTS refused").integer() == 1;
    let reply = client.read().to_string();
    assert!(if was_stored { reply == ":20000" } else { reply.contains("READONLY") }, "{reply}");
    other.check("REPLICAOF NO ONE", "+OK");

    // A source that never rests cannot starve it, and what follows it waits, even at a half-close.
    client.send("SUNIONSTORE copy big");
    client.send("SMOVE copy moved 7");
    client.stream().shutdown(Shutdown::Write).unwrap();
    for number in 20_000.. {
        other.call(&format!("SADD big {number}"));
        if client.has_input() {
            break;
        }
    }
    let len = client.read().integer();
    client.expect(":1");
    drop(server);
    let server = folder.start(2, &args);
    server.client().await_reply("SCARD copy", &format!(":{}", len - 1));
    server.client().check("EXISTS refused", &format!(":{}", u8::from(was_stored)));
}

#[test]
fn a_large_payload_is_dumped_and_restored_in_the_middle_of_a_pipeline() {
    let server = Server::start(BINARY, 2, &[]);
    let mut client = server.client();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut element = || String::from_iter((0..10_000).map(|_| rng.alphanumeric()));
    let elements = Vec::from_iter((0..100).map(|_| element()));
    client.call(&format!("RPUSH big {}", elements.join(" ")));
    let payload = client.call("DUMP big");
    let restore = encode(&[b"RESTORE", &b"copy"[..], b"0", payload.bytes()]);
    client.send_raw(
        [b"SET copy 1\r\nDEL copy\r\n", &restore[..], &restore, b"RPOP copy\r\n"].concat(),
    );
    ["+OK", ":1", "+OK"].iter().for_each(|reply| client.expect(reply));
    assert!(client.read().to_string().contains("BUSYKEY"));
    assert!(client.read().text() == elements[99]);
    assert!(client.call("LRANGE copy 0 -1").texts() == elements[..99]);
    assert!(client.info_number("offloaded_commands") >= 2);
}
