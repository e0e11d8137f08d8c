//! The keys of a slot that another master has taken never come back. A pause of the writes holds
//! their deletion, which lets a test act in the middle of it.

use super::*;
use std::time::Duration;

const KEY_COUNT: i64 = 1000;

/// Two masters and a replica of the first.
fn start() -> Vec<Node> {
    cluster(&[Rondo, Rondo], &[Rondo], &["--appendonly", "yes"])
}

/// The second master takes the slot while the first still has its keys.
fn lose_slot(nodes: &[Node]) {
    let pairs = String::from_iter((0..KEY_COUNT).map(|index| format!(" {{b}}{index} stale")));
    wait_until(|| nodes[0].shows(&format!("MSET{pairs}"), "+OK"));
    wait_until(|| nodes[2].slot_len() == KEY_COUNT);
    nodes[0].check("CLIENT PAUSE 600000 WRITE", "+OK");
    nodes[1].take_slot(&nodes[0]);
    wait_until(|| nodes.iter().all(|node| node.sees_owner(&nodes[1])));
    assert_eq!(nodes[0].slot_len(), KEY_COUNT);
}

#[test]
fn a_slot_returns_only_when_it_is_empty() {
    for way in ["SETSLOT SLOT IMPORTING OTHER", "SETSLOT SLOT NODE SELF", "DELSLOTS SLOT"] {
        let mut nodes = start();
        lose_slot(&nodes);
        let way = way.replace(" SLOT", &format!(" {KEY_SLOT}"));
        let line =
            format!("CLUSTER {}", way.replace("OTHER", &nodes[1].id).replace("SELF", &nodes[0].id));
        let mut client = nodes[0].server.client();
        let replies = client.pipeline(["MULTI", &line, "EXEC"]);
        assert!(replies[2].to_string().contains("-TRYAGAIN"), "{}", replies[2]);
        client.send(&line);
        assert!(client.read_within(Duration::from_millis(200)).is_none());

        nodes[0].check("CLIENT UNPAUSE", "+OK");
        client.expect("+OK");
        assert_eq!(nodes[0].slot_len(), 0);
        wait_until(|| nodes[2].slot_len() == 0);
        nodes[0].restart(Rondo);
        nodes[0].check("DBSIZE", ":0");
    }
}

#[test]
fn the_deletion_goes_on_after_a_restart() {
    let mut nodes = start();
    lose_slot(&nodes);
    nodes[0].check("CLUSTER SAVECONFIG", "+OK");
    nodes[0].restart(Rondo);
    nodes[0].take_slot(&nodes[1]);
    assert_eq!(nodes[0].slot_len(), 0);
    wait_until(|| nodes[2].follows(&nodes[0]) && nodes[2].slot_len() == 0);
}

#[test]
fn the_deletion_goes_on_after_a_failover() {
    for syncs_meanwhile in [false, true] {
        let mut nodes = start();
        lose_slot(&nodes);
        if syncs_meanwhile {
            nodes[2].sync_anew(&nodes[0]);
            wait_until(|| nodes[2].sees_owner(&nodes[1]));
        }
        assert_eq!(nodes[2].slot_len(), KEY_COUNT);
        nodes[0].server.kill();
        nodes[2].fail_over("TAKEOVER");
        nodes[2].take_slot(&nodes[1]);
        assert_eq!(nodes[2].slot_len(), 0);
    }
}

#[test]
fn a_promoted_replica_keeps_what_was_imported_into_a_lost_slot() {
    let mut nodes = start();
    lose_slot(&nodes);
    nodes[0].check("CLIENT UNPAUSE", "+OK");
    nodes[1].check("SET b new", "+OK");
    nodes[0].set_slot(KEY_SLOT, "IMPORTING", &nodes[1]);
    nodes[1].check(&format!("MIGRATE 127.0.0.1 {} b 0 9000", nodes[0].server.port()), "+OK");
    let keys = format!("CLUSTER GETKEYSINSLOT {KEY_SLOT} 2");
    wait_until(|| nodes[2].call(&keys).texts() == ["b"]);
    nodes[0].server.kill();
    nodes[2].fail_over("TAKEOVER");
    nodes[2].take_slot(&nodes[1]);
    assert_eq!(nodes[2].call(&keys).texts(), ["b"]);
}
