//! A replica takes its master's place, because that one has died or because it is told to.

use super::*;
use std::thread;
use std::time::Duration;

fn has_taken_over(nodes: &[Node], heir: &Node) -> bool {
    let owns = |fields: Vec<String>| fields.last().is_some_and(|slots| slots == "0-5460");
    nodes.iter().all(|node| node.view_of(heir).is_some_and(owns) && node.is_up())
}

/// Of the two voters that are left, one is of each kind, and both are needed.
fn survive_a_death(master: Kind, replica: Kind, peer: Kind) {
    let mut nodes = cluster(&[master, Rondo, peer], &[replica], &[]);
    let (mut client, key) = (nodes[0].server.client(), KEYS[0]);
    (1..=200).for_each(|count| client.check(&format!("INCR {key}"), &format!(":{count}")));
    client.check("WAIT 1 0", ":1");

    nodes[0].server.kill();
    lose_patience(&nodes[1..]);
    wait_until(|| nodes[1..].iter().all(|node| node.sees_flag(&nodes[3], "master")));
    regain_patience(&nodes[1..]);
    wait_until(|| has_taken_over(&nodes[1..], &nodes[3]));
    wait_until(|| nodes[3].shows(&format!("INCR {key}"), ":201"));
    wait_until(|| nodes[1].shows(&format!("GET {key}"), &nodes[3].address()));

    nodes[0].restart(master);
    wait_until(|| nodes[0].follows(&nodes[3]) && nodes[0].is_up());
    let mut client = nodes[0].server.client();
    client.check("READONLY", "+OK");
    wait_until(|| client.call(&format!("GET {key}")).to_string() == "201");
}

#[test]
fn rondo_replaces_a_dead_redis() {
    survive_a_death(Redis, Rondo, Redis);
}

#[test]
fn redis_replaces_a_dead_rondo() {
    survive_a_death(Rondo, Redis, Redis);
}

#[test]
fn rondo_replaces_a_dead_redis7_with_valkeys_vote() {
    survive_a_death(Redis7, Rondo, Valkey);
}

fn hand_over_and_back(master: Kind, replica: Kind) {
    let nodes = cluster(&[master, Rondo, Redis], &[replica], &[]);
    let pair = [&nodes[0].server, &nodes[3].server];
    while_counting(pair, &format!("INCR {}", KEYS[0]), "MOVED", |await_writes| {
        for (old, new) in [(&nodes[0], &nodes[3]), (&nodes[3], &nodes[0])] {
            new.fail_over("");
            wait_until(|| has_taken_over(&nodes, new) && old.follows(new));
            wait_until(|| nodes.iter().all(|node| node.sees_replica(old, new)));
            await_writes(20);
        }
    });
}

#[test]
fn a_manual_failover_loses_no_write_between_rondo_and_redis() {
    hand_over_and_back(Rondo, Redis);
}

#[test]
fn a_manual_failover_loses_no_write_on_rondo() {
    hand_over_and_back(Rondo, Rondo);
}

#[test]
fn force_needs_no_master_and_takeover_no_majority() {
    let mut nodes = cluster(&[Rondo, Rondo, Redis], &[Rondo, Rondo], &[]);
    nodes[0].server.kill();
    wait_until(|| nodes[3].view_of(&nodes[0]).unwrap()[7] == "disconnected");
    let refusal = "-ERR Master is down or failed, please use CLUSTER FAILOVER FORCE";
    nodes[3].check("CLUSTER FAILOVER", refusal);
    nodes[3].fail_over("FORCE");
    wait_until(|| has_taken_over(&nodes[1..], &nodes[3]));

    nodes[1..3].iter_mut().for_each(|node| node.server.kill());
    nodes[4].check("CLUSTER FAILOVER TAKEOVER", "+OK");
    nodes[4].check(&format!("SET {} 1", KEYS[1]), "+OK");
    wait_until(|| nodes[3].shows(&format!("GET {}", KEYS[1]), &nodes[4].address()));
}

#[test]
fn a_node_whose_cores_are_busy_answers_pings() {
    let nodes = cluster(&[Rondo, Rondo], &[], &["--shards", "1"]);
    let mut sleeper = nodes[0].keep_busy();
    // A pong from before the core was held may still be on its way, so it takes several.
    let pong_ms = || nodes[1].view_of(&nodes[0]).unwrap()[5].clone();
    for _ in 0..3 {
        let last_ms = pong_ms();
        wait_until(|| pong_ms() != last_ms);
    }
    assert!(sleeper.read_within(Duration::from_millis(1)).is_none(), "the core is free again");
}

#[test]
fn a_replica_that_has_stopped_is_promoted_only_by_force() {
    let arguments = ["--cluster-replica-validity-factor", "0"];
    let mut nodes = cluster(&[Redis, Rondo, Rondo], &[Rondo], &arguments);
    // Rondo has no arrays.
    nodes[0].check(&format!("ARSET {} 0 value", KEYS[0]), ":1");
    wait_until(|| nodes.iter().all(|node| node.sees_flag(&nodes[3], "nofailover")));
    assert!(nodes[3].shows("CLUSTER FAILOVER", "-ERR This replica has stopped following"));

    nodes[0].server.kill();
    lose_patience(&nodes[1..]);
    wait_until(|| nodes[1..].iter().all(|node| node.sees_flag(&nodes[0], "fail")));
    regain_patience(&nodes[1..]);
    // An election would have begun within half a second.
    thread::sleep(Duration::from_secs(1));
    assert!(!nodes[3].shows("CLUSTER INFO", "auth-req_sent"));
    nodes[3].fail_over("FORCE");
    assert!(nodes[3].shows("CLUSTER INFO", "auth-req_sent"));
    wait_until(|| !nodes[1].sees_flag(&nodes[3], "nofailover"));
}
