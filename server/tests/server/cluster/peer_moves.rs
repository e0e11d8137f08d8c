//! Rondo as the replica of Redis and Valkey masters that move slots, and on their files.

use super::*;

const KEY_COUNT: i64 = 200;
/// A key of the second of two masters.
const OWN_KEY: &str = "a";

/// The source, the target, and a replica of each. The slot has values so large that each is sent
/// at once.
fn two_shards(peer: Kind) -> Vec<Node> {
    let nodes = cluster(&[peer, peer], &[Rondo, Rondo], &["--appendonly", "yes"]);
    let value = "x".repeat(20_000);
    let mut client = nodes[0].server.client();
    client.pipeline((0..KEY_COUNT).map(|index| format!("SET {{b}}{index} {value}")));
    nodes[1].check(&format!("SET {OWN_KEY} 1"), "+OK");
    wait_until(|| nodes[2].slot_len() == KEY_COUNT && nodes[3].shows("DBSIZE", ":1"));
    nodes
}

/// With a delay for each key, the migration does not end within the test.
fn begin_migration(peer: Kind, source: &Node, target: &Node, delay_us: u32) {
    source.check(&format!("CONFIG SET rdb-key-save-delay {delay_us}"), "+OK");
    let ranges = format!("5 5 {KEY_SLOT} {KEY_SLOT}");
    match peer {
        Redis => _ = target.call(&format!("CLUSTER MIGRATION IMPORT {ranges}")).text(),
        _ => source
            .check(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE {ranges} NODE {}", target.id), "+OK"),
    }
}

fn begin_slow_migration(peer: Kind, nodes: &[Node]) {
    begin_migration(peer, &nodes[0], &nodes[1], 300_000);
    wait_until(|| nodes[3].slot_len() > 0);
}

fn follow_atomic_migrations(peer: Kind) {
    let mut nodes = two_shards(peer);
    let port = nodes[0].server.port().to_string();
    let outsider = Server::start(BINARY, 2, &["--replicaof", "127.0.0.1", &port]);
    let outsider_len = || outsider.client().call("DBSIZE").to_string();
    wait_until(|| outsider_len() == format!(":{KEY_COUNT}"));

    begin_slow_migration(peer, &nodes);
    match peer {
        Redis => nodes[1].check("CLUSTER MIGRATION CANCEL ALL", ":1"),
        _ => nodes[0].check("CLUSTER CANCELSLOTMIGRATIONS", "+OK"),
    }
    wait_until(|| nodes[3].slot_len() == 0);

    begin_migration(peer, &nodes[0], &nodes[1], 0);
    wait_until(|| nodes[1].shows("DEL {b}0", ":1"));
    wait_until(|| nodes[2].slot_len() == 0 && nodes[3].slot_len() == KEY_COUNT - 1);
    wait_until(|| outsider_len() == ":0");
    if peer == Valkey {
        nodes[1].check("CLUSTER FLUSHSLOT 15495 ASYNC", "+OK");
    } else {
        nodes[1].check(&format!("DEL {OWN_KEY}"), ":1");
    }
    let dbsize = format!(":{}", KEY_COUNT - 1);
    wait_until(|| nodes[3].call("DBSIZE").to_string() == dbsize);

    for (node, expected) in nodes.iter_mut().zip([":0", &dbsize]) {
        node.restart(Rondo);
        node.check("DBSIZE", expected);
    }
    nodes[3].fail_over("TAKEOVER");
    nodes[3].check("DBSIZE", &dbsize);
}

#[test]
fn replicas_and_files_follow_the_atomic_migrations_of_redis() {
    follow_atomic_migrations(Redis);
}

#[test]
fn replicas_and_files_follow_the_atomic_migrations_of_valkey() {
    follow_atomic_migrations(Valkey);
}

fn lose_the_target(peer: Kind, syncs_meanwhile: bool) {
    let mut nodes = two_shards(peer);
    begin_slow_migration(peer, &nodes);
    if syncs_meanwhile {
        nodes[3].sync_anew(&nodes[1]);
        assert!(nodes[3].slot_len() > 0);
        // The replica's own snapshot has to tell of the import too.
        nodes[3].check("DEBUG RELOAD", "+OK");
        wait_until(|| nodes[1].shows("BGREWRITEAOF", "started"));
        wait_until(|| nodes[1].shows("INFO persistence", "aof_rewrite_in_progress:0"));
    }
    nodes[1].server.kill();
    nodes[3].fail_over("TAKEOVER");
    nodes[1].restart(Rondo);
    for node in [&nodes[3], &nodes[1]] {
        wait_until(|| node.slot_len() == 0 && node.call("DBSIZE").to_string() == ":1");
        assert!(!node.shows("CLUSTER NODES", "-<-"));
    }
    assert_eq!(nodes[0].slot_len(), KEY_COUNT);
}

#[test]
fn an_unfinished_import_of_redis_is_dropped_after_a_failover() {
    lose_the_target(Redis, false);
    lose_the_target(Redis, true);
}

#[test]
fn an_unfinished_import_of_valkey_is_dropped_after_a_failover() {
    lose_the_target(Valkey, false);
    lose_the_target(Valkey, true);
}

/// Valkey leaves the keys of an import out of `DBSIZE` and `SCAN` until it hears of its end.
#[test]
fn a_valkey_replica_forgets_the_import_when_its_sibling_is_promoted() {
    let stays = ["--cluster-allow-replica-migration", "no"];
    let mut nodes = cluster(&[Valkey, Valkey], &[Rondo, Rondo, Rondo, Valkey], &stays);
    let value = "x".repeat(20_000);
    nodes[0].server.client().pipeline((0..KEY_COUNT).map(|it| format!("SET {{b}}{it} {value}")));
    begin_slow_migration(Valkey, &nodes);
    let is_importing = |node: &Node| node.shows("CLUSTER GETSLOTMIGRATIONS", "occurring");
    wait_until(|| is_importing(&nodes[5]));
    nodes[1].server.kill();
    nodes[3].fail_over("TAKEOVER");
    wait_until(|| nodes[5].follows(&nodes[3]) && !is_importing(&nodes[5]));
    wait_until(|| nodes[5].slot_len() == 0);
}

/// Opens the slot, and moves one key.
fn begin_moving_keys(nodes: &[Node]) {
    nodes[0].open_slot(KEY_SLOT, &nodes[1]);
    nodes[0].check(&format!("MIGRATE 127.0.0.1 {} {{b}}0 0 9000", nodes[1].server.port()), "+OK");
    wait_until(|| nodes[2].slot_len() == KEY_COUNT - 1 && nodes[3].slot_len() == 1);
}

#[test]
fn a_move_between_valkey_masters_goes_on_after_both_are_replaced() {
    let mut nodes = two_shards(Valkey);
    nodes[0].check(&format!("CLUSTER SETSLOT 7 MIGRATING {} TIMEOUT 9000", nodes[1].id), "+OK");
    assert!(nodes[2].shows("CLUSTER NODES", "[7->-"));
    nodes[0].check("CLUSTER SETSLOT 7 STABLE", "+OK");
    nodes[0].open_slot(8, &nodes[1]);
    nodes[1].set_slot(8, "NODE", &nodes[1]);
    wait_until(|| nodes[2..].iter().all(|node| !node.shows("CLUSTER NODES", " [")));

    begin_moving_keys(&nodes);
    nodes[2].sync_anew(&nodes[0]);
    nodes[..2].iter_mut().for_each(|node| node.server.kill());
    nodes[2..].iter().for_each(|node| node.fail_over("TAKEOVER"));
    let redirection = format!("-ASK {KEY_SLOT} {}", nodes[3].address());
    wait_until(|| nodes[2].shows("SET {b}0 second", &redirection));
    let mut client = nodes[3].server.client();
    wait_until(|| client.pipeline(["ASKING", "STRLEN {b}0"])[1].to_string() == ":20000");
}

/// Redis does not tell its replicas which slots are open.
#[test]
fn keys_that_were_moved_one_by_one_outlive_the_target() {
    let mut nodes = two_shards(Redis);
    begin_moving_keys(&nodes);
    nodes[1].server.kill();
    nodes[3].fail_over("TAKEOVER");
    nodes[3].restart(Rondo);
    wait_until(|| nodes[3].is_up());
    assert!(nodes[3].shows("CLUSTER NODES", &format!("[{KEY_SLOT}-<-{}]", nodes[0].id)));
    assert_eq!(nodes[3].slot_len(), 1);
}

#[test]
fn clients_can_empty_slots() {
    let nodes = cluster(&[Rondo, Redis], &[Valkey], &[]);
    let slot_of_c = 7365;
    for arguments in [
        "X 1 9 9",
        "RANGES x 9 9",
        "RANGES 0 9 9",
        "RANGES 2 9 9",
        "RANGES 1 9 8",
        "RANGES 1 x 9",
        "RANGES 1 9 16384",
        "RANGES 2 8 9 9 10",
    ] {
        let line = format!("TRIMSLOTS {arguments}");
        nodes[0].check(&line, &nodes[1].call(&line).to_string());
    }
    for key in ["b", "c", "{c}2"] {
        nodes[0].check(&format!("SET {key} 1"), "+OK");
    }
    let trim = format!("TRIMSLOTS RANGES 1 {KEY_SLOT} {KEY_SLOT}");
    nodes[0].check(&trim, &format!("-ERR the slot {KEY_SLOT} is served by this node"));
    nodes[0].check(&format!("CLUSTER FLUSHSLOT {slot_of_c} x"), "-ERR syntax error");
    wait_until(|| nodes[2].shows("DBSIZE", ":3"));
    nodes[0].check(&format!("CLUSTER FLUSHSLOT {slot_of_c}"), "+OK");
    nodes[0].check("DBSIZE", ":1");
    nodes[0].check(&format!("CLUSTER DELSLOTS {KEY_SLOT}"), "+OK");
    nodes[0].check(&trim, "+OK");
    nodes[0].check("DBSIZE", ":0");
    // Valkey would skip `TRIMSLOTS`.
    wait_until(|| nodes[2].shows("DBSIZE", ":0"));
}
