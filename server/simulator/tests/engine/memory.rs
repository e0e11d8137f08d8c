//! The sum of data, eviction and compaction, between the commands of any schedule.

use std::sync::{Arc, Mutex};

use rondo_engine::{AllShards, Server, Task};
use rondo_simulator::Simulation;
use rondo_store::heap::Mover;

use crate::{MACHINES, on_machines, play, program};

/// What a task under a loan of all shards has seen.
#[derive(Clone, Copy, Debug, Default)]
struct Audit {
    counted_bytes: usize,
    evicted_count: u64,
    is_sum_right: bool,
}

/// Also moves every block of every shard.
fn audit(cx: &mut AllShards) -> Audit {
    for shard in 0..cx.server.shard_count() {
        let mut cursor = Default::default();
        while !cx.compact(shard, &mut Mover::of_everything(50), &mut cursor) {}
    }
    let databases = || cx.shards().map(|shard| &shard.databases);
    let data_bytes: usize = databases().map(|databases| databases.totals().bytes).sum();
    Audit {
        counted_bytes: cx.server.memory.startup_bytes.get() as usize + data_bytes,
        evicted_count: cx.shards().map(|shard| shard.stats.evicted_keys).sum(),
        is_sum_right: databases().all(|databases| databases.totals() == databases.recount()),
    }
}

const AUDITS_PER_TURN: usize = 6;

/// Each audit asks for the next, so the clients' rounds fall between them.
fn audit_repeatedly(server: &Server, audits: Arc<Mutex<Vec<Audit>>>, count: usize) {
    server.submit(Task::with_all_shards(server, move |cx| {
        audits.lock().unwrap().push(audit(cx));
        if count > 1 {
            audit_repeatedly(cx.server, audits, count - 1);
        }
    }));
}

/// Plays short programs, each with audits in its course. Returns the limit too.
fn audited(
    simulation: &mut Simulation,
    room_bytes: usize,
    templates: &[&str],
) -> (usize, Vec<Audit>) {
    simulation.settle();
    let limit_bytes = simulation.server().memory.startup_bytes.get() as usize + room_bytes;
    play(
        simulation,
        &[vec![format!("CONFIG SET maxmemory {limit_bytes} maxmemory-policy allkeys-lru")]],
    );
    let audits = Arc::new(Mutex::new(Vec::new()));
    for turn in 0..12 {
        let programs = [0, 1, 2].map(|client| {
            let lines = program(templates, 8, &mut simulation.rng).into_iter().enumerate();
            lines
                .map(|(index, line)| line.replace('#', &format!("{turn}:{client}:{index}")))
                .collect()
        });
        audit_repeatedly(simulation.server(), Arc::clone(&audits), AUDITS_PER_TURN);
        play(simulation, &programs);
    }
    let audits = audits.lock().unwrap().clone();
    assert_eq!(audits.len(), 12 * AUDITS_PER_TURN);
    assert!(audits.iter().all(|audit| audit.is_sum_right), "{audits:?}");
    (limit_bytes, audits)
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
        "MULTI; PFADD p #; BF.ADD b #; EXEC",
    ];
    on_machines(&MACHINES[..2], |simulation| drop(audited(simulation, 12_000, &templates)));
}

#[test]
fn keys_are_evicted_only_down_to_the_limit() {
    on_machines(&MACHINES[..2], |simulation| {
        let (limit_bytes, audits) = audited(simulation, 60_000, &["SETRANGE # 500 N", "RPUSH # N"]);
        let evicting: Vec<_> = audits.iter().filter(|audit| audit.evicted_count > 0).collect();
        // Shards that evict side by side may each take one key too many, and the three programs
        // may all have been admitted before the next eviction.
        let near_bytes = limit_bytes - 6000..limit_bytes + 3 * 8 * 600;
        let is_near = |audit: &&Audit| near_bytes.contains(&audit.counted_bytes);
        assert!(!evicting.is_empty() && evicting.iter().all(is_near), "{limit_bytes}: {audits:?}");
    });
}
