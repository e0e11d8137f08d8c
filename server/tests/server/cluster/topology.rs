//! The subcommands about nodes and slots give Redis's replies.

use super::*;

/// `<me>`, `<other>` and `<replica>` stand for ids.
const ON_A_MASTER: &str = "MEET x 1|MEET 127.0.0.1 x|MEET 127.0.0.1 1 x|MEET 127.0.0.1 70000|\
    MEET 127.0.0.1 60000|MEET 127.0.0.1 1 2 3|MEET 127.0.0.1 0|ADDSLOTS x|ADDSLOTS 1|ADDSLOTS 16384|\
    DELSLOTS 1 1|DELSLOTS 1 2|DELSLOTS 1|ADDSLOTS 1 1|ADDSLOTS 1 -1|ADDSLOTSRANGE 1 2 3|\
    ADDSLOTSRANGE 1 3|ADDSLOTSRANGE 1 2 2 2|ADDSLOTSRANGE 1 2|DELSLOTSRANGE 5 1|FLUSHSLOTS|\
    SETSLOT 1 x|SETSLOT 1 STABLE x|SETSLOT 1 NODE|SETSLOT 99999 STABLE|SETSLOT 1 NODE x|\
    SETSLOT 9999 IMPORTING x|SETSLOT 1 IMPORTING <other>|SETSLOT 1 MIGRATING x|\
    SETSLOT 9999 MIGRATING <other>|SETSLOT 1 MIGRATING <replica>|SETSLOT 9999 IMPORTING <replica>|\
    SETSLOT 1 NODE <replica>|SETSLOT 3300 NODE <other>|setslot 1 migrating <other>|SETSLOT 1 STABLE|\
    FORGET x|FORGET <me>|REPLICATE x|REPLICATE <me>|REPLICATE <replica>|REPLICATE <other>|\
    REPLICAS x|REPLICAS <replica>|SLAVES <other>|FAILOVER|FAILOVER x|FAILOVER FORCE x|RESET x|\
    RESET HARD x|RESET|SET-CONFIG-EPOCH -1|SET-CONFIG-EPOCH x|SET-CONFIG-EPOCH 1|\
    COUNT-FAILURE-REPORTS x|COUNT-FAILURE-REPORTS <other>|BUMPEPOCH|BUMPEPOCH|SAVECONFIG";
const ON_A_REPLICA: &str = "SETSLOT 1 STABLE|FORGET <me>|REPLICATE <me>|RESET HARD|SLOTS|LINKS|\
    SET-CONFIG-EPOCH 5|SET-CONFIG-EPOCH 6|BUMPEPOCH|FAILOVER|FLUSHSLOTS";

#[test]
fn changes_are_made_and_refused_in_the_same_words() {
    let [ours, theirs] = [Rondo, Redis].map(|kind| {
        let nodes = cluster(&[kind, Rondo], &[kind], &[]);
        nodes[0].check(&format!("SET {} 1", KEYS[0]), "+OK");
        let lines = ON_A_MASTER.split('|').map(|line| (0, line));
        let replies =
            lines.chain(ON_A_REPLICA.split('|').map(|line| (2, line))).map(|(on, line)| {
                let names = ["<me>", "<other>", "<replica>"].iter().zip(&nodes);
                let words =
                    names.fold(line.to_owned(), |line, (name, it)| line.replace(name, &it.id));
                format!("{line}: {}", nodes[on].call(&format!("CLUSTER {words}")))
            });
        Vec::from_iter(replies)
    });
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
}

#[test]
fn both_servers_describe_one_cluster_alike() {
    let arguments = ["--repl-ping-replica-period", "3600"];
    let nodes = cluster(&[Rondo, Redis], &[Redis, Rondo], &arguments);
    nodes[0].check(&format!("SET {} 1", KEYS[0]), "+OK");
    nodes[1].check(&format!("SET {} 1", KEYS[2]), "+OK");
    nodes[0].check("CONFIG SET cluster-announce-hostname zero.example", "+OK");
    nodes[3].check("CONFIG SET cluster-announce-hostname three.example", "+OK");
    let describe = |node: &Node, line: &str| {
        let reply: Frame = node.server.resp3_client().call(line).sorted();
        reply.to_string()
    };
    for endpoint_type in ["ip", "hostname", "unknown-endpoint"] {
        for node in &nodes[..2] {
            node.check(
                &format!("CONFIG SET cluster-preferred-endpoint-type {endpoint_type}"),
                "+OK",
            );
        }
        for line in ["CLUSTER SLOTS", "CLUSTER SHARDS"] {
            wait_until(|| {
                let [ours, theirs] = [0, 1].map(|index| describe(&nodes[index], line));
                ours == theirs && ours.contains("three.example") && ours.contains(&nodes[2].id)
            });
        }
    }
    let shard_of = |index: usize| nodes[index].call("CLUSTER MYSHARDID").text();
    wait_until(|| shard_of(0) == shard_of(2) && shard_of(1) == shard_of(3));
    let facts = |node: &Node| {
        Vec::from_iter(node.call("CLUSTER INFO").text().lines().take(8).map(String::from))
    };
    assert_eq!(facts(&nodes[0]), facts(&nodes[1]));
}

#[test]
fn a_node_is_reached_by_the_name_that_it_announces() {
    let nodes = cluster(&[Rondo, Rondo], &[], &["--cluster-announce-ip", "localhost"]);
    let redirection = format!("localhost:{}", nodes[1].server.port());
    wait_until(|| nodes[0].shows(&format!("GET {}", KEYS[2]), &redirection));
    wait_for_mesh(&nodes);
}
