//! What clients that run at the same time can and cannot see, on five shards.

use crate::support::*;
use std::thread;

const CLIENTS: usize = 4;
const STEPS: usize = 300;

/// Runs `write` for each step, while other clients keep running `check`.
fn observe(opening: &str, write: fn(usize) -> Vec<String>, check: impl Fn(&mut Client) + Sync) {
    let server = Server::start(BINARY, 5, &[]);
    let mut writer = server.client();
    writer.check_all(opening);

    let writing =
        thread::spawn(move || (0..STEPS).for_each(|step| drop(writer.pipeline(write(step)))));
    in_parallel(CLIENTS - 1, |_| {
        let mut reader = server.client();
        check(&mut reader);
        while !writing.is_finished() {
            check(&mut reader);
        }
    });
    writing.join().unwrap();
}

/// Runs `work` many times on each of several clients, with a number that no other call gets.
fn contend(opening: &str, work: impl Fn(&mut Client, usize) + Sync) -> (Server, Client) {
    let server = Server::start(BINARY, 5, &[]);
    let mut client = server.client();
    client.check_all(opening);
    in_parallel(CLIENTS, |number| {
        let mut client = server.client();
        (0..STEPS / CLIENTS).for_each(|step| work(&mut client, step * CLIENTS + number));
    });
    (server, client)
}

fn numbers(reply: &[Frame]) -> Vec<i64> {
    reply.iter().map(|item| item.text().parse().unwrap()).collect()
}

#[test]
fn a_pipeline_takes_effect_in_the_order_sent() {
    let write = |step| ["a", "b", "c", "d"].map(|key| format!("SET {key} {step}")).to_vec();
    observe("MSET a 0 b 0 c 0 d 0", write, |reader| {
        let latest_first = numbers(&reader.pipeline(["GET d", "GET c", "GET b", "GET a"]));
        assert!(latest_first.is_sorted(), "{latest_first:?}");
    });
}

#[test]
fn nobody_sees_half_an_mset_or_a_transaction() {
    let write = |step| {
        let mset = format!("MSET a {step} b {step} c {step}");
        [&mset, "MULTI", "INCR a", "INCR b", "INCR c", "EXEC"].map(String::from).to_vec()
    };
    observe("MSET a 0 b 0 c 0", write, |reader| {
        let values = numbers(reader.call("MGET a b c").items());
        assert_eq!(values, [values[0]; 3]);
    });
}

#[test]
fn a_renamed_key_has_exactly_one_name() {
    let write = |_| ["RENAME a b", "RENAME b c", "RENAME c a"].map(String::from).to_vec();
    observe("SET a 1", write, |reader| reader.check("EXISTS a b c", ":1"));
}

/// A lock holds if an unguarded read and write of a counter loses no increment.
fn check_lock(
    acquire: impl Fn(&mut Client, usize) -> bool + Sync,
    release: impl Fn(&mut Client, usize) + Sync,
) {
    let (_server, mut client) = contend("SET counter 0", |client, token| {
        wait_until(|| acquire(client, token));
        let count = numbers(&[client.call("GET counter")])[0];
        client.send(&format!("SET counter {}", count + 1));
        release(client, token);
    });
    client.check("GET counter", &STEPS.to_string());
}

/// Sends the release behind the guarded write, without waiting for that write's reply.
fn release_with(client: &mut Client, line: &str, expected: &str) {
    client.check(line, "+OK");
    client.expect(expected);
}

fn set_nx(client: &mut Client, token: usize) -> bool {
    client.call(&format!("SET lock {token} NX PX 100000")) != Frame::Null
}

#[test]
fn a_lock_released_by_a_script_excludes() {
    let script = "if redis.call('get',KEYS[1]) == ARGV[1] then return redis.call('del',KEYS[1]) end return 0";
    check_lock(set_nx, |client, token| {
        release_with(client, &format!("EVAL \"{script}\" 1 lock {token}"), ":1")
    });
}

#[test]
fn a_lock_released_by_delex_excludes() {
    check_lock(set_nx, |client, token| {
        release_with(client, &format!("DELEX lock IFEQ {token}"), ":1")
    });
}

#[test]
fn a_lock_released_under_watch_excludes() {
    let acquire =
        |client: &mut Client, token| client.call(&format!("SETNX lock {token}")).integer() == 1;
    check_lock(acquire, |client, token| {
        release_with(client, "WATCH lock", "+OK");
        client.check_all(&format!("GET lock => {token}\nMULTI\nDEL lock\nEXEC => [:1]"));
    });
}

#[test]
fn a_reentrant_hash_lock_that_publishes_excludes() {
    let lock = "if redis.call('exists',KEYS[1]) == 1 and redis.call('hexists',KEYS[1],ARGV[1]) == 0 then return 0 end \
                redis.call('hincrby',KEYS[1],ARGV[1],1) return redis.call('pexpire',KEYS[1],100000)";
    let unlock = "local depth = redis.call('hincrby',KEYS[1],ARGV[1],-1) \
                  if depth == 0 then redis.call('del',KEYS[1]) redis.call('publish',KEYS[2],0) end return depth";
    let acquire = |client: &mut Client, token| {
        (0..2).all(|_| client.call(&format!("EVAL \"{lock}\" 1 lock {token}")).integer() == 1)
    };
    check_lock(acquire, |client, token| {
        let line = format!("EVAL \"{unlock}\" 2 lock channel {token}");
        release_with(client, &line, ":1");
        client.check(&line, ":0");
    });
}

#[test]
fn transfers_keep_their_sum() {
    let script = "redis.call('decrby','account'..ARGV[1],7) return redis.call('incrby','account'..ARGV[2],7)";
    contend("MSET account0 100 account1 100 account2 100", |client, token| {
        let (from, to) = (token % 3, (token + 1) % 3);
        if token % 2 == 0 {
            client.check_all(&format!("EVAL \"{script}\" 0 {from} {to}"));
        } else {
            client.check_all(&format!("WATCH account{from} account{to}"));
            let old = numbers(client.call(&format!("MGET account{from} account{to}")).items());
            client.check_all(&format!(
                "MULTI\nSET account{from} {}\nSET account{to} {}\nEXEC",
                old[0] - 3,
                old[1] + 3
            ));
        }
        let balances = numbers(client.call("MGET account0 account1 account2").items());
        assert_eq!(balances.iter().sum::<i64>(), 300);
    });
}
