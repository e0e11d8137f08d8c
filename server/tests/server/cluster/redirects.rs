//! What a node answers for keys that are here, elsewhere or on the move.

use super::*;
use std::collections::HashMap;

const SCENE: &str = include_str!("redirects.txt");
const LETTERS: [&str; 3] = ["a", "b", "r"];

/// Each command of the scene with its reply, in which the nodes' ports are letters again.
fn play(kind: Kind) -> Vec<String> {
    let nodes = cluster(&[kind; 2], &[kind], &[]);
    let cast = || LETTERS.iter().zip(&nodes);
    let (mut clients, mut transcript) = (HashMap::new(), Vec::new());
    for line in SCENE.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let filled = cast().fold(line.to_owned(), |line, (letter, node)| {
            let line = line.replace(&format!("${letter}"), &node.id);
            line.replace(&format!("@{letter}"), &node.server.port().to_string())
        });
        let node = |name: &str| cast().find(|(letter, _)| name.starts_with(**letter)).unwrap().1;
        if let ["?", name, text, command] = Vec::from_iter(filled.splitn(4, ' '))[..] {
            wait_until(|| node(name).shows(command, text));
            continue;
        }
        let (name, command) = filled.split_once(' ').unwrap_or((&filled, ""));
        let client = clients.entry(name.trim_end_matches(['<', '>']).to_owned());
        let client = client.or_insert_with(|| node(name).server.client());
        if !name.ends_with('<') {
            client.send(command);
        }
        if !name.ends_with('>') {
            let reply = cast().fold(client.read().to_string(), |reply, (letter, node)| {
                reply.replace(&format!(":{}", node.server.port()), &format!(":@{letter}"))
            });
            transcript.push(format!("{line} => {reply}"));
        }
    }
    transcript
}

#[test]
fn every_reply_is_that_of_redis() {
    let theirs = std::thread::spawn(|| play(Redis));
    let pairs = play(Rondo).into_iter().zip(theirs.join().unwrap());
    let differing = pairs.filter(|(ours, theirs)| ours != theirs);
    let report: String =
        differing.map(|(ours, theirs)| format!("Rondo: {ours}\nRedis: {theirs}\n")).collect();
    assert!(report.is_empty(), "{report}");
}

#[test]
fn a_pipeline_is_redirected_command_by_command() {
    let nodes = cluster(&[Rondo; 2], &[], &[]);
    nodes[1].set_slot(7365, "IMPORTING", &nodes[0]);
    nodes[0].check("SET c 1", "+OK");
    nodes[0].set_slot(7365, "MIGRATING", &nodes[1]);
    let lines = ["INCR b", "INCR a", "INCR c", "DEL c", "INCR c", "INCR b"];
    let replies = nodes[0].server.client().pipeline(lines);
    let to = nodes[1].address();
    assert_eq!(
        Vec::from_iter(replies.iter().map(ToString::to_string)).join(", "),
        format!(":1, -MOVED 15495 {to}, :2, :1, -ASK 7365 {to}, :2")
    );
    let replies = nodes[1].server.client().pipeline(["ASKING", "INCR c", "INCR c", "INCR a"]);
    assert_eq!([1, 3].map(|index| replies[index].integer()), [1, 1]);
    assert!(replies[2].to_string().starts_with("-MOVED 7365"));
}

#[test]
fn the_keys_of_a_slot_that_is_taken_away_go_on_the_replica_too() {
    for taker in [Rondo, Redis] {
        let nodes = cluster(&[Rondo, taker], &[Rondo], &[]);
        let mut client = nodes[0].server.client();
        client.pipeline((0..3000).map(|number| format!("SET {{b}}{number} 1")));
        client.check_all("SET c 1\nWAIT 1 0 => :1");
        nodes[2].check("CLUSTER COUNTKEYSINSLOT 3300", ":3000");
        nodes[1].take_slot(&nodes[0]);
        wait_until(|| [0, 2].iter().all(|&index| nodes[index].call("DBSIZE").integer() == 1));
        client.check("CLUSTER GETKEYSINSLOT 3300 10", "[]");
    }
}

#[test]
fn a_node_says_what_it_is_and_counts_what_it_has_loaded() {
    let mut node = cluster(&[Rondo], &[], &[]).remove(0);
    let mut client = node.server.client();
    assert_eq!(client.call("HELLO 3").field("mode").text(), "cluster");
    assert_eq!(client.info("redis_mode"), "cluster");
    client.check_all(
        "HOTKEYS START METRICS 1 NET SLOTS 3 3300 1 2\nMSET b 1 {b}2 2\nSET c 1\nHOTKEYS STOP\nSAVE",
    );
    let report = client.call("HOTKEYS GET").items()[0].clone();
    assert_eq!(report.field("selected-slots").to_string(), "[[:1, :2], [:3300]]");
    assert_eq!(report.field("by-net-bytes").items().len(), 4);
    node.restart(Rondo);
    node.check("CLUSTER COUNTKEYSINSLOT 3300", ":2");
    node.server.client().await_reply("CLUSTER GETKEYSINSLOT 7365 9", "[c]");
}

#[test]
fn what_a_cluster_cannot_hold_stops_the_start() {
    let single = Server::start(BINARY, 1, &[]);
    single.client().check_all("SELECT 1\nSET a 1\nSAVE");
    let dir = single.dir().to_str().unwrap();
    for (arguments, cause) in [
        (["--dir", dir], "database 1"),
        (["--replicaof", "127.0.0.1 1"], "replicaof directive not allowed in cluster mode"),
        (["--cluster-announce-hostname", "a,b"], "Hostnames may only contain"),
    ] {
        let bus_port = Port::reserve();
        let own = ["--cluster-enabled", "yes", "--cluster-port", &bus_port.number().to_string()];
        let log = startup_error(Rondo.command(), &[&own[..], &arguments].concat());
        assert!(log.contains(cause), "{log}");
    }
}

#[test]
fn a_replica_writes_a_configuration_file_that_it_can_start_from() {
    let (_file, path) = temporary_file("");

    let nodes = [Node::start(Rondo, &[]), Node::from_command(with_config_file(&path), &[])];
    join(&nodes, 1);
    nodes[1].check("CONFIG REWRITE", "+OK");
    let text = std::fs::read_to_string(path).unwrap();
    assert!(text.contains("cluster-enabled yes") && !text.contains("replicaof"), "{text}");
}

#[test]
fn a_lease_does_not_outlast_the_absence_of_its_slot() {
    let nodes = cluster(&[Rondo], &[], &[]);
    let token = nodes[0].call("LEASE.GET foo 100000").items()[1].text();
    nodes[0].check("CLUSTER DELSLOTS 12182", "+OK");
    nodes[0].check("CLUSTER ADDSLOTS 12182", "+OK");
    wait_until(|| nodes[0].is_up());
    nodes[0].check(&format!("LEASE.SET foo {token} stale"), "nil");
}
