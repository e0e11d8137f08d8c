//! Whatever state commands reach, at whatever settings, the server lives and loads its own data.

use rondo_model::Flags;

use super::*;
use crate::differential::chosen_seeds;
use crate::differential::generator::Generator;
use crate::differential::request::Request;

const COMMANDS_PER_SEED: usize = 400;
const GREATEST: &str = "9223372036854775807";

/// None is an offset that makes a string of many megabytes.
const EXTREMES: &[&str] = &[
    GREATEST,
    "9223372036854775806",
    "-9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "18446744073709551615-18446744073709551615",
    "70368744177663",
    "281474976710656",
    "0",
    "1.7976931348623157e308",
    "-inf",
    "inf",
    "5e-324",
    "",
];

const SIZES: &[&str] = &[
    "proto-max-bulk-len",
    "hash-max-listpack-entries",
    "hash-max-listpack-value",
    "set-max-intset-entries",
    "set-max-listpack-entries",
    "set-max-listpack-value",
    "zset-max-listpack-entries",
    "zset-max-listpack-value",
    "stream-node-max-bytes",
    "stream-node-max-entries",
    "hll-sparse-max-bytes",
];

fn lift_limits(client: &mut Client) {
    SIZES.iter().for_each(|name| client.check(&format!("CONFIG SET {name} {GREATEST}"), "+OK"));
    client.check("CONFIG SET list-max-listpack-size 2147483647", "+OK");
}

fn extreme_request(generator: &mut Generator, rng: &mut fastrand::Rng) -> Request {
    let mut request = generator.request();
    for (place, word) in request.words.iter_mut().enumerate().skip(request.command.depth) {
        let is_number = word.last().is_some_and(u8::is_ascii_digit);
        if is_number && !request.key_places.contains(&place) && rng.u8(..4) == 0 {
            *word = rng.choice(EXTREMES).unwrap().as_bytes().into();
        }
    }
    request
}

/// A reply that is an error is shown, since it is the reader's verdict.
#[track_caller]
fn assert_reloads(client: &mut Client) {
    for key in client.call("KEYS *").items() {
        let payload = client.call_args(&[b"DUMP", key.bytes()]);
        let words = [b"RESTORE", b"copy".as_slice(), b"0", payload.bytes(), b"REPLACE"];
        assert_eq!(client.call_args(&words), Frame::Status("OK".into()), "{key}");
    }
    let digest = client.call("DEBUG DIGEST");
    client.check("DEBUG RELOAD", "+OK");
    assert_eq!(client.call("DEBUG DIGEST"), digest);
}

#[test]
fn extreme_arguments_leave_data_that_loads() {
    let folder = Folder::new();
    for seed in chosen_seeds().unwrap_or(0..12) {
        let mut server = folder.start(2, LOGGED);
        let (mut generator, mut rng) = (Generator::new(seed), fastrand::Rng::with_seed(seed));
        let client = &mut server.client();
        client.check("FLUSHALL", "+OK");
        if seed % 2 == 0 {
            lift_limits(client);
        }
        for _ in 0..COMMANDS_PER_SEED {
            let request = extreme_request(&mut generator, &mut rng);
            let Request { command, words, .. } = &request;
            if !command.flags.contains(Flags::BLOCKING) && !command.name.ends_with("subscribe") {
                client.send_raw(encode(words));
                assert!(client.try_read().is_ok(), "seed {seed}: no reply to {request}");
            }
        }
        assert_reloads(client);
        // The next start replays this seed's log.
        client.send("SHUTDOWN");
        assert!(server.wait_for_exit().success());
    }
}

#[test]
fn counters_stop_at_their_greatest_value() {
    let server = Server::start(BINARY, 2, &[]);
    let client = &mut server.client();
    client.check_all(&format!(
        "XADD s 1 f v
         XSETID s 1 ENTRIESADDED {GREATEST}
         XGROUP CREATE s g 1 ENTRIESREAD {GREATEST}
         XADD s 2 f v
         XREADGROUP GROUP g c STREAMS s >
         XCLAIM s g c 0 2 RETRYCOUNT {GREATEST}
         XCLAIM s g c 0 2"
    ));
    assert_reloads(client);
    assert_eq!(client.call("XINFO STREAM s").field("entries-added").integer(), i64::MAX);
    assert_eq!(client.call("XINFO GROUPS s").items()[0].field("entries-read").integer(), i64::MAX);
    assert_eq!(client.call("XPENDING s g - + 1").items()[0].items()[3].integer(), i64::MAX);
}

#[test]
fn no_limit_lets_a_value_outgrow_its_form() {
    let server = Server::start(BINARY, 2, &[]);
    let client = &mut server.client();
    lift_limits(client);
    client.check_all(
        "SETRANGE k 4294967295 x => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
         SETRANGE k 9223372036854775000 x => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
         SETBIT k 9223372036854775000 1 => -ERR bit offset is not an integer or out of range
         BITFIELD k SET u8 9223372036854775000 1 => -ERR bit offset is not an integer or out of range
         EXISTS k => :0",
    );
    // Each is longer than a length of 16 bits can say.
    for element in ["a", "b", "c"].map(|letter| letter.repeat(70_000)) {
        for command in ["RPUSH l #", "SADD s #", "HSET h # #", "ZADD z 1 #", "XADD x * # #"] {
            let reply = client.call(&command.replace('#', &element));
            assert!(!matches!(reply, Frame::Error(_)), "{command}: {reply}");
        }
    }
    assert_reloads(client);
}
