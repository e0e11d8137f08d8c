//! Random commands through chains of three servers, with links cut.
//!
//! `RONDO_DIFFERENTIAL_SEEDS` (`7` or `100..500`) chooses the seeds.

use std::fs;
use std::ops::Range;
use std::path::Path;

use rondo_model::Flags;

use super::workload::Workload;
use super::*;
use crate::differential::chosen_seeds;
use crate::differential::request::Request;

const SEEDS: Range<u64> = 0..12;
const BATCHES_PER_SEED: usize = 20;
/// Servers lay a stream's entries out differently, so only their number may end a node.
const LAYOUT: &[&str] = &["--stream-node-max-bytes", "0", "--repl-backlog-size", "16mb"];

#[test]
fn redis_to_rondo_to_redis() {
    run(&[redis(LAYOUT), rondo(5, LAYOUT), redis(LAYOUT)], |_| false);
}

#[test]
fn rondo_to_rondo_to_valkey() {
    run(&[rondo(5, LAYOUT), rondo(2, LAYOUT), valkey(LAYOUT)], |_| false);
}

#[test]
fn rondo_to_redis_to_rondo() {
    run(&[rondo(2, LAYOUT), redis(LAYOUT), rondo(1, LAYOUT)], |_| false);
}

#[test]
fn valkey_to_rondo_to_rondo() {
    // Valkey 9.1 sometimes leaves the rest of a pipeline unread after a command that has waited.
    let may_wait = |request: &Request| request.command.flags.contains(Flags::BLOCKING);
    run(&[valkey(LAYOUT), rondo(2, LAYOUT), rondo(5, LAYOUT)], may_wait);
}

/// All newer commands are sent, so this also shows that they travel in a form that 7.0 runs.
#[test]
fn rondo_to_redis7_to_rondo() {
    let gives_fields_deadlines = |request: &Request| {
        let is_timed = ["EX", "PX", "EXAT", "PXAT"].iter().any(|option| request.has(option));
        request.command.group == "hash" && (is_timed || request.command.name.contains("expire"))
    };
    run(&[rondo(5, LAYOUT), redis7(LAYOUT), rondo(2, LAYOUT)], gives_fields_deadlines);
}

#[test]
fn redis7_to_rondo_to_redis7() {
    run(&[redis7(LAYOUT), rondo(2, LAYOUT), redis7(LAYOUT)], |_| false);
}

fn run(chain @ [head, middle, tail]: &[Server; 3], is_left_out: fn(&Request) -> bool) {
    follow(middle, head);
    follow(tail, middle);
    let mut failure_count = 0;
    let is_rondo = head.log().contains("Rondo");
    let is_left_out =
        |request: &Request| is_left_out(request) || !is_rondo && is_undefined(request);
    for seed in chosen_seeds().unwrap_or(SEEDS) {
        let mut workload = Workload::new(head, seed, &is_left_out);
        for batch in 0..BATCHES_PER_SEED {
            workload.write_batch();
            match (batch, seed % 7) {
                (5, 0) => _ = head.client().call("CLIENT KILL TYPE replica"),
                (10, 2) => _ = middle.client().call("CLIENT KILL TYPE replica"),
                // Its id is then unknown to the head, so both replicas get a snapshot.
                (15, 4) => {
                    middle.client().check("REPLICAOF NO ONE", "+OK");
                    point_at(middle, head.port());
                }
                _ => {}
            }
        }
        if let Some(difference) = difference(chain) {
            let name = format!("chain-{}-seed-{seed}.txt", head.port());
            let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
            fs::write(&path, workload.history.join("\n")).unwrap();
            println!("Seed {seed} differs. Its commands are in {}\n{difference}", path.display());
            failure_count += 1;
        }
    }
    assert_eq!(failure_count, 0, "some seeds differ");
    // A peer goes on after a command from its master has failed, and only logs that.
    assert!(!chain.iter().any(|server| server.log().contains("== CRITICAL ==")));
    if chosen_seeds().is_none() {
        assert!(syncs(head)[1] > 0 && syncs(middle)[1] > 0, "no link has resumed");
    }
}

/// A peer propagates these as they were given, though its own replica may get another result.
fn is_undefined(request: &Request) -> bool {
    match request.command.name {
        // Among unequal scores, a range by name depends on the encoding.
        "zremrangebylex" => true,
        "zrangestore" => request.has("BYLEX"),
        // It keeps to itself that a write which fails has still grown the string.
        "bitfield" => request.has("FAIL"),
        _ => false,
    }
}

/// A key may expire while the servers are read, so a difference counts only if the head stood still.
fn difference([head, middle, tail]: &[Server; 3]) -> Option<String> {
    let is_rondo = head.log().contains("Rondo");
    let (everything, mut found) = (|server| everything(server, is_rondo), None);
    wait_until(|| {
        let expected = everything(head);
        catch_up(middle, head);
        catch_up(tail, middle);
        let copies = [("middle", everything(middle)), ("tail", everything(tail))];
        found = copies.iter().find_map(|(place, copy)| {
            let mut keys = copy.keys().chain(expected.keys());
            let key = keys.find(|key| copy.get(*key) != expected.get(*key))?;
            let (theirs, ours) = (copy.get(key), expected.get(key));
            Some(format!("{key}\n  the head has {ours:?}\n  the {place} has {theirs:?}"))
        });
        found.is_none() || everything(head) == expected
    });
    found
}
