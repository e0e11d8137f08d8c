//! Removals that leave part of their work for later, which no client may be able to tell.

use crate::support::*;

/// Runs `command` on `key` once for each number below `count`, with the arguments that the Lua
/// expressions make of that number `i`.
fn repeat(client: &mut Client, command: &str, key: &str, count: usize, arguments: &str) {
    let script =
        format!("for i = 0, {count} - 1 do redis.call('{command}', KEYS[1], {arguments}) end");
    client.check(&format!("EVAL \"{script}\" 1 {key}"), "nil");
}

fn start_with_replica() -> (Server, Server) {
    let args = ["--repl-diskless-sync-delay", "0", "--enable-debug-command", "yes"];
    let (master, replica) = (Server::start(BINARY, 3, &args), Server::start(BINARY, 2, &args));
    replica.client().check(&format!("REPLICAOF 127.0.0.1 {}", master.port()), "+OK");
    wait_until(|| replica.client().info("master_link_status") == "up");
    (master, replica)
}

#[test]
fn a_cut_range_is_gone_at_once_and_freed_later_wherever_its_set_goes() {
    let (master, replica) = start_with_replica();
    let client = &mut master.client();
    repeat(client, "ZADD", "ranks", 20_000, "i, 'member:' .. i");
    let usage = |client: &mut Client, key| client.call(&format!("MEMORY USAGE {key}")).integer();
    let full_bytes = usage(client, "ranks");
    client.pipeline([
        "MULTI",
        "ZREMRANGEBYSCORE ranks 1000 10999",
        "ZMSCORE ranks member:999 member:1000 member:10999",
        "ZADD ranks 2000 member:2000 7 member:3000",
        "ZREM ranks member:4000",
        "ZCARD ranks",
        "RENAME ranks moved",
        "SWAPDB 0 1",
    ]);
    client.check("EXEC", "[:10000, [999, nil, nil], :2, :0, :10002, +OK, +OK]");
    client.check("WAIT 1 0", ":1");
    for client in [client, &mut replica.client()] {
        client.check("SELECT 1", "+OK");
        wait_until(|| usage(client, "moved") < full_bytes * 8 / 10);
        client.check("ZMSCORE moved member:2000 member:3000 member:5000", "[2000, 7, nil]");
    }
}

#[test]
fn many_due_fields_are_hidden_until_the_slices_remove_them() {
    let (master, replica) = start_with_replica();
    let client = &mut master.client();
    client.check("DEBUG SET-ACTIVE-EXPIRE 0", "+OK");
    // A script sees one time, so all fields are due together.
    repeat(client, "HSETEX", "some", 1_000, "'PX', 1, 'FIELDS', 1, 'f' .. i, 5");
    client.await_reply("EXISTS some", ":0");
    client.check("HSET some kept 1", ":1");
    repeat(client, "HSETEX", "some", 1_000, "'PX', 1, 'FIELDS', 1, 'f' .. i, 5");
    client.await_reply("HLEN some", ":1");
    client.check_all(
        "HGETALL some => [kept, 1]
         HGET some f0 => nil
         HSET some f1 a => :1
         HSETNX some f2 b => :1
         HINCRBY some f3 1 => :1
         HINCRBYFLOAT some f4 0.5 => 0.5
         HSETEX some FXX FIELDS 1 f5 c => :0
         HSETEX some KEEPTTL FIELDS 1 f6 d => :1
         HDEL some f7 => :0
         HPERSIST some FIELDS 1 f8 => [:-2]
         HEXPIRE some 1000 FIELDS 1 f9 => [:-2]
         HGETDEL some FIELDS 1 f10 => [nil]
         HLEN some => :6",
    );
    assert_eq!(client.info_number("expired_subkeys"), 1_010);
    client.check("DEBUG SET-ACTIVE-EXPIRE 1", "+OK");
    client.await_info("expired_subkeys", 2_000);
    client.check("WAIT 1 0", ":1");
    for client in [client, &mut replica.client()] {
        client.check("HMGET some f0 f1 f2 f3 f4 f5 f6 f8", "[nil, a, b, 1, 0.5, nil, d, nil]");
        client.check("HLEN some", ":6");
    }
}

#[test]
fn a_large_pop_takes_effect_at_once_and_answers_with_what_it_removed() {
    let (master, replica) = start_with_replica();
    let client = &mut master.client();
    client.check("CONFIG SET offload-threshold 50", "+OK");
    repeat(client, "SADD", "set", 10_000, "'m' .. i");
    repeat(client, "RPUSH", "list", 10_000, "i");
    repeat(client, "ZADD", "ranks", 10_000, "i, i");
    let replies = client.pipeline([
        "SPOP set 6000",
        "SMEMBERS set",
        "LPOP list 1",
        "LPOP list 6000",
        "LPOP list 1",
        "ZPOPMAX ranks 6000",
        "ZPOPMAX ranks",
    ]);
    let (popped, mut kept) = (replies[0].texts(), replies[1].texts());
    let mut all = Vec::from_iter((0..10_000).map(|number| format!("m{number}")));
    let mut both = [&popped[..], &kept].concat();
    [&mut all, &mut both, &mut kept].into_iter().for_each(|members| members.sort());
    assert!(popped.len() == 6_000 && both == all);
    let numbers = |replies: &[Frame]| Vec::from_iter(replies.iter().flat_map(Frame::texts));
    assert!(numbers(&replies[2..5]) == Vec::from_iter((0..6_002).map(|it| it.to_string())));
    let highest = (3_999..10_000).rev().flat_map(|it| [it.to_string(), it.to_string()]);
    assert!(numbers(&replies[5..]) == Vec::from_iter(highest));
    assert!(client.info_number("offloaded_commands") >= 3);

    client.check("WAIT 1 0", ":1");
    let copy = &mut replica.client();
    assert!(copy.call("SMEMBERS set").sorted().texts() == kept);
    copy.check_all("LINDEX list 0 => 6002\n ZCARD ranks => :3999");
}
