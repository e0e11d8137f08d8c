//! The sum of data, eviction and compaction, between the commands of any schedule.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rondo_engine::{Server, Task};
use rondo_simulator::Simulation;
use rondo_store::heap::Mover;

use crate::{MACHINES, ask, on_machines, play, program};

/// Shards that evict side by side may each take a key or two too many.
const OVERSHOOT_BYTES: usize = 6000;
const POLICIES: [&str; 2] = ["allkeys-lru", "allkeys-adaptive"];

/// Moves every block of every shard, `count` times, with the clients' rounds in between.
fn compact_repeatedly(server: &Server, count: usize) {
    server.submit(Task::with_all_shards(server, move |cx| {
        for shard in 0..cx.server.shard_count() {
            let mut cursor = Default::default();
            while !cx.compact(shard, &mut Mover::of_everything(50), &mut cursor) {}
        }
        if count > 1 {
            compact_repeatedly(cx.server, count - 1);
        }
    }));
}

/// Plays short programs under a limit, and recounts each shard after every part. Returns the
/// limit, and the counted bytes just after each part that evicted.
fn audited(
    simulation: &mut Simulation,
    (room_bytes, policy): (usize, &str),
    templates: &[&str],
) -> (usize, Vec<usize>) {
    simulation.settle();
    let limit_bytes = simulation.server().memory.startup_bytes.get() as usize + room_bytes;
    let after_evictions = Arc::new(Mutex::new(Vec::new()));
    let (record, evicted_counts) = (Arc::clone(&after_evictions), Mutex::new(BTreeMap::new()));
    simulation.server().auditor.get_or_init(|| {
        Box::new(move |server, shard| {
            assert_eq!(shard.databases.totals(), shard.databases.recount());
            shard.databases.iter().for_each(|(_, keyspace)| keyspace.audit());
            let count = shard.stats.evicted_keys;
            if evicted_counts.lock().unwrap().insert(shard.index, count).unwrap_or(0) < count {
                record.lock().unwrap().push(server.memory.counted_bytes());
            }
        })
    });
    let limit = format!("CONFIG SET maxmemory {limit_bytes} maxmemory-policy {policy}");
    play(simulation, &[vec![limit]]);
    for turn in 0..12 {
        let programs = [0, 1, 2].map(|client| {
            let lines = program(templates, 8, &mut simulation.rng).into_iter().enumerate();
            // The two commands of a pair name the same key.
            let name = |index: usize| format!("{turn}:{client}:{}", index / 2);
            lines.map(|(index, line)| line.replace('#', &name(index))).collect()
        });
        compact_repeatedly(simulation.server(), 3);
        play(simulation, &programs);
        assert!(simulation.server().memory.counted_bytes() <= limit_bytes, "eviction has stopped");
    }
    (limit_bytes, after_evictions.lock().unwrap().clone())
}

#[test]
fn the_sum_of_data_equals_a_recount_whatever_the_commands() {
    let templates = [
        "SET K N PX N",
        "SETRANGE K 3000 N",
        "APPEND K N",
        "RENAME K L",
        "COPY K L REPLACE",
        "MOVE K 1",
        "SWAPDB 0 1",
        "DEL K L",
        "RPUSH L N N; LPOP L",
        "SADD C N x; SUNIONSTORE K C C",
        "HSETEX h# PX N FIELDS 1 N N",
        "ZADD z N #",
        "XADD x MAXLEN 5 * N N; XGROUP CREATE x N 0; XREADGROUP GROUP N c STREAMS x >",
        "PREFIX SET K; PREFIX SET h RESERVE 2000; PREFIX SET L LIMIT 900",
        "PREFIX DEL K; PREFIX DEL L",
        "PREFIX SET \"\" LIMIT 5000; UNLINK.MATCH K; EXPIRE L 9; PERSIST L",
        "MULTI; PFADD p #; BF.ADD b #; EXEC",
    ];
    for policy in POLICIES {
        on_machines(&MACHINES[..2], |simulation| {
            drop(audited(simulation, (12_000, policy), &templates))
        });
    }
    on_machines(&MACHINES[..1], |simulation| {
        simulation.force_compression();
        audited(simulation, (400_000, POLICIES[0]), &templates);
    });
}

#[test]
fn keys_are_evicted_only_down_to_the_limit() {
    let (expiring, lasting) =
        (format!("SET # {} EX 1000", "v".repeat(500)), ["SETRANGE # 500 N", "RPUSH # N"]);
    for (room_and_policy @ (_, policy), templates) in [
        ((60_000, POLICIES[0]), &lasting[..]),
        ((60_000, POLICIES[1]), &lasting),
        ((9000, "volatile-adaptive"), &[&expiring]),
    ] {
        on_machines(&MACHINES[..2], |simulation| {
            // Settling lets time pass until every deadline, which would leave nothing to evict.
            ask(simulation, "DEBUG SET-ACTIVE-EXPIRE 0");
            let (limit_bytes, counts) = audited(simulation, room_and_policy, templates);
            let least_bytes = *counts.iter().min().expect("nothing was evicted");
            assert!(
                least_bytes >= limit_bytes - OVERSHOOT_BYTES,
                "{policy}, {limit_bytes}: {counts:?}"
            );
        });
    }
}
