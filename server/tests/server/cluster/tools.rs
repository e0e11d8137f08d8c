//! Stock `redis-cli --cluster` makes, inspects, grows and shrinks a cluster.

use super::*;

fn manage_a_cluster(kinds: [Kind; 7], arguments: &[&str], login: &str) {
    let mut nodes = Vec::from(kinds.map(|kind| Node::start(kind, arguments)));
    let addresses = Vec::from_iter(nodes.iter().map(Node::address));
    let (entry, newcomer) = (&addresses[0], &addresses[6]);
    manage(&format!("create {} --cluster-replicas 1 {login}", addresses[..6].join(" ")));
    wait_for_mesh(&nodes[..6]);
    let has_roles = |node: &Node| node.call("CLUSTER NODES").text().matches("slave").count() == 3;
    wait_until(|| nodes[..6].iter().all(|node| node.is_up() && has_roles(node)));

    for (master, key) in nodes.iter().zip(KEYS) {
        master.check(&format!("SET {key} 1"), "+OK");
    }
    wait_until(|| nodes[3..6].iter().all(|replica| replica.shows("DBSIZE", ":1")));
    let report = manage(&format!("check {entry} {login}"));
    assert!(report.contains("All nodes agree") && report.contains("All 16384 slots"), "{report}");
    let report = manage(&format!("info {entry} {login}"));
    assert_eq!(report.matches("1 keys | 546").count(), 3, "{report}");
    assert_eq!(report.matches("1 slaves").count(), 3, "{report}");

    let role = format!("--cluster-slave --cluster-master-id {}", nodes[1].id);
    manage(&format!("add-node {newcomer} {entry} {role} {login}"));
    wait_for_mesh(&nodes);
    wait_until(|| nodes.iter().all(|node| node.sees_replica(&nodes[6], &nodes[1])));
    wait_until(|| nodes[6].shows("DBSIZE", ":1"));

    let leaver = nodes.pop().unwrap();
    manage(&format!("del-node {entry} {} {login}", leaver.id));
    assert!(nodes.iter().all(|node| node.view_of(&leaver).is_none()));
    assert!(leaver.shows("CLUSTER INFO", "cluster_known_nodes:1"));
    assert!(leaver.shows("ROLE", "master"));
    leaver.check("DBSIZE", ":0");
}

#[test]
fn on_rondo_alone() {
    manage_a_cluster([Rondo; 7], &[], "");
}

#[test]
fn beside_redis_with_a_password() {
    let arguments = ["--requirepass", "secret", "--masterauth", "secret"];
    manage_a_cluster([Redis, Rondo, Redis, Rondo, Redis, Rondo, Rondo], &arguments, "-a secret");
}
