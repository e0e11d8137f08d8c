//! What it costs other clients when one removes much of a large collection.
//!
//! The longest `MGET` of another client while half of a million elements go. Two shards on shared
//! CPUs, a new server each run, and half the repeats.

use std::time::SystemTime;

use rondo_harness::encode;

use super::slow_commands::{time_beside_probe, wait_target};
use super::*;
use crate::collections::{CollectionType, GROUP, HASH, LIST, SET, SORTED_SET, STREAM};

/// `#` stands for half of the collection's length.
const REMOVALS: [(CollectionType, &str); 7] = [
    (LIST, "LTRIM big # -1"),
    (LIST, "LPOP big #"),
    (SET, "SPOP big #"),
    (SORTED_SET, "ZPOPMIN big #"),
    (SORTED_SET, "ZREMRANGEBYRANK big 0 #"),
    (STREAM, "XTRIM big MAXLEN #"),
    (HASH, "HSET big m0:000000000000 value"),
];

pub fn run(bench: &Benchmark) -> Result<()> {
    let groups = bench.size(1_000_000 / GROUP);
    for (kind, command) in REMOVALS {
        let line = command.replace('#', &(groups * GROUP / 2).to_string());
        let words = Vec::from_iter(line.split(' '));
        let has_deadlines = kind.name == HASH.name;
        let repeats = bench.repeats.div_ceil(2);
        let row = bench.measure_fresh(&RONDO_AND_REDIS, Setup::TWO_SHARDS, repeats, |server| {
            let start = Instant::now();
            kind.build(server, "big", groups)?;
            if has_deadlines {
                expire_half(server, groups, 2 * start.elapsed() + Duration::from_millis(200))?;
            }
            let (_, worst_wait) = time_beside_probe(server, &encode(&words))?;
            Ok(Sample::new(worst_wait.as_secs_f64() * 1e3, "ms"))
        })?;
        let name = if has_deadlines { "HSET among due fields" } else { words[0] };
        bench.table.print(&format!("wait in {name}"), &row, wait_target(&row))?;
    }
    Ok(())
}

/// Gives half of the hash's fields one deadline, `delay` from now, and waits for it to pass.
fn expire_half(server: &Server, groups: u64, delay: Duration) -> Result<()> {
    let deadline = SystemTime::now() + delay;
    let deadline_ms = deadline.duration_since(SystemTime::UNIX_EPOCH)?.as_millis();
    let names = String::from_iter((0..GROUP / 2).map(|place| format!(" m{place}:__index__")));
    let template = format!("HPEXPIREAT big {deadline_ms} FIELDS {}{names}", GROUP / 2);
    server.fill(Options { keys: groups, ..server.load_of(&template) })?;
    let left = deadline.duration_since(SystemTime::now()).context("fields expired too soon")?;
    thread::sleep(left + Duration::from_millis(2));
    Ok(())
}
