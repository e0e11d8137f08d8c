//! A pipeline takes the planner's and the runner's short cuts, which must change nothing.

use crate::support::*;

fn random_lines(seed: u64) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut lines = vec!["DEBUG SET-ACTIVE-EXPIRE 0".to_owned()];
    for _ in 0..600 {
        let kind = rng.u8(..14);
        for _ in 0..rng.usize(1..6) {
            let [key, second, third] = [(); 3].map(|()| format!("key:{}", rng.u8(..12)));
            let value = "7".repeat([0, 9, 10, 99, 100, 5000, 20_000][rng.usize(..7)]);
            lines.push(match kind {
                0..3 => format!("gEt {key}"),
                3..5 => format!("MGET {key} {second} {third}"),
                5 | 6 => format!("SET {key} '{value}'"),
                7 => format!("RPUSH {key} a b"),
                8 => format!("INCR {key}"),
                9 => format!("MOVE {key} {}", rng.u8(..3)),
                10 => format!("SELECT {}", rng.u8(..3)),
                11 => format!("PEXPIREAT {key} {}", [1, 1u64 << 45][rng.usize(..2)]),
                12 => format!("GET {key} surplus"),
                _ => format!("DEL {key} {second}"),
            });
        }
    }
    lines
}

fn counts(client: &mut Client) -> Vec<String> {
    let fields = ["keyspace_hits", "keyspace_misses", "cmdstat_get", "cmdstat_mget", "cmdstat_set"];
    let is_count = |part: &&str| !(part.starts_with("usec") || part.starts_with("slowlog_"));
    fields.map(|field| client.info(field).split(',').filter(is_count).collect()).into()
}

#[test]
fn a_pipeline_gets_the_replies_and_counts_of_its_commands_sent_singly() {
    for shard_count in [1, 3] {
        let servers = [(); 2].map(|()| Server::start(BINARY, shard_count, &[]));
        let [mut single, mut pipelined] = servers.each_ref().map(Server::client);
        let lines = random_lines(shard_count as u64);
        for batch in lines.chunks(100) {
            for (line, reply) in batch.iter().zip(pipelined.pipeline(batch)) {
                assert!(reply == single.call(line), "{line:.40}");
            }
        }
        assert_eq!(counts(&mut pipelined), counts(&mut single));
    }
}

#[test]
fn a_pipeline_finds_no_expired_key_and_obeys_no_touch() {
    let args =
        ["--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0"];
    let server = Server::start(BINARY, 1, &args);
    let mut client = server.client();
    client.check_all("DEBUG SET-ACTIVE-EXPIRE 0\nSET brief 1 PX 1\nSET kept 1\nDEBUG SLEEP 0.01");
    let replies = client.pipeline(["GET brief", "GET brief", "GET kept", "GET kept"]);
    assert_eq!(replies[..2], [client.call("GET missing"), client.call("GET missing")]);
    assert_eq!(client.info("expired_keys"), "1");
    client.pipeline(["CLIENT NO-TOUCH ON", "GET kept", "GET kept"]);
    client.check("OBJECT FREQ kept", ":7");
}

#[test]
fn subscribers_hear_of_each_miss_and_write_in_a_pipeline() {
    with_server(|server| {
        let (mut client, mut subscriber) = (server.client(), server.client());
        subscriber.call("PSUBSCRIBE __keyevent@0__:*");
        let keys = Vec::from_iter((0..100).map(|number| format!("key:{number}")));
        for (classes, command) in [("Em", "GET"), ("E$", "INCR")] {
            client.check(&format!("CONFIG SET notify-keyspace-events {classes}"), "+OK");
            client.pipeline(keys.iter().map(|key| format!("{command} {key}")));
            keys.iter().for_each(|key| assert_eq!(&subscriber.read().texts()[3], key));
        }
    });
}
