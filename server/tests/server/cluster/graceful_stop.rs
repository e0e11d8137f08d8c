//! A master that is told to stop hands over to a replica first.

use super::*;
use crate::stock_writers::StockWriters;

const HANDS_OVER: &[&str] = &["--shutdown-on-sigterm", "failover", "save"];
const REFUSED: &str = "-ERR Errors trying to SHUTDOWN. Check logs.";

#[track_caller]
fn stop(node: &mut Node) {
    node.server.signal("SIGTERM");
    assert!(node.server.wait_for_exit().success());
}

/// Sends writes until one is not acknowledged. Returns the last count and what ended them.
fn count_until_refused(client: Client) -> (i64, std::io::Result<Frame>) {
    let mut count = 0;
    loop {
        match call_on(&mut client.stream(), &format!("INCR {}", KEYS[0])) {
            Ok(Frame::Integer(new)) => count = new,
            end => return (count, end),
        }
    }
}

/// The first node stops under a writer. Returns the others, of which one has taken over.
fn hand_over(masters: &[Kind], replicas: &[Kind]) -> Vec<Node> {
    let mut nodes = cluster(masters, replicas, &[]);
    let mut master = nodes.remove(0);
    master.check("CONFIG SET shutdown-on-sigterm failover", "+OK");
    let client = master.server.client();
    let writer = std::thread::spawn(|| count_until_refused(client));
    let wait = format!("WAIT {} 0", replicas.len());
    master.server.client().check_all(&format!("SET {{{}}}first 1\n{wait}", KEYS[0]));
    wait_until(|| master.slot_len() == 2);
    stop(&mut master);

    let (count, end) = writer.join().unwrap();
    let heir = || nodes.iter().find(|node| node.sees_owner(node));
    wait_until(|| heir().is_some_and(|heir| nodes.iter().all(|node| node.sees_owner(heir))));
    let heir = heir().unwrap();
    wait_until(|| heir.is_up());
    heir.check(&format!("GET {}", KEYS[0]), &count.to_string());
    if let Ok(reply) = end {
        assert_eq!(reply.to_string(), format!("-MOVED {KEY_SLOT} {}", heir.address()));
    }
    nodes
}

#[test]
fn rondo_and_valkey_hand_over_to_each_other() {
    in_parallel(2, |index| match index {
        0 => hand_over(&[Rondo], &[Valkey]),
        // Valkey exits before the election, so the other two masters have to make a majority.
        _ => hand_over(&[Valkey, Rondo, Rondo], &[Rondo]),
    });
}

#[test]
fn a_redis_replica_takes_over_and_gets_no_unknown_command() {
    in_parallel(2, |index| {
        let nodes = hand_over([&[Rondo][..], &[Rondo, Redis, Valkey]][index], &[Redis]);
        assert!(nodes.last().unwrap().shows("INFO stats", "unexpected_error_replies:0"));
    });
}

#[test]
fn a_replica_that_lags_or_may_not_take_over_is_passed_over() {
    let mut nodes = cluster(&[Rondo], &[Rondo; 3], &["--shutdown-timeout", "600"]);
    nodes[1].check("CONFIG SET cluster-replica-no-failover yes", "+OK");
    wait_until(|| nodes[0].sees_flag(&nodes[1], "nofailover"));
    nodes[2].server.signal("SIGSTOP");
    nodes[0].check(&format!("SET {} 1", KEYS[0]), "+OK");
    let [mut blocked] = nodes[0].server.blocked_clients([&format!("BLPOP {{{}}}list 0", KEYS[0])]);
    let mut caller = nodes[0].server.client();
    caller.send("SHUTDOWN SAFE FAILOVER");
    blocked.expect(&format!("-MOVED {KEY_SLOT} {}", nodes[3].address()));
    caller.expect_closed();
    assert!(nodes[0].server.wait_for_exit().success());
    nodes[2].server.signal("SIGCONT");
    wait_until(|| nodes[1..3].iter().all(|node| node.follows(&nodes[3]) && node.slot_len() == 1));
}

#[test]
fn without_a_replica_in_step_it_exits_unless_that_is_unsafe() {
    let mut nodes = cluster(&[Rondo], &[Rondo], &["--shutdown-timeout", "0"]);
    nodes[1].server.signal("SIGSTOP");
    nodes[0].check(&format!("SET {} 1", KEYS[0]), "+OK");
    for line in ["SHUTDOWN SAFE", "SHUTDOWN SAFE FAILOVER"] {
        nodes[0].check(line, REFUSED);
        nodes[0].check(&format!("SET {} 2", KEYS[0]), "+OK");
    }
    nodes[0].server.client().send("SHUTDOWN FAILOVER SAFE FORCE");
    assert!(nodes[0].server.wait_for_exit().success());
    nodes[1].server.signal("SIGCONT");
    assert!(nodes[1].sees_flag(&nodes[1], "slave"));
    nodes[1].server.client().send("SHUTDOWN SAFE FAILOVER");
    assert!(nodes[1].server.wait_for_exit().success());
}

#[test]
fn a_rolling_restart_under_stock_clients_loses_no_write() {
    let mut nodes = cluster(&[Rondo; 3], &[Rondo; 3], HANDS_OVER);
    let mut writers = StockWriters::start(nodes.iter().map(|node| node.server.port()), None);
    // Each node is a master when its turn comes.
    for index in 0..nodes.len() {
        let heir = (index + 3) % nodes.len();
        stop(&mut nodes[index]);
        assert!(nodes[heir].sees_flag(&nodes[heir], "master"));
        writers.await_more();
        nodes[index].restart(Rondo);
        wait_until(|| nodes[index].follows(&nodes[heir]) && nodes[index].is_up());
        wait_until(|| nodes.iter().all(|node| node.sees_replica(&nodes[index], &nodes[heir])));
        assert!(nodes[heir].shows("INFO stats", "sync_full:0"));
    }
    writers.check();
}
