//! The differential test's random commands through chains of three servers, with links cut.

use std::collections::BTreeMap;

use rondo_testkit::encode;

use super::*;
use crate::differential::generator::Generator;

const SEEDS: std::ops::Range<u64> = 0..12;
const BATCHES_PER_SEED: usize = 20;
const BATCH_LEN: usize = 25;
/// Servers lay a stream's entries out differently, so only their number may end a node.
const LAYOUT: &[&str] = &["--stream-node-max-bytes", "0", "--repl-backlog-size", "16mb"];

#[test]
fn redis_to_rondo_to_redis() {
    run(&[redis(LAYOUT), rondo(5, LAYOUT), redis(LAYOUT)]);
}

#[test]
fn rondo_to_rondo_to_valkey() {
    let layout = &[LAYOUT, &["--rdb-flavor", "valkey"]].concat();
    run(&[rondo(5, layout), rondo(2, layout), valkey(LAYOUT)]);
}

fn run(chain @ [head, middle, tail]: &[Server; 3]) {
    follow(middle, head);
    follow(tail, middle);
    let (mut writer, mut waiter) = (head.client(), head.client());
    for seed in SEEDS {
        let mut generator = Generator::new(seed);
        writer.check_all("SELECT 0\nFLUSHALL");
        waiter.send("BLMOVE awaited taken LEFT RIGHT 0");
        for batch in 0..BATCHES_PER_SEED {
            write_batch(&mut generator, &mut writer);
            match (batch, seed % 6) {
                (5, 0) => _ = head.client().call("CLIENT KILL TYPE replica"),
                (10, 2) => _ = middle.client().call("CLIENT KILL TYPE replica"),
                // Its id is then unknown to the head, so both replicas get a snapshot.
                (15, 4) => {
                    middle.client().check("REPLICAOF NO ONE", "+OK");
                    point_at(middle, head.port());
                }
                _ => {}
            }
        }
        writer.check_all("SELECT 0\nRPUSH awaited element");
        assert_eq!(waiter.read().text(), "element");
        assert_chain_agrees(chain, seed);
    }
    assert!(syncs(head)[1] > 0 && syncs(middle)[1] > 0, "no link has resumed");
}

fn write_batch(generator: &mut Generator, writer: &mut Client) {
    let mut frames = Vec::new();
    while frames.len() < BATCH_LEN {
        let mut request = generator.request();
        if request.command.name.ends_with("subscribe") {
            continue;
        }
        if generator.chance(15) {
            generator.wrap(&mut request);
        }
        frames.push(encode(request.sent()));
    }
    if generator.chance(30) {
        frames.insert(BATCH_LEN - 5, encode(&["MULTI"]));
        frames.push(encode(&["EXEC"]));
    }
    frames.push(encode(&["ECHO", "the batch is over"]));
    writer.send_raw(frames.concat());
    while writer.read() != Frame::Bulk(b"the batch is over".into()) {}
}

/// A key may expire while the servers are read, so a difference counts only if the head stood still.
fn assert_chain_agrees([head, middle, tail]: &[Server; 3], seed: u64) {
    wait_until(|| {
        let expected = everything(head);
        catch_up(middle, head);
        catch_up(tail, middle);
        let copies = [everything(middle), everything(tail)];
        if everything(head) != expected {
            return false;
        }
        for (copy, place) in copies.iter().zip(["middle", "tail"]) {
            for key in copy.keys().chain(expected.keys()) {
                assert_eq!(copy.get(key), expected.get(key), "{key} of the {place}, seed {seed}");
            }
        }
        true
    });
}

/// Each key's deadline and value, with the deadlines of fields and the state of groups.
fn everything(server: &Server) -> BTreeMap<String, String> {
    let (client, mut all) = (&mut server.client(), BTreeMap::new());
    for db in 0..16 {
        client.check(&format!("SELECT {db}"), "+OK");
        for key in client.call("KEYS *").items() {
            all.insert(format!("{db} {key}"), describe(client, key.bytes()));
        }
    }
    all
}

fn describe(client: &mut Client, key: &[u8]) -> String {
    let mut ask = |before: &str, after: &[&[u8]]| {
        let words = before.split(' ').map(str::as_bytes).chain([key]).chain(after.iter().copied());
        client.call_args(&Vec::from_iter(words))
    };
    let mut facts = vec![ask("PEXPIRETIME", &[])];
    match &*ask("TYPE", &[]).text() {
        "string" => facts.push(ask("GET", &[])),
        "list" => facts.push(ask("LRANGE", &[b"0", b"-1"])),
        "set" => facts.push(ask("SMEMBERS", &[]).sorted()),
        "zset" => facts.push(ask("ZRANGE", &[b"0", b"-1", b"WITHSCORES"])),
        "hash" => {
            for field in ask("HKEYS", &[]).sorted().items() {
                let deadline = ask("HPEXPIRETIME", &[b"FIELDS", b"1", field.bytes()]);
                facts.extend([field.clone(), ask("HGET", &[field.bytes()]), deadline]);
            }
        }
        "stream" => {
            facts.push(ask("XRANGE", &[b"-", b"+"]));
            for group in ask("XINFO GROUPS", &[]).items() {
                facts.push(group.field("last-delivered-id").clone());
                facts.push(ask("XPENDING", &[group.field("name").bytes()]));
            }
        }
        _ => {}
    }
    Frame::Array(facts).to_string()
}
