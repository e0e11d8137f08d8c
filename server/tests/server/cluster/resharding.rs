//! Moves slots and replaces nodes with stock tools, while every acknowledged write is recorded.

use super::ledger::{tags_of, under_load};
use super::*;

const MOVED_SLOTS: usize = 12;

fn ports(nodes: &[Node]) -> Vec<u16> {
    nodes.iter().map(|node| node.server.port()).collect()
}

fn key_count(nodes: &[Node]) -> i64 {
    nodes.iter().map(|node| node.call("DBSIZE").integer()).sum()
}

/// `redis-cli` refuses to begin while two nodes disagree, even if one is a replica.
fn await_agreement(nodes: &[Node]) {
    let owners = |node: &Node| {
        let ranges = node.call("CLUSTER SLOTS");
        Vec::from_iter(ranges.items().iter().map(|range| range.items()[..3].to_vec()))
    };
    wait_until(|| nodes.iter().all(|node| owners(node) == owners(&nodes[0])));
}

/// The tool takes a master's lowest slots, so the same ones go there and back.
fn move_slots_both_ways(kinds: [Kind; 2]) {
    let nodes = cluster(&kinds, &[Rondo], &[]);
    let (masters, [first, second, replica]) = (&nodes[..2], &nodes[..]) else { unreachable!() };
    let address = first.address();
    let written = under_load(&ports(masters), &tags_of(0..MOVED_SLOTS), |progress| {
        let (from, to) = (&first.id, &second.id);
        manage(&format!(
            "reshard {address} --cluster-from {from} --cluster-to {to} \
             --cluster-slots {MOVED_SLOTS} --cluster-pipeline 4"
        ));
        first.check("DBSIZE", ":0");
        progress.await_more();
        await_agreement(&nodes);
        manage(&format!("rebalance {address} --cluster-threshold 0.001"));
        second.check("DBSIZE", ":0");
        await_agreement(&nodes);

        // A move that was given up half-way.
        wait_until(|| first.call("CLUSTER COUNTKEYSINSLOT 0").integer() > 4);
        first.open_slot(0, second);
        let keys = first.call("CLUSTER GETKEYSINSLOT 0 2").texts().join(" ");
        let port = second.server.port();
        first.check(&format!("MIGRATE 127.0.0.1 {port} '' 0 30000 KEYS {keys}"), "+OK");
        progress.await_more();
        // The tool closes the slot before it brings the keys together, which is unsafe under writes.
        progress.end_writes();
        manage(&format!("fix {address}"));
        await_agreement(&nodes);
        let holds_keys = |node: &&Node| node.call("CLUSTER COUNTKEYSINSLOT 0").integer() > 0;
        assert_eq!(masters.iter().filter(holds_keys).count(), 1);
        manage(&format!("check {address}"));
    });
    assert_eq!(key_count(masters), written);
    wait_until(|| replica.call("DEBUG DIGEST") == first.call("DEBUG DIGEST"));
}

#[test]
fn from_rondo_to_redis_and_back() {
    move_slots_both_ways([Rondo, Redis]);
}

#[test]
fn from_redis_to_rondo_and_back() {
    move_slots_both_ways([Redis, Rondo]);
}

#[test]
fn between_two_rondos() {
    move_slots_both_ways([Rondo, Rondo]);
}

#[test]
fn every_node_of_a_redis_cluster_is_replaced() {
    let mut nodes = cluster(&[Redis; 3], &[], &[]);
    nodes.extend([Rondo; 3].map(|kind| Node::start(kind, &[])));
    let (old, new) = nodes.split_at(3);
    let written = under_load(&ports(&nodes), &tags_of((0..16384).step_by(2000)), |progress| {
        new.iter().for_each(|node| nodes.iter().for_each(|other| node.meet(other)));
        wait_for_mesh(&nodes);
        for (leaving, heir) in old.iter().zip(new) {
            heir.replicate(leaving);
            wait_until(|| nodes.iter().all(|node| node.sees_replica(heir, leaving)));

            heir.fail_over("");
            wait_until(|| nodes.iter().all(|node| node.sees_replica(leaving, heir)));
            progress.await_more();
        }
        for leaving in old {
            manage(&format!("del-node {} {}", new[0].address(), leaving.id));
        }
    });
    assert_eq!(key_count(new), written);
    await_agreement(new);
    assert!(manage(&format!("check {}", new[0].address())).contains("All 16384 slots covered"));
    assert!(new.iter().all(|node| node.shows("CLUSTER INFO", "cluster_known_nodes:3")));
}
