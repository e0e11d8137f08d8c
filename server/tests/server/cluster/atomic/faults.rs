//! Migrations that are cut short, after which each key has one owner.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use super::*;

/// Waits until the source serves the slot, and the others have none of it.
#[track_caller]
fn assert_source_has_slot(source: &Node, others: &[&Node]) {
    wait_until(|| others.iter().all(|node| node.slot_len() == 0));
    wait_until(|| source.shows("SET {b}0 again", "+OK"));
    assert_eq!(source.slot_len(), KEY_COUNT);
    wait_until(|| others.iter().all(|node| node.sees_owner(source)));
}

#[test]
fn the_source_keeps_the_slot_after_any_interruption() {
    let nodes = cluster(&[Rondo, Rondo], &[Rondo, Valkey], &[]);
    let (source, target, replica) = (&nodes[0], &nodes[1], &nodes[3]);
    add_keys(source);
    for (node, line, state, message) in [
        (source, "CLUSTER CANCELSLOTMIGRATIONS", "cancelled", ""),
        (target, "CLUSTER MIGRATION CANCEL ALL", "failed", "Cancelled"),
        (target, "CLIENT KILL TYPE normal", "failed", "Connection lost"),
        (target, "FLUSHALL", "failed", "Data was flushed"),
        (target, "CLUSTER FLUSHSLOT 3300", "failed", "Data was flushed"),
        (target, "CLIENT PAUSE 1 WRITE", "failed", "Writes were paused"),
        (target, "CONFIG SET maxmemory 1", "failed", "OOM"),
        (source, "DEBUG RELOAD", "failed", "Data was flushed"),
    ] {
        begin_slowly(source, target);
        wait_until(|| replica.shows("CLUSTER GETSLOTMIGRATIONS", "occurring"));
        assert!(source.shows("CLUSTER INFO", "cluster_slot_migration_active_tasks:1"));
        assert!(!matches!(node.call(line), Frame::Error(_)), "{line}");
        speed_up(source);
        await_end(source, state, message);
        assert!(source.shows("CLUSTER INFO", "cluster_slot_migration_active_tasks:0"));
        target.check("CONFIG SET maxmemory 0", "+OK");
        wait_until(|| !replica.shows("CLUSTER GETSLOTMIGRATIONS", "occurring"));
        assert_source_has_slot(source, &[target, replica]);
    }

    source.check("CONFIG SET client-output-buffer-limit 'replica 100000 0 0'", "+OK");
    begin_slowly(source, target);
    add_keys(source);
    await_end(source, "failed", "client-output-buffer-limit");
    assert_source_has_slot(source, &[target, replica]);

    begin_slowly(source, target);
    source.check("FLUSHALL", "+OK");
    speed_up(source);
    await_end(source, "failed", "Data was flushed");
    wait_until(|| target.slot_len() == 0 && replica.slot_len() == 0);
}

#[test]
fn a_crash_or_a_failover_of_either_side_drops_the_copy() {
    let mut nodes = cluster(&[Rondo, Rondo], &[Rondo, Rondo], &["--appendonly", "yes"]);
    add_keys(&nodes[0]);
    wait_until(|| nodes[2].slot_len() == KEY_COUNT);

    begin_slowly(&nodes[0], &nodes[1]);
    wait_until(|| nodes[3].slot_len() > 0);
    nodes[1].server.kill();
    nodes[3].fail_over("TAKEOVER");
    nodes[1].restart(Rondo);
    await_end(&nodes[0], "failed", "Connection lost");
    wait_until(|| nodes[1].follows(&nodes[3]) && nodes[0].sees_flag(&nodes[3], "master"));
    assert_source_has_slot(&nodes[0], &[&nodes[1], &nodes[3]]);

    begin_slowly(&nodes[0], &nodes[3]);
    nodes[2].fail_over("");
    await_end(&nodes[0], "failed", "");
    assert_source_has_slot(&nodes[2], &[&nodes[1], &nodes[3]]);

    begin_slowly(&nodes[2], &nodes[3]);
    nodes[2].restart(Rondo);
    await_end(&nodes[3], "failed", "Connection lost");
    wait_until(|| nodes[1].slot_len() == 0 && nodes[3].slot_len() == 0);
    assert_eq!(nodes[2].slot_len(), KEY_COUNT);
}

/// The source deletes its copy, so the target's replica must have one by then.
#[test]
fn the_hand_over_waits_for_the_targets_replica() {
    let mut nodes = cluster(&[Rondo, Rondo], &[Rondo, Rondo], &[]);
    add_keys(&nodes[0]);
    nodes[3].check("CLIENT PAUSE 600000 WRITE", "+OK");
    migrate(&nodes[0], &nodes[1], "3300 3300");
    wait_until(|| nodes[1].slot_len() == KEY_COUNT);
    thread::sleep(Duration::from_millis(100));
    nodes[0].check("SET {b}0 late", "+OK");
    nodes[3].check("CLIENT UNPAUSE", "+OK");
    await_end(&nodes[0], "success", "");
    nodes[1].server.kill();
    wait_until(|| nodes[3].sees_owner(&nodes[1]));
    nodes[3].fail_over("TAKEOVER");
    wait_until(|| nodes[3].shows("GET {b}0", "late"));
    nodes[3].check("DBSIZE", &format!(":{KEY_COUNT}"));
}

/// Has the next link to `target` go through a relay, which stops at `word` from the source. It then
/// gives the connection to the source and that to the target, which stay open.
fn stop_link_at(source: &Node, target: &Node, word: &'static str) -> Receiver<[TcpStream; 2]> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (relay_port, port) = (listener.local_addr().unwrap().port(), target.server.port());
    target.check(&format!("CONFIG SET cluster-announce-port {relay_port}"), "+OK");
    wait_until(|| source.shows("CLUSTER NODES", &format!(":{relay_port}@")));
    let (sender, stopped) = mpsc::channel();
    thread::spawn(move || {
        let mut from = listener.accept().unwrap().0;
        let mut to = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let (mut replies, mut back) = (to.try_clone().unwrap(), from.try_clone().unwrap());
        thread::spawn(move || std::io::copy(&mut replies, &mut back));
        let mut buffer = vec![0; 1 << 20];
        while let Ok(len @ 1..) = from.read(&mut buffer) {
            if String::from_utf8_lossy(&buffer[..len]).contains(word) {
                return sender.send([from, to]).unwrap();
            }
            to.write_all(&buffer[..len]).unwrap();
        }
    });
    stopped
}

#[test]
fn writes_to_the_moving_slot_wait_until_its_owner_is_certain() {
    let nodes = cluster(&[Rondo, Rondo], &[], &[]);
    let (source, target) = (&nodes[0], &nodes[1]);
    add_keys(source);
    let mut writer = source.server.client();

    source.check("CONFIG SET cluster-slot-migration-write-pause-timeout 100", "+OK");
    let stopped = stop_link_at(source, target, "PAUSED");
    migrate(source, target, "3300 3300");
    let sockets = stopped.recv_timeout(PATIENCE);
    writer.check("SET {b}0 during", "+OK");
    await_end(source, "failed", "Timed out during slot failover");
    sockets.iter().flatten().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    source.check("CONFIG SET cluster-slot-migration-write-pause-timeout 60000", "+OK");

    // For all that the source knows, the grant has arrived.
    let stopped = stop_link_at(source, target, "FAILOVER-GRANTED");
    migrate(source, target, "3300 3300");
    let sockets = stopped.recv_timeout(PATIENCE).unwrap();
    sockets.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    writer.send("SET {b}0 later");
    source.check("CLUSTER CANCELSLOTMIGRATIONS", "+OK");
    source.check("SET c 1", "+OK");
    source.check("GET {b}0", "during");
    writer.expect("+OK");
    await_end(source, "failed", "did not take the slots");
    assert_source_has_slot(source, &[target]);
}

#[test]
fn a_link_may_write_only_to_its_slots() {
    let nodes = cluster(&[Rondo, Rondo], &[], &[]);
    let (name, source, target) = ("a".repeat(40), &nodes[0].id, &nodes[1]);
    target.check("SET a own", "+OK");
    for line in [
        "SET a 1",
        "FLUSHALL",
        "CONFIG SET port 1",
        "LPUSH b 1",
        "CLUSTER SYNCSLOTS FAILOVER-GRANTED",
    ] {
        let mut link = target.server.client();
        let establish = format!("ESTABLISH SOURCE {source} NAME {name} SLOTSRANGE 3300 3300");
        link.check(&format!("CLUSTER SYNCSLOTS {establish}"), "+OK");
        link.send_raw(encode(&["SET", "b", "1"]));
        link.send_raw(encode(&words(line)));
        while link.try_read().is_ok() {}
        await_end(target, "failed", "");
        wait_until(|| target.slot_len() == 0);
        target.check("GET a", "own");
    }
}
