//! The time and the traffic that `CLUSTER SLOT-STATS` counts.

use super::*;

const ON: &[&str] = &["--cluster-slot-stats-enabled", "yes"];

/// The microseconds, the bytes in and the bytes out of the slot of the key `b`.
fn usage(client: &mut Client) -> [i64; 3] {
    let slots = client.call(&format!("CLUSTER SLOT-STATS SLOTSRANGE {KEY_SLOT} {KEY_SLOT}"));
    let figures = &slots.items()[0].items()[1];
    ["cpu-usec", "network-bytes-in", "network-bytes-out"].map(|name| figures.field(name).integer())
}

/// The bytes in and out since the last call, which must have taken time if there are any.
#[track_caller]
fn take_traffic(client: &mut Client) -> [i64; 2] {
    let [cpu_us, traffic @ ..] = usage(client);
    assert_eq!(cpu_us > 0, traffic != [0, 0]);
    client.check("CONFIG RESETSTAT", "+OK");
    traffic
}

#[test]
fn traffic_is_counted_as_in_valkey() {
    let scenes = [
        "SET b 1; GET b; GET b; GET a; GET {b}x; INCR b; INCR a",
        "LPUSH b 1; SET b; MGET a b",
        "MGET b {b}x; MSET {b}x 1 {b}y 2; RENAME {b}x {b}z; OBJECT ENCODING b",
        "WATCH b; UNWATCH",
        "PUBLISH b x; CLUSTER KEYSLOT b; PING",
        "DBSIZE; CLIENT LIST ID 999; GET b",
        "SPUBLISH b x",
    ];
    let play = |kind| {
        let nodes = cluster(&[kind], &[], ON);
        let [client, other] = &mut nodes[0].server.clients();
        let mut counts = Vec::new();
        let mut note = |client: &mut Client| counts.push(usage(client)[1..].to_vec());
        for scene in scenes {
            client.pipeline(scene.split("; "));
            note(client);
        }
        other.send("BLPOP {b}l 0");
        client.await_info("blocked_clients", 1);
        client.call("LPUSH {b}l x");
        other.read();
        note(client);
        other.call("SSUBSCRIBE b");
        note(client);
        client.check("SPUBLISH b x", ":1");
        note(client);
        client.call("CONFIG RESETSTAT");
        note(client);
        counts
    };
    let (ours, theirs) = std::thread::scope(|scope| {
        let theirs = scope.spawn(|| play(Valkey));
        (play(Rondo), theirs.join().unwrap())
    });
    assert_eq!(ours, theirs);
}

#[test]
fn the_directive_chooses_the_metrics_as_in_redis() {
    let [ours, theirs] = [Rondo, Redis].map(|kind| {
        let node = Node::start(kind, &[]);
        node.check("CLUSTER ADDSLOTS 1 2", "+OK");
        let replies = ["no", "CPU", "net", "net cpu", "no cpu", "x", ""].map(|value| {
            node.server.client().pipeline([
                &format!("CONFIG SET cluster-slot-stats-enabled '{value}'"),
                "CONFIG GET cluster-slot-stats-enabled",
                "CLUSTER SLOT-STATS SLOTSRANGE 0 1",
                "CLUSTER SLOT-STATS ORDERBY cpu-usec LIMIT 1",
                "CLUSTER SLOT-STATS ORDERBY network-bytes-out ASC",
            ])
        });
        Vec::from_iter(replies.iter().flatten().map(Frame::to_string))
    });
    assert_eq!(ours, theirs);
}

#[test]
fn transactions_scripts_and_offloaded_commands_count_until_the_slot_leaves() {
    let nodes = cluster(&[Rondo], &[], ON);
    let client = &mut nodes[0].server.client();
    let size = |line: &str| encode(&words(line)).len() as i64;

    let lines = ["MULTI", "PING", "SET b 1", "EXEC"];
    client.pipeline(lines);
    let replies = "+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n+PONG\r\n+OK\r\n";
    assert_eq!(take_traffic(client), [lines.map(size).iter().sum(), replies.len() as i64]);

    let script = "EVAL \"for i = 1, 1e6 do end return redis.call('get', KEYS[1])\" 1 b";
    client.pipeline(["GET a", script, "GET a", "GET a", "GET a", "GET a", "GET a", "GET a"]);
    let hottest = |client: &mut Client, metric: &str| {
        let slots = client.call(&format!("CLUSTER SLOT-STATS ORDERBY {metric} LIMIT 1"));
        slots.items()[0].items()[0].integer()
    };
    assert!(usage(client)[0] >= 100, "a million turns of a loop take longer");
    assert_eq!(hottest(client, "network-bytes-out"), 15495);
    assert_eq!(take_traffic(client), [size(script), 7]);
    client.check("GET b", "1");
    assert_eq!(hottest(client, "cpu-usec"), KEY_SLOT as i64);

    client.pipeline(["SADD {b}s 1 2 3", "CONFIG SET offload-threshold 0", "CONFIG RESETSTAT"]);
    for (line, reply_bytes) in [("SMEMBERS {b}s", 25), ("SUNIONSTORE {b}t {b}s", 4)] {
        client.call(line);
        assert_eq!(client.info_number("offloaded_commands"), 1);
        assert_eq!(take_traffic(client), [size(line), reply_bytes]);
    }

    client.pipeline(["GET a", "GET b", "CONFIG SET cluster-slot-stats-enabled no", "GET b"]);
    client.check("CONFIG SET cluster-slot-stats-enabled yes", "+OK");
    assert_eq!(usage(client)[1], size("GET b"));
    client.check(&format!("CLUSTER DELSLOTS {KEY_SLOT}"), "+OK");
    client.check(&format!("CLUSTER ADDSLOTS {KEY_SLOT}"), "+OK");
    assert_eq!(usage(client), [0; 3]);
    assert_eq!(hottest(client, "network-bytes-in"), 15495);
}
