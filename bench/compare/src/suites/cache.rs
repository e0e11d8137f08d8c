//! Rondo as a cache: eviction, mass expiry, leases, Bloom filters and warming up.
//!
//! - Hit rate: four shards, `maxmemory 24mb`, Zipf over 2 million keys with 200-byte values, and
//!   each miss filled.
//! - Counted memory: the furthest that it gets from a limit of 64 MB under writes of new keys.
//! - Mass expiry: p99.9 of 10,000 `GET`s a second, for two seconds after a million keys fall due.
//! - Leases: the fills when 50 clients ask for one missing key, and the speed of hits over `GET`.
//! - Bloom filters: false positives of a full `NONSCALING` filter of a million items.
//! - `redis-cli --pipe`: the time of 20 million inline `SET`s.

use std::io::{BufWriter, Write};
use std::sync::Barrier;
use std::sync::atomic::AtomicU64;

use rondo_bench::Distribution;
use rondo_tune::server::run_load;

use super::maxmemory::{ENDLESS_KEYS, SET, churn, limit};
use super::*;
use crate::latency::tail_latency_in_expiry;

const FOUR_SHARDS: Setup = Setup { shards: 4, ..Setup::TWO_SHARDS };

pub fn run(bench: &Benchmark) -> Result<()> {
    let row = |name: &str,
               products: &[Product],
               setup,
               target,
               sample: &dyn Fn(&Server) -> Result<Sample>| {
        bench.table.print(name, &bench.measure_fresh(products, setup, 1, sample)?, target)
    };
    let (alone, at_most) = (&[Product::Rondo][..], |bound| AtMost(bound, Absolute));
    for policy in ["allkeys-lru", "allkeys-lfu"] {
        let (name, target) = (format!("hits, {policy}"), AtLeast(1.0, Redis));
        row(&name, &RONDO_AND_REDIS, FOUR_SHARDS, target, &|server| hit_rate(server, policy))?;
    }
    row(
        "counted memory off the limit",
        &RONDO_AND_REDIS,
        FOUR_SHARDS,
        at_most(2.0),
        &worst_deviation,
    )?;
    let target = AtMost(0.25, Redis);
    row("p99.9 in mass expiry", &RONDO_AND_REDIS, Setup::PINNED, target, &mass_expiry)?;
    row("fills for 50 clients", alone, FOUR_SHARDS, at_most(1.0), &stampede)?;
    let hits = bench.measure_fresh(alone, Setup::PINNED, bench.repeats, lease_hits)?;
    bench.table.print("LEASE.GET hits over GETs", &hits, AtLeast(0.8, Absolute))?;
    row("Bloom false positives", alone, Setup::PINNED, at_most(1.2), &false_positives)?;
    row("--pipe", &RONDO_AND_REDIS, Setup::PINNED, AtMost(0.5, Redis), &pipe)
}

fn hit_rate(server: &Server, policy: &str) -> Result<Sample> {
    let (bench, mut client) = (server.bench, server.client()?);
    // Both get the same limit, whatever they need when they are empty.
    let bytes = (4 << 20) + bench.size(20 << 20);
    client.call(&format!("CONFIG SET maxmemory {bytes} maxmemory-policy {policy}"))?;
    let load = Options {
        distribution: Distribution::Zipf,
        keys: bench.size(2_000_000),
        operations: Some(bench.size(800_000)),
        connections: 8,
        value_size: 200,
        ..server.load_of("GET __key__ ; SET __key__ __value__ NX")
    };
    for seed in [1, 2] {
        client.call("CONFIG RESETSTAT")?;
        run_load(&Options { seed, ..load.clone() })?;
    }
    let (hits, misses) = (client.info("keyspace_hits")?, client.info("keyspace_misses")?);
    Ok(Sample::new(100.0 * hits / (hits + misses), "%"))
}

fn worst_deviation(server: &Server) -> Result<Sample> {
    let (limit_bytes, mut client) = (limit(server, 64)?, server.client()?);
    churn(server, 80, 100)?;
    let load = Options { keys: ENDLESS_KEYS, value_size: 100, seed: 2, ..server.load_of(SET) };
    let load = Options { seconds: server.bench.duration(2.0).as_secs_f64(), ..load };
    thread::scope(|scope| {
        let (writer, mut worst) = (scope.spawn(|| load::run(&load)), 0f64);
        while !writer.is_finished() {
            let info = client.text("INFO memory")?;
            let bytes = |field| rondo_harness::info_field(&info, field)?.parse::<f64>().ok();
            let counted = bytes("used_memory").zip(bytes("mem_not_counted_for_evict"));
            let (used_bytes, buffer_bytes) = counted.context("INFO lacks its memory figures")?;
            worst = worst.max(((used_bytes - buffer_bytes) / limit_bytes - 1.0).abs());
            thread::sleep(Duration::from_millis(5));
        }
        writer.join().expect("the load does not panic")?;
        Ok(Sample::new(100.0 * worst, "%"))
    })
}

fn mass_expiry(server: &Server) -> Result<Sample> {
    server.client()?.call("SET live value")?;
    tail_latency_in_expiry(server, 10_000.0, server.load_of("GET live"))
}

fn stampede(server: &Server) -> Result<Sample> {
    const CLIENT_COUNT: usize = 50;
    let clients = (0..CLIENT_COUNT).map(|_| server.client()).collect::<Result<Vec<_>>>()?;
    let start = &Barrier::new(CLIENT_COUNT);
    let fill_count = thread::scope(|scope| {
        let readers = clients.into_iter().map(|mut client| {
            scope.spawn(move || {
                start.wait();
                let answer = client.call("LEASE.GET hot 5000 WAIT 5000")?.texts();
                if answer[0] == "fill" {
                    thread::sleep(Duration::from_millis(50));
                    client.call(&format!("LEASE.SET hot {} value", answer[1]))?;
                }
                Ok(u32::from(answer != ["hit", "value"]))
            })
        });
        let readers: Vec<_> = readers.collect();
        let fills = readers.into_iter().map(|reader| reader.join().expect("no reader panics"));
        fills.sum::<Result<u32>>()
    })?;
    Ok(Sample::new(fill_count.into(), "fills"))
}

/// Compares the two by their CPU time, since a client spends more on the longer reply too.
fn lease_hits(server: &Server) -> Result<Sample> {
    server.fill_standard()?;
    let efficiency = |template| server.run(&server.load_of(template)).map(Sample::efficiency);
    let (plain, leased) = (efficiency("GET __key__")?, efficiency("LEASE.GET __key__ 5000")?);
    ensure!(server.client()?.info("keyspace_misses")? == 0.0, "a key was missing");
    Ok(Sample::new(leased.value / plain.value, "x GET"))
}

/// A filter that cannot grow has no margin, so it is the hard case.
fn false_positives(server: &Server) -> Result<Sample> {
    const RATE: f64 = 0.01;
    let capacity = server.bench.size(1_000_000);
    server.client()?.call(&format!("BF.RESERVE filter {RATE} {capacity} NONSCALING"))?;
    server.fill(server.load_of("BF.ADD filter __key__"))?;
    server.fill(server.load_of("BF.EXISTS filter __key__ => 1"))?;
    let absent = Options { fill: true, ..server.load_of("BF.EXISTS filter no__key__ => 0") };
    let report = rondo_bench::run(&absent, &AtomicU64::new(0))?;
    Ok(Sample::new(report.wrong_replies as f64 / capacity as f64 / RATE, "x rate"))
}

fn pipe(server: &Server) -> Result<Sample> {
    let (count, mut file) = (server.bench.size(20_000_000), tempfile::NamedTempFile::new()?);
    let mut writer = BufWriter::new(&mut file);
    (0..count).try_for_each(|number| write!(writer, "SET key:{number} {number}\r\n"))?;
    writer.flush()?;
    drop(writer);
    let mut command = server.bench.redis_tool("redis-cli", &format!("-p {} --pipe", server.port));
    server.pin_load()?;
    let start = Instant::now();
    load::output_of(command.stdin(file.reopen()?))?;
    let elapsed = start.elapsed();
    server.expect_keys(count)?;
    Ok(Sample::new(elapsed.as_secs_f64(), "s"))
}
