//! What one client's slow command costs the others, itself, and the server's memory.
//!
//! On 2 million keys and collections of a million, with two shards on shared CPUs and half the
//! repeats: the longest `MGET` of another client, and the command's time up to its last byte. Then
//! the resident memory that an unread `LRANGE` of 200 MB adds.

use std::io::{BufRead, Read, Write};
use std::net::Shutdown;

use rondo_harness::{Client, encode};
use rondo_tune::target::Target;

use super::*;
use crate::collections::{GROUP, HASH, LIST, SET, SORTED_SET, STREAM};

/// Another client may wait a twentieth of what it does in Redis, or this long.
const WAIT_MAX_MS: f64 = 12.0;
const REPLY_MEGABYTES: u64 = 200;

const COMMANDS: [&str; 13] = [
    "KEYS *",
    "KEYS none*",
    "HGETALL hash",
    "SMEMBERS set",
    "LRANGE list 0 -1",
    "ZRANGE sorted 0 -1 WITHSCORES",
    "XRANGE stream - +",
    "SINTER set set2",
    "SORT list ALPHA",
    "DUMP hash",
    "SUNIONSTORE result set set2",
    "ZUNIONSTORE result 2 sorted set",
    "RESTORE result 0 PAYLOAD REPLACE",
];

pub fn run(bench: &Benchmark) -> Result<()> {
    let servers = bench.start_all(Setup::TWO_SHARDS, fill)?;
    let payload = servers[0].client()?.call("DUMP hash")?;
    for command in COMMANDS {
        let words = command.split(' ');
        let words = words.map(|it| if it == "PAYLOAD" { payload.bytes() } else { it.as_bytes() });
        let request = encode(&Vec::from_iter(words));
        let (mut waits, mut own_times) = (Row::default(), Row::default());
        for server in servers.iter().cycle().take(servers.len() * bench.repeats.div_ceil(2)) {
            let (own_time, worst_wait) = time_beside_probe(server, &request).context(command)?;
            own_times.add(server.product, Sample::new(own_time.as_secs_f64() * 1e3, "ms"));
            waits.add(server.product, Sample::new(worst_wait.as_secs_f64() * 1e3, "ms"));
        }
        let name = command.split(' ').take(2).collect::<Vec<_>>().join(" ");
        bench.table.print(&format!("wait in {name}"), &waits, wait_target(&waits))?;
        bench.table.print(&format!("time of {name}"), &own_times, AtMost(1.0, Redis))?;
    }
    drop(servers);
    let row = bench.measure_fresh(&Product::ALL, Setup::TWO_SHARDS, 1, unread_reply_memory)?;
    bench.table.print("memory of an unread reply", &row, AtMost(16.0, Absolute))
}

pub fn wait_target(waits: &Row) -> Target {
    let redis_ms = waits.median(Product::Redis).unwrap_or(0.0);
    AtMost(WAIT_MAX_MS.max((redis_ms / 20.0).floor()), Absolute)
}

fn fill(server: &Server) -> Result<()> {
    server.fill(Options { keys: server.bench.size(2_000_000), ..server.standard_load() })?;
    let types = [HASH, SET, SET, LIST, SORTED_SET, STREAM];
    let mut keys = types.into_iter().zip(["hash", "set", "set2", "list", "sorted", "stream"]);
    keys.try_for_each(|(kind, key)| kind.build(server, key, server.bench.size(1_000_000 / GROUP)))
}

/// The time until the last byte of the reply, and the longest that an `MGET` took meanwhile. The
/// probe's keys lie on both shards.
pub fn time_beside_probe(server: &Server, request: &[u8]) -> Result<(Duration, Duration)> {
    let (mut slow, mut probe) = (server.client()?, server.client()?);
    probe.call("UNLINK result")?;
    let times = thread::scope(|scope| {
        let sender = scope.spawn(move || time_request(&mut slow, request));
        let mut worst = Duration::ZERO;
        while !sender.is_finished() {
            let sent = Instant::now();
            probe.call("MGET a b c d")?;
            worst = worst.max(sent.elapsed());
            thread::sleep(Duration::from_micros(200));
        }
        Ok((sender.join().expect("the sender does not panic")?, worst))
    });
    // Freeing the result must not disturb the next sample.
    probe.call("UNLINK result")?;
    thread::sleep(server.bench.duration(0.2));
    times
}

/// Parsing the reply would take longer than making it, so this only waits for that of an `ECHO`.
fn time_request(client: &mut Client, request: &[u8]) -> Result<Duration> {
    const END: &[u8] = b"\r\nend-of-reply\r\n";
    let start = Instant::now();
    client.reader.get_mut().write_all(request)?;
    client.reader.get_mut().write_all(&encode(&["ECHO", "end-of-reply"]))?;
    ensure!(!client.reader.fill_buf()?.starts_with(b"-"), "the reply is an error");
    let (mut buffer, mut tail) = (vec![0; 1 << 20], Vec::new());
    while !tail.ends_with(END) {
        let len = client.reader.read(&mut buffer)?;
        ensure!(len > 0, "the server has closed the connection");
        tail.drain(..tail.len().saturating_sub(END.len()));
        tail.extend_from_slice(&buffer[len.saturating_sub(END.len())..len]);
    }
    Ok(start.elapsed())
}

/// The most resident memory that is added while a client reads nothing of a long list.
fn unread_reply_memory(server: &Server) -> Result<Sample> {
    let keys = server.bench.size(REPLY_MEGABYTES * 1000);
    let push = format!("RPUSH list {}__index__", "x".repeat(990));
    server.fill(Options { keys, ..server.load_of(&push) })?;
    let before = server.settled_resident_bytes()?;
    let mut reader = server.client()?;
    reader.reader.get_mut().write_all(&encode(&["LRANGE", "list", "0", "-1"]))?;
    let mut most = before;
    for _ in 0..100 {
        thread::sleep(server.bench.duration(0.01));
        most = most.max(server.resident_bytes()?);
    }
    ensure!(reader.reader.fill_buf()?.starts_with(format!("*{keys}\r\n").as_bytes()), "no list");
    reader.reader.get_ref().shutdown(Shutdown::Both)?;
    Ok(Sample::new((most - before) / 1e6, "MB"))
}
