//! Whether `maxmemory` can be trusted: resident memory at the limit, what evicts, and compaction.
//!
//! Servers have their default settings, and resident memory is that above an empty server's.
//!
//! - Shifting sizes: at 200 MB, seven phases replace the data with strings, hashes or lists of 500
//!   B, 5 KB or 50 KB, while 4% of the old keys stay in use.
//! - Buffers: with data at four fifths of the limit, a replica stalls under 100 MB of overwrites,
//!   1,000 connections idle, and eight clients each leave 20 MB of replies unread.
//! - Bytes for each key: it has 20 bytes and a deadline, and values are within 30% of their mean.
//! - Compaction: resident memory 10 s after 90% of 500,000 keys are deleted at random, and the
//!   p99.9 of 20,000 `GET`s a second meanwhile.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::AtomicU64;

use super::*;
use crate::latency::tail_latency;

pub const SET: &str = "SET __key__ __value__";
/// With this many keys, a run draws hardly any of them twice.
pub const ENDLESS_KEYS: u64 = 100_000_000_000;
const LIMIT_MEGABYTES: u64 = 200;
/// The mean length of the values, and the resident bytes that each key may take.
const DENSITIES: [(u64, f64); 4] = [(37, 91.0), (273, 339.0), (1030, 1133.0), (20_134, 21_178.0)];

pub fn run(bench: &Benchmark) -> Result<()> {
    let row = |name: &str, setup, bound, sample: &dyn Fn(&Server) -> Result<Sample>| {
        let row = bench.measure_fresh(&Product::ALL, setup, 1, sample)?;
        bench.table.print(name, &row, AtMost(bound, Absolute))
    };
    row("peak as sizes shift", Setup::TWO_SHARDS, 1.15, &peak_as_sizes_shift)?;
    row("peak under 1 MB SETs", Setup::TWO_SHARDS, 1.33, &peak_under_large_writes)?;
    row("evicted by buffers", Setup::TWO_SHARDS, 0.0, &evicted_by_buffers)?;
    for (mean_bytes, bound) in DENSITIES {
        let name = format!("key with {mean_bytes} B");
        row(&name, Setup::PINNED, bound, &|server| bytes_for_each_key(server, mean_bytes))?;
    }
    row("resident after deletes", Setup::TWO_SHARDS, 1.5, &resident_after_deletes)?;
    row("p99.9 in compaction", Setup::PINNED, 2.0, &latency_in_compaction)?;
    evicting_throughput(bench)?;
    let servers = bench.start_all(Setup::PINNED, |server| server.fill_standard())?;
    bench.compare("standard load", &servers, None, |server| {
        server.run(&server.standard_load()).map(Sample::throughput)
    })
}

/// Returns the limit, which leaves room for `data_megabytes` above what is in use.
pub fn limit(server: &Server, data_megabytes: u64) -> Result<f64> {
    let mut client = server.client()?;
    let bytes = client.info("used_memory")? as u64 + server.bench.size(data_megabytes << 20);
    client.call(&format!("CONFIG SET maxmemory {bytes} maxmemory-policy allkeys-lru"))?;
    Ok(bytes as f64)
}

/// Writes new keys that take about `megabytes`.
pub fn churn(server: &Server, megabytes: u64, value_size: u64) -> Result<()> {
    let operations = Some(server.bench.size(megabytes << 20) / (value_size + 32));
    let load = Options { keys: ENDLESS_KEYS, connections: 8, ..server.load_of(SET) };
    server.run(&Options { operations, value_size, ..load }).map(drop)
}

/// The peers count their buffers against the limit, so they may refuse writes. Rondo may not.
fn write_at_limit(server: &Server, load: &Options) -> Result<()> {
    let report = rondo_bench::run(load, &AtomicU64::new(0))?;
    if server.product == Product::Rondo {
        report.check()?;
    }
    Ok(())
}

/// The most that `load` adds to an empty server's resident memory, over the limit.
fn peak_under(server: &Server, load: impl FnOnce() -> Result<()>) -> Result<Sample> {
    let (empty_bytes, limit_bytes) = (server.resident_bytes()?, limit(server, LIMIT_MEGABYTES)?);
    load()?;
    Ok(Sample::new((server.peak_resident_bytes()? - empty_bytes) / limit_bytes, "x limit"))
}

/// Each phase writes more than the limit. Every 25th key is touched after each slice of a phase.
fn peak_as_sizes_shift(server: &Server) -> Result<Sample> {
    const SLICE_COUNT: u64 = 4;
    const ELEMENT_COUNT: u64 = 10;
    let string = ("SET", " __value__".to_owned(), 1);
    let fields = (0..ELEMENT_COUNT).map(|field| format!(" {field} __value__"));
    let hash = ("HSET", fields.collect(), ELEMENT_COUNT);
    let list = ("RPUSH", " __value__".repeat(ELEMENT_COUNT as usize), ELEMENT_COUNT);
    let phases = [
        (&string, 500),
        (&hash, 5000),
        (&list, 50_000),
        (&hash, 500),
        (&string, 5000),
        (&list, 500),
        (&string, 50_000),
    ];
    let slice_bytes = server.bench.size(LIMIT_MEGABYTES << 20) * 11 / 10 / SLICE_COUNT;
    let slices = phases.iter().flat_map(|phase| [phase; SLICE_COUNT as usize]);
    peak_under(server, || {
        let mut popular = Vec::new();
        for (slice, ((command, arguments, count), key_bytes)) in slices.enumerate() {
            let write = |number| format!("{command} {slice}:{number}:__index__{arguments}");
            let writes = server.load_of(&Vec::from_iter((0..25).map(write)).join(" ; "));
            let keys = slice_bytes.div_ceil(25 * key_bytes);
            let load = Options { keys, value_size: key_bytes / count, ..writes };
            write_at_limit(server, &Options { fill: true, connections: 4, depth: 1, ..load })?;
            popular.push(Options { keys, ..server.load_of(&format!("TOUCH {slice}:0:__index__")) });
            popular.iter().try_for_each(|touches| server.fill(touches.clone()).map(drop))?;
        }
        Ok(())
    })
}

fn peak_under_large_writes(server: &Server) -> Result<Sample> {
    let operations = Some(server.bench.size(2500));
    let load = Options { connections: 32, depth: 1, value_size: 1_000_000, ..server.load_of(SET) };
    peak_under(server, || write_at_limit(server, &Options { operations, ..load }))
}

/// The data takes about four fifths of the limit, and never grows.
fn evicted_by_buffers(server: &Server) -> Result<Sample> {
    const VALUE_BYTES: u64 = 50_000;
    let (bench, mut client) = (server.bench, server.client()?);
    let writes = Options { value_size: VALUE_BYTES, ..server.load_of("SET hot __value__") };
    let overwrite = |count| {
        let load = Options { operations: Some(count), connections: 1, depth: 1, ..writes.clone() };
        write_at_limit(server, &load)
    };
    overwrite(1)?;
    churn(server, 48, 1000)?;
    limit(server, 12)?;
    client.call("CONFIG SET repl-diskless-sync-delay 0")?;
    let stall = |requests: &str| -> Result<TcpStream> {
        let mut stream = TcpStream::connect(("127.0.0.1", server.port))?;
        stream.write_all(requests.as_bytes())?;
        Ok(stream)
    };
    let replica = stall("REPLCONF capa eof\r\nPSYNC ? -1\r\n")?;
    thread::sleep(bench.duration(1.0));
    overwrite(bench.size(2000))?;
    drop(replica);
    let idle = (0..bench.size(1000)).map(|_| stall("GET hot\r\n"));
    let readers = (0..bench.size(8)).map(|_| stall(&"GET hot\r\n".repeat(400)));
    let _connections = idle.chain(readers).collect::<Result<Vec<_>>>()?;
    thread::sleep(bench.duration(1.0));
    Ok(Sample::new(client.info("evicted_keys")?, "keys"))
}

/// Keys have 20 bytes and a deadline. The values' lengths are spread evenly within 30% of the mean.
fn bytes_for_each_key(server: &Server, mean_bytes: u64) -> Result<Sample> {
    const STEP_COUNT: u64 = 61;
    let keys = server.bench.size(((400 << 20) / mean_bytes).min(2_000_000)).div_ceil(STEP_COUNT);
    server.bytes_for_each(STEP_COUNT * keys, || {
        for step in 0..STEP_COUNT {
            let value_size = (mean_bytes * (70 + step) + 50) / 100;
            let load = server.load_of(&format!("SET k{step:02}:__key__ __value__ EX 3600"));
            server.fill(Options { keys, value_size, ..load })?;
        }
        server.expect_keys(STEP_COUNT * keys)
    })
}

fn fill_to_delete(server: &Server) -> Result<u64> {
    let keys = server.bench.size(500_000);
    server.fill(Options { keys, value_size: 500, ..server.standard_load() })?;
    Ok(keys)
}

/// A script does it in one step, so that all of the compaction comes afterwards.
fn delete_most(server: &Server, keys: u64) -> Result<()> {
    let script = "for index = 0, ARGV[1] - 1 do
        if math.random() < 0.9 then redis.call('DEL', ('key:%012d'):format(index)) end
    end";
    server.client()?.call_as("EVAL", &["EVAL", script, "0", &keys.to_string()]).map(drop)
}

fn resident_after_deletes(server: &Server) -> Result<Sample> {
    let mut client = server.client()?;
    let (empty_bytes, startup_bytes) = (server.resident_bytes()?, client.info("used_memory")?);
    delete_most(server, fill_to_delete(server)?)?;
    thread::sleep(server.bench.duration(10.0));
    let resident_bytes = server.resident_bytes()? - empty_bytes;
    Ok(Sample::new(resident_bytes / (client.info("used_memory")? - startup_bytes), "x data"))
}

fn latency_in_compaction(server: &Server) -> Result<Sample> {
    server.client()?.call("SET live value")?;
    let latency = || tail_latency(20_000.0, server.bench.duration(2.0), server.load_of("GET live"));
    let keys = fill_to_delete(server)?;
    let undisturbed = latency()?;
    delete_most(server, keys)?;
    Ok(Sample::new(latency()?.value / undisturbed.value, "times"))
}

fn evicting_throughput(bench: &Benchmark) -> Result<()> {
    let servers = bench.start_all(Setup::PINNED, |server| {
        limit(server, 48)?;
        churn(server, 64, 32)
    })?;
    write_new_keys(bench, "SET while evicting", &servers)
}

pub fn write_new_keys(bench: &Benchmark, name: &str, servers: &[Server]) -> Result<()> {
    let seed = std::cell::Cell::new(1);
    bench.compare(name, servers, AtLeast(2.0, Redis), |server| {
        seed.set(seed.get() + 1);
        let load = Options { keys: ENDLESS_KEYS, seed: seed.get(), ..server.load_of(SET) };
        server.run(&load).map(Sample::throughput)
    })
}
