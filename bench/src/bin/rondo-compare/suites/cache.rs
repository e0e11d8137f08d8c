//! Rondo as a cache: eviction, mass expiry, leases, Bloom filters and warming up.

use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::sync::atomic::AtomicU64;
use std::thread;
use std::time::{Duration, Instant};

use rondo_bench::{Distribution, Options};

use super::Suite;
use super::maxmemory::{ENDLESS_KEYS, SET, churn, limit};
use crate::disturbances::tail_latency_in_expiry;
use crate::error::{Result, expect_count};
use crate::lab::{Lab, measure_fresh};
use crate::load;
use crate::row::{Baseline, Sample, Target};
use crate::server::{Product, Server, Setup, spawn};

pub const SUITE: Suite = Suite {
    name: "cache",
    about: "hit rates, memory at the limit, mass expiry, leases, Bloom filters and --pipe",
    run,
};

const WITH_REDIS: &[Product] = &[Product::Rondo, Product::Redis];
const FOUR_SHARDS: Setup = Setup { shards: 4, ..Setup::TWO_SHARDS };

fn run(lab: &Lab) -> Result<()> {
    let row = |name: &str, products, setup, target, sample: &dyn Fn(&Server) -> Result<Sample>| {
        lab.table.print(name, &measure_fresh(lab, products, setup, 1, sample)?, target)
    };
    let (alone, at_most) =
        (&[Product::Rondo][..], |bound| Target::AtMost(bound, Baseline::Absolute));
    for policy in ["allkeys-lru", "allkeys-lfu"] {
        let (name, target) = (format!("hits, {policy}"), Target::AtLeast(1.0, Baseline::Redis));
        row(&name, WITH_REDIS, FOUR_SHARDS, target, &|server| hit_rate(server, policy))?;
    }
    row("used_memory off the limit", WITH_REDIS, FOUR_SHARDS, at_most(2.0), &worst_deviation)?;
    let target = Target::AtMost(0.25, Baseline::Redis);
    row("p99.9 in mass expiry", WITH_REDIS, Setup::PINNED, target, &mass_expiry)?;
    row("fills for 50 clients", alone, FOUR_SHARDS, at_most(1.0), &stampede)?;
    row("Bloom false positives", alone, Setup::PINNED, at_most(1.2), &false_positives)?;
    row("--pipe", WITH_REDIS, Setup::PINNED, Target::AtMost(0.5, Baseline::Redis), &pipe)
}

fn hit_rate(server: &Server, policy: &str) -> Result<Sample> {
    let (lab, mut client) = (server.lab, server.client()?);
    // The same number for both, whatever they need when they are empty.
    let bytes = (4 << 20) + lab.size(20 << 20);
    client.call(&format!("CONFIG SET maxmemory {bytes} maxmemory-policy {policy}"))?;
    let load = Options {
        distribution: Distribution::Zipf,
        keys: lab.size(2_000_000),
        operations: Some(lab.size(800_000)),
        connections: 8,
        value_size: 200,
        ..server.load_of("GET __key__ ; SET __key__ __value__ NX")
    };
    for seed in [1, 2] {
        client.call("CONFIG RESETSTAT")?;
        rondo_bench::run(&Options { seed, ..load.clone() }, &AtomicU64::new(0))?.check()?;
    }
    let (hits, misses) = (client.info("keyspace_hits")?, client.info("keyspace_misses")?);
    Ok(Sample::new(100.0 * hits / (hits + misses), "%"))
}

fn worst_deviation(server: &Server) -> Result<Sample> {
    let (limit_bytes, mut client) = (limit(server, 64)?, server.client()?);
    churn(server, 80, 100)?;
    let load = Options { keys: ENDLESS_KEYS, value_size: 100, seed: 2, ..server.load_of(SET) };
    let load = Options { seconds: server.lab.duration(2.0).as_secs_f64(), ..load };
    thread::scope(|scope| {
        let (writer, mut worst) = (scope.spawn(|| load::run(&load)), 0f64);
        while !writer.is_finished() {
            worst = worst.max((client.info("used_memory")? / limit_bytes - 1.0).abs());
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

/// A filter that cannot grow has no margin, so it is the hard case.
fn false_positives(server: &Server) -> Result<Sample> {
    const RATE: f64 = 0.01;
    let capacity = server.lab.size(1_000_000);
    server.client()?.call(&format!("BF.RESERVE filter {RATE} {capacity} NONSCALING"))?;
    server.fill(server.load_of("BF.ADD filter __key__"))?;
    server.fill(server.load_of("BF.EXISTS filter __key__ => 1"))?;
    let strangers = Options { fill: true, ..server.load_of("BF.EXISTS filter no__key__ => 0") };
    let report = rondo_bench::run(&strangers, &AtomicU64::new(0))?;
    Ok(Sample::new(report.wrong_replies as f64 / capacity as f64 / RATE, "x rate"))
}

fn pipe(server: &Server) -> Result<Sample> {
    let (count, mut file) = (server.lab.size(20_000_000), tempfile::NamedTempFile::new()?);
    let mut writer = BufWriter::new(&mut file);
    (0..count).try_for_each(|number| write!(writer, "SET key:{number} {number}\r\n"))?;
    writer.flush()?;
    drop(writer);
    let mut command = Command::new(server.lab.peer_program("redis/bin/redis-cli"));
    command.args(["-p", &server.port.to_string(), "--pipe"]);
    let (mut client, start) = (server.client()?, Instant::now());
    spawn(command.stdin(file.reopen()?).stdout(Stdio::null()))?.wait()?;
    let elapsed = start.elapsed();
    expect_count("keys", client.count("DBSIZE")?, count)?;
    Ok(Sample::new(elapsed.as_secs_f64(), "s"))
}
