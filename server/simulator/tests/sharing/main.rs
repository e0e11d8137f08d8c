//! Counts the writes that one core makes and another reads, while the real engine runs full rounds.
//!
//! It is a count, and no measurement of scaling. The observer sees the whole process, so this test
//! has a program of its own. `--nocapture` shows the figures.

#![cfg(debug_assertions)]

mod cache_lines;

use rondo_config::{Config, Fsync};
use rondo_simulator::{Machine, MemoryDisk, Socket};

const SHARD_COUNTS: [usize; 3] = [2, 16, 64];
/// Two connections for each shard, each with a full batch, make a full round.
const BATCH_LEN: usize = 256;
/// Under a memory limit, a connection gets long batches only when its replies are known to be small.
/// The origin runs the short ones itself, and the last brings each shard back to its owner.
const WARM_UP_LENS: [usize; 5] = [1, 1, 1, 1, BATCH_LEN];
const LIMIT_BYTES: usize = 16 << 30;
/// The schedule decides who sleeps, so a single round of few shards may be unusually cheap.
const COMMANDS_MIN: usize = 16_384;
/// The threads of the disk run freely, and addresses decide which atomics share a line.
const TOLERANCE: f64 = 1.15;

/// Has every connection set `len` keys, and waits for the replies.
fn set_keys(machine: &mut Machine, sockets: &[Socket], len: usize) {
    for (number, socket) in sockets.iter().enumerate() {
        let set = |key| format!("*3\r\n$3\r\nSET\r\n$7\r\n{number:03}:{key:03}\r\n$1\r\nv\r\n");
        machine.simulation.write(*socket, String::from_iter((0..len).map(set)).as_bytes());
    }
    for socket in sockets {
        let mut replies = Vec::new();
        machine.run_until(|machine| {
            replies.extend(machine.simulation.read(*socket));
            (replies.len() >= len * "+OK\r\n".len()).then_some(())
        });
        assert_eq!(replies, "+OK\r\n".repeat(len).as_bytes());
    }
}

/// The writes and the fetches for each command.
fn count(shards: usize, has_limit: bool, appendonly: bool) -> [f64; 2] {
    let mut config =
        Config { shards, appendonly, save: Vec::new(), dir: "/data".into(), ..Config::default() };
    config.disk.appendfsync = Fsync::No;
    config.memory.limit_bytes = if has_limit { LIMIT_BYTES } else { 0 };
    let mut machine = Machine::with_config(0, &MemoryDisk::new(0), config, 1024);
    machine.await_load();
    let connect = |_| {
        // The same draw puts every connection on the same core.
        machine.simulation.rng = fastrand::Rng::with_seed(0);
        machine.simulation.connect()
    };
    let sockets = Vec::from_iter((0..2 * shards).map(connect));
    WARM_UP_LENS.iter().for_each(|&len| set_keys(&mut machine, &sockets, len));

    let round_len = sockets.len() * BATCH_LEN;
    let round_count = COMMANDS_MIN.div_ceil(round_len);
    cache_lines::take_counts();
    (0..round_count).for_each(|_| set_keys(&mut machine, &sockets, BATCH_LEN));
    let counts = cache_lines::take_counts();
    [counts.writes, counts.fetches].map(|count| count as f64 / (round_count * round_len) as f64)
}

#[test]
fn what_cores_write_for_each_other_does_not_grow_with_the_shards() {
    rondo_atomic::observe(cache_lines::record);
    let mut grown = Vec::new();
    for (has_limit, appendonly) in [(false, false), (true, false), (false, true), (true, true)] {
        let counts = SHARD_COUNTS.map(|shards| count(shards, has_limit, appendonly));
        println!("maxmemory {has_limit}, AOF {appendonly}: [writes, fetches] {counts:.4?}");
        let [[few_writes, few_fetches], ..] = counts;
        assert!(few_writes > 0.0, "the observer sees the engine");
        // On two shards half of the commands stay on their origin, and on many nearly none do. Each
        // of the others makes one more core fetch what the origin has written once.
        let grows = |&[writes, fetches]: &[f64; 2]| {
            writes > few_writes * TOLERANCE || fetches > 2.0 * few_fetches * TOLERANCE
        };
        if counts.iter().any(grows) {
            grown.push((has_limit, appendonly));
        }
    }
    assert_eq!(grown, [], "with maxmemory and the AOF set so, the counts grow");
}
