//! A master that comes back before anyone has noticed, with or without its latest data.

use std::fs;
use std::path::PathBuf;

use super::*;

const WRITE: &str = "INCR b";

/// A ping would put the replica ahead of a master that has all the writes.
fn pair(replica: Kind, extra_args: &[&str]) -> Vec<Node> {
    cluster(&[Rondo], &[replica], &[&["--repl-ping-replica-period", "600"], extra_args].concat())
}

fn write_to_both(master: &Node) {
    master.server.client().check_all(&format!("{WRITE}\nWAIT 1 0 => :1"));
}

fn log_file(node: &Node) -> PathBuf {
    node.server.dir().join("appendonlydir/appendonly.aof.1.incr.aof")
}

/// Restarts the master, which must answer no request from its own data.
#[track_caller]
fn expect_hand_over(nodes: &mut [Node], count: i64) {
    nodes[0].restart(Rondo);
    let [master, .., replica] = &*nodes else { unreachable!() };
    wait_until(|| {
        let replies = [WRITE, "GET b"].map(|line| master.call(line).to_string());
        let is_refusal = |it: &String| it.starts_with("-CLUSTERDOWN") || it.starts_with("-MOVED");
        assert!(replies.iter().all(is_refusal), "{replies:?}");
        master.follows(replica) && replica.is_up()
    });
    replica.check("GET b", &count.to_string());
    assert_eq!(master.slot_len(), 1);
}

#[test]
fn a_master_without_files_hands_over_to_any_kind_of_replica() {
    in_parallel(3, |index| {
        let kind = [Rondo, Redis, Valkey][index];
        let mut nodes =
            cluster(&[Rondo, kind], &[kind], &["--cluster-allow-reads-when-down", "yes"]);
        write_to_both(&nodes[0]);
        expect_hand_over(&mut nodes, 1);
    });
}

#[test]
fn a_replica_that_has_had_only_a_snapshot_has_more_than_an_older_one() {
    let mut nodes = cluster(&[Rondo, Rondo], &[], &["--repl-ping-replica-period", "600"]);
    nodes[0].server.client().check_all(&format!("{WRITE}\nSAVE\n{WRITE}"));
    nodes.push(Node::start(Rondo, &[]));
    nodes[..2].iter().for_each(|node| nodes[2].meet(node));
    wait_for_mesh(&nodes);
    nodes[2].replicate(&nodes[0]);
    expect_hand_over(&mut nodes, 2);
}

#[test]
fn a_master_whose_log_lacks_its_end_hands_over() {
    let mut nodes = pair(Rondo, LOGGED);
    write_to_both(&nodes[0]);
    let synced = fs::read(log_file(&nodes[0])).unwrap();
    write_to_both(&nodes[0]);
    nodes[0].server.kill();
    fs::write(log_file(&nodes[0]), synced).unwrap();
    expect_hand_over(&mut nodes, 2);
}

/// The replica is ahead of the size of the log, by the requests of `WAIT`, but lacks its last write.
#[test]
fn a_master_whose_log_has_more_than_its_replica_stays() {
    let mut nodes = pair(Rondo, LOGGED);
    (0..20).for_each(|_| write_to_both(&nodes[0]));
    nodes[1].check("CONFIG SET masterauth wrong", "+OK");
    nodes[0].check("CLIENT KILL TYPE replica", ":1");
    nodes[0].check(WRITE, ":21");
    nodes[0].restart(Rondo);
    nodes[1].check("CONFIG SET masterauth ''", "+OK");
    wait_until(|| nodes[1].follows(&nodes[0]) && nodes[0].is_up());
    nodes[0].check("GET b", "21");
    nodes[0].server.kill();
    nodes[0].restart(Redis);
    wait_until(|| nodes[0].slot_len() == 1);
}

#[test]
fn after_a_shutdown_a_master_stays_and_needs_no_replica() {
    in_parallel(2, |index| {
        let mut nodes = pair(Rondo, [LOGGED, &["--save", "3600 1"]][index]);
        write_to_both(&nodes[0]);
        for is_replica_gone in [false, true] {
            nodes[0].server.signal("SIGTERM");
            assert!(nodes[0].server.wait_for_exit().success());
            if is_replica_gone {
                nodes[1].server.kill();
                // A wait for the replica would now outlast the test's patience.
                nodes[0].add_arguments(&["--cluster-node-timeout", "3600000"]);
            }
            nodes[0].restart(Rondo);
            wait_until(|| {
                if is_replica_gone { nodes[0].is_up() } else { nodes[1].follows(&nodes[0]) }
            });
        }
        nodes[0].check("GET b", "1");
    });
}

#[test]
fn a_master_that_comes_back_at_another_address_hands_over() {
    let mut nodes = pair(Rondo, &[]);
    write_to_both(&nodes[0]);
    let port = Port::reserve();
    nodes[0].add_arguments(&["--cluster-announce-port", &port.number().to_string()]);
    expect_hand_over(&mut nodes, 1);
}

/// The master has written since its restart, and the replica has the longer stream from before.
#[test]
fn a_replica_of_an_earlier_history_does_not_count() {
    in_parallel(3, |index| {
        let (first, is_frozen) = [(Rondo, true), (Rondo, false), (Redis, false)][index];
        let mut nodes = cluster(&[first], &[Rondo], LOGGED);
        write_to_both(&nodes[0]);
        let synced = fs::read(log_file(&nodes[0])).unwrap();
        nodes[0].server.client().check_all("SETRANGE b 0 1000\nWAIT 1 0 => :1");
        nodes[1].check("CONFIG SET masterauth wrong", "+OK");
        match is_frozen {
            true => nodes[1].server.signal("SIGSTOP"),
            false => nodes[1].check("CONFIG SET cluster-replica-no-failover yes", "+OK"),
        }
        nodes[0].server.kill();
        fs::write(log_file(&nodes[0]), synced).unwrap();
        nodes[0]
            .add_arguments(&["--cluster-node-timeout", if is_frozen { "2000" } else { "30000" }]);
        nodes[0].restart(Rondo);
        nodes[0].server.client().await_reply(WRITE, ":2");

        nodes[0].server.kill();
        nodes[1].server.signal("SIGCONT");
        nodes[1].check("CONFIG SET cluster-replica-no-failover no", "+OK");
        expect_to_stay(&mut nodes[0], "2");
    });
}

#[track_caller]
fn expect_to_stay(master: &mut Node, value: &str) {
    master.restart(Rondo);
    wait_until(|| master.is_up());
    assert!(master.sees_flag(master, "master"));
    master.check("GET b", value);
}

#[test]
fn a_redis_replica_that_still_has_another_shards_data_does_not_count() {
    let mut nodes = cluster(&[Rondo, Rondo], &[], LOGGED);
    nodes.push(Node::start(Redis, &[]));
    nodes[..2].iter().for_each(|node| nodes[2].meet(node));
    wait_for_mesh(&nodes);
    nodes[2].replicate(&nodes[1]);
    nodes[1].server.client().check_all("SET a 1\nWAIT 1 0 => :1");
    nodes[0].check(WRITE, ":1");
    nodes[0].check("CONFIG SET repl-diskless-sync-delay 600", "+OK");
    nodes[2].check(&format!("CLUSTER REPLICATE {}", nodes[0].id), "+OK");
    wait_until(|| nodes[0].sees_replica(&nodes[2], &nodes[0]));
    nodes[0].check("CLUSTER SAVECONFIG", "+OK");
    nodes[0].server.kill();
    let file = nodes[0].server.dir().join("nodes.conf");
    let saved = fs::read(&file).unwrap();
    expect_to_stay(&mut nodes[0], "1");

    for kind in [Redis, Valkey] {
        nodes[0].server.kill();
        fs::write(&file, &saved).unwrap();
        nodes[0].add_arguments(&["--appendonly", "no"]);
        nodes[0].restart(kind);
        nodes[0].check("CLUSTER MYID", &nodes[0].id);
    }
}

#[test]
fn a_master_that_may_lack_keys_moves_no_slot() {
    let mut nodes = cluster(&[Rondo, Rondo], &[Rondo], &[]);
    write_to_both(&nodes[0]);
    nodes[2].server.signal("SIGSTOP");
    nodes[0].restart(Rondo);
    for line in [
        format!("CLUSTER MIGRATESLOTS SLOTSRANGE {KEY_SLOT} {KEY_SLOT} NODE {}", nodes[1].id),
        format!("CLUSTER GETKEYSINSLOT {KEY_SLOT} 1"),
        "CLUSTER MIGRATION IMPORT 16000 16000".to_owned(),
    ] {
        let reply = nodes[0].call(&line).to_string();
        assert!(reply.starts_with("-TRYAGAIN"), "{line}: {reply}");
    }
    nodes[2].server.signal("SIGCONT");
    nodes[2].server.client().await_reply("GET b", "1");
}
