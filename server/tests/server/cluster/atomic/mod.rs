//! Atomic slot migration with Rondo as the source, the target or both.

use super::*;

mod commands;
mod faults;
mod moves;

/// Keys of [`KEY_SLOT`].
const KEY_COUNT: i64 = 300;

fn add_keys(node: &Node) {
    let lines = (0..KEY_COUNT).map(|index| format!("SET {{b}}{index} {index:01000}"));
    node.server.client().pipeline(lines);
}

#[track_caller]
fn migrate(source: &Node, target: &Node, ranges: &str) {
    source.check(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE {ranges} NODE {}", target.id), "+OK");
}

/// The state of the node's newest migration, and its message.
fn newest(node: &Node) -> (String, String) {
    let jobs = node.call("CLUSTER GETSLOTMIGRATIONS");
    let facts = |job: &Frame| (job.field("state").text(), job.field("message").text());
    jobs.items().first().map(facts).unwrap_or_default()
}

#[track_caller]
fn await_end(node: &Node, state: &str, part_of_message: &str) {
    wait_until(|| matches!(&*newest(node).0, "success" | "failed" | "cancelled"));
    let found = newest(node);
    assert!(found.0 == state && found.1.contains(part_of_message), "{found:?}");
}

#[track_caller]
fn move_slots(source: &Node, target: &Node, ranges: &str) {
    migrate(source, target, ranges);
    [source, target].into_iter().for_each(|node| await_end(node, "success", ""));
}

/// Leaves the target with only some of the keys of [`KEY_SLOT`], until [`speed_up`].
#[track_caller]
fn begin_slowly(source: &Node, target: &Node) {
    source.check("CONFIG SET rdb-key-save-delay 10000000", "+OK");
    migrate(source, target, &format!("{KEY_SLOT} {KEY_SLOT}"));
    wait_until(|| target.slot_len() > 0);
}

fn speed_up(source: &Node) {
    source.check("CONFIG SET rdb-key-save-delay 0", "+OK");
}
