//! `nodes.conf`: a node comes back as itself, under either server, and one file has one node.

use super::*;
use std::fs;
use std::net::Shutdown;

fn file_of(node: &Node) -> String {
    fs::read_to_string(node.server.dir().join("nodes.conf")).unwrap()
}

/// All but the times.
fn topology(node: &Node) -> Vec<String> {
    let nodes = node.call("CLUSTER NODES").text();
    let lasting = |line: &str| {
        let fields = Vec::from_iter(line.split(' '));
        [&fields[..4], &fields[6..]].concat().join(" ")
    };
    let mut lines = Vec::from_iter(nodes.lines().map(lasting));
    lines.sort();
    lines
}

#[test]
fn each_server_takes_up_the_others_files() {
    let names =
        ["--cluster-announce-hostname", "a.example", "--cluster-announce-human-nodename", "n"];
    let mut nodes = cluster(&[Rondo, Redis], &[Redis, Rondo], &names);
    nodes[0].check(&format!("SET {} 1", KEYS[0]), "+OK");
    nodes[0].open_slot(7, &nodes[1]);
    let has_names = |node: &Node| topology(node).iter().all(|line| line.contains("a.example"));
    wait_until(|| nodes.iter().all(has_names) && file_of(&nodes[0]).contains("[7->-"));
    let before = Vec::from_iter(nodes.iter().map(topology));
    for node in &nodes[1..] {
        node.check("CLUSTER SAVECONFIG", "+OK");
    }
    nodes[0].check("SAVE", "+OK");

    // A master that came back empty beside a running replica would hand over to it.
    nodes.iter_mut().for_each(|node| node.server.kill());
    for (node, kind) in nodes.iter_mut().zip([Redis, Rondo, Rondo, Redis]) {
        node.restart(kind);
    }
    wait_for_mesh(&nodes);
    wait_until(|| nodes[2].follows(&nodes[0]) && nodes[3].follows(&nodes[1]));
    wait_until(|| nodes.iter().all(Node::is_up) && nodes[2].shows("DBSIZE", ":1"));
    assert_eq!(Vec::from_iter(nodes.iter().map(topology)), before);
}

#[test]
fn a_change_is_in_the_file_when_it_is_answered() {
    let (node, other) = (Node::start(Rondo, &[]), Node::start(Rondo, &[]));
    let mut client = node.server.client();
    let mut is_nested = false;
    let mut change = |line: &str, part: &str| {
        let line = format!("CLUSTER {}", line.replace("OTHER", &other.id));
        is_nested = !is_nested;
        let lines = if is_nested { vec!["MULTI", &line, "EXEC"] } else { vec![&line, "PING"] };
        let replies = Vec::from_iter(client.pipeline(lines).iter().map(ToString::to_string));
        let file = file_of(&node);
        assert!(!replies.concat().contains("ERR"), "{line}: {replies:?}");
        assert!(file.contains(part), "{line}: {file}");
    };
    change("SET-CONFIG-EPOCH 7", "currentEpoch 7");
    change("ADDSLOTSRANGE 0 1", " 0-1\n");
    for slot in 2..20 {
        change(&format!("ADDSLOTSRANGE {slot} {slot}"), &format!(" 0-{slot}\n"));
    }
    change("DELSLOTS 19", " 0-18\n");
    node.meet(&other);
    wait_until(|| node.sees_flag(&other, "master"));
    change("SETSLOT 3 MIGRATING OTHER", "[3->-");
    change("SETSLOT 3 STABLE", " 0-18\n");
    change("FLUSHSLOTS", "myself,master - 0 0 7 connected\n");
    change("REPLICATE OTHER", "myself,slave");
    change("FAILOVER TAKEOVER", "myself,master");
    change("RESET HARD", "currentEpoch 0");
}

#[test]
fn a_client_that_has_sent_all_it_will_still_gets_its_changes_made() {
    let node = Node::start(Rondo, &[]);
    let mut client = node.server.client();
    client.send_raw("CLUSTER ADDSLOTS 1\r\nCLUSTER ADDSLOTS 2\r\n");
    client.stream().shutdown(Shutdown::Write).unwrap();
    client.expect("+OK");
    client.expect("+OK");
    client.expect_closed();
    assert!(file_of(&node).contains(" 1-2\n"));
}

#[test]
fn loaded_keys_claim_their_slot() {
    let mut node = Node::start(Rondo, &["--cluster-require-full-coverage", "no"]);
    node.check("CLUSTER ADDSLOTS 3300", "+OK");
    wait_until(|| node.shows(&format!("SET {} 1", KEYS[0]), "+OK"));
    for line in ["SAVE", "CLUSTER DELSLOTS 3300", "CLUSTER SAVECONFIG"] {
        node.check(line, "+OK");
    }
    node.restart(Rondo);
    wait_until(|| file_of(&node).contains("connected 3300"));
}

#[test]
fn a_file_that_is_in_use_or_damaged_stops_the_start_and_is_kept() {
    let mut node = Node::start(Rondo, &[]);
    node.check("CLUSTER SAVECONFIG", "+OK");
    let path = node.server.dir().join("nodes.conf");
    let port = node.bus_port.number().to_string();
    let arguments = ["--cluster-enabled", "yes", "--cluster-port", &port, "--cluster-config-file"];
    let refusal =
        || startup_error(Rondo.command(), &[&arguments[..], &[path.to_str().unwrap()]].concat());
    assert!(refusal().contains("nodes.conf is in use by another node"));

    node.server.kill();
    let damaged = file_of(&node).replace("master", "mister");
    fs::write(&path, &damaged).unwrap();
    assert!(refusal().contains(r#"nodes.conf: line 1: "mister" is not a valid flag"#));
    assert_eq!(file_of(&node), damaged);
}

#[test]
fn a_node_that_cannot_write_its_file_says_nothing_until_it_can() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("nodes.conf");
    let mute = Node::start(Rondo, &["--cluster-config-file", path.to_str().unwrap()]);
    let other = Node::start(Rondo, &[]);
    mute.meet(&other);
    wait_until(|| other.view_of(&mute).is_some() && mute.view_of(&other).is_some());
    let away = dir.path().with_extension("away");
    fs::rename(dir.path(), &away).unwrap();
    assert!(mute.shows("CLUSTER ADDSLOTS 5", "-ERR error saving the cluster node config"));
    let is_added = mute.view_of(&mute).unwrap().len() > 8;
    let refusal = mute.call("CLUSTER ADDSLOTS 6").to_string();
    assert!(refusal.starts_with("-ERR error saving") && !refusal.contains("in force"), "{refusal}");
    wait_until(|| other.view_of(&mute).unwrap()[7] == "disconnected");
    assert_eq!(other.view_of(&mute).unwrap().len(), 8);
    assert!(mute.shows("CLUSTER SAVECONFIG", "-ERR error saving the cluster node config"));

    fs::rename(&away, dir.path()).unwrap();
    // The first change was refused outright if a write had failed before it.
    wait_until(|| is_added || mute.shows("CLUSTER ADDSLOTS 5", "+OK"));
    wait_until(|| other.view_of(&mute).unwrap().last().unwrap() == "5");
    assert!(fs::read_to_string(&path).unwrap().contains("connected 5"));
}
