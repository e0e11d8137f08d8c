//! Atomic slot migration against Valkey's.
//!
//! One master has a million keys of 273 B, and `CLUSTER MIGRATESLOTS` gives half of its slots to an
//! empty one, under 20,000 `SET`s a second to all keys. Both nodes and the load share two CPUs.
//!
//! - The time until the source reports success, by when it has deleted its copy.
//! - The longest wait of one more writer, which sends a write to a moving slot each millisecond. A
//!   wait lasts until some node has acknowledged the write, across redirections.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::bail;
use rondo_harness::Client;
use rondo_resp::slot::{SLOT_COUNT, slot_of};

use super::cluster::{beside_load, start_cluster};
use super::*;

const MOVED_SLOTS: usize = SLOT_COUNT / 2;
const WRITE_PERIOD: Duration = Duration::from_millis(1);

pub fn run(bench: &Benchmark) -> Result<()> {
    let mut waits = Row::default();
    let times = measure_products(&[Product::Rondo, Product::Valkey], bench.repeats, |product| {
        let (time, wait) = migrate(bench, product).context(product)?;
        waits.add(product, Sample::new(wait.as_secs_f64() * 1000.0, "ms"));
        Ok(Sample::new(time.as_secs_f64(), "s"))
    })?;
    bench.table.print("half of the keys: time", &times, AtMost(0.5, Valkey))?;
    bench.table.print("a writer's longest wait", &waits, AtMost(50.0, Absolute))
}

fn migrate(bench: &Benchmark, product: Product) -> Result<(Duration, Duration)> {
    let nodes = start_cluster(bench, product, Setup::TWO_SHARDS, (1, 1))?;
    let load = Options { cluster: true, value_size: 273, ..nodes[0].standard_load() };
    nodes[0].fill(load.clone())?;
    let load = Options { set_percent: 100, ..load };
    let (mut source, target) = (nodes[0].client()?, nodes[1].client()?.text("CLUSTER MYID")?);
    let line = format!("CLUSTER MIGRATESLOTS SLOTSRANGE 0 {} NODE {target}", MOVED_SLOTS - 1);
    let (clients, is_done) = ([nodes[0].client()?, nodes[1].client()?], AtomicBool::new(false));
    let mut migrate = || -> Result<()> {
        let start = Instant::now();
        source.call(&line)?;
        loop {
            let jobs = source.call("CLUSTER GETSLOTMIGRATIONS")?;
            match &*jobs.items()[0].field("state").text() {
                "success" => return Ok(()),
                "failed" => bail!("the migration has failed: {jobs}"),
                _ => ensure!(start.elapsed() < PATIENCE, "the migration does not end"),
            }
            thread::sleep(Duration::from_millis(5));
        }
    };
    let (wait, time, _) = beside_load(&nodes, load, || {
        thread::scope(|scope| {
            let writer = scope.spawn(|| longest_wait(clients, &is_done));
            let outcome = migrate();
            is_done.store(true, Ordering::Relaxed);
            outcome.and(writer.join().expect("the writer does not panic"))
        })
    })?;
    Ok((time, wait))
}

fn longest_wait(mut clients: [Client; 2], is_done: &AtomicBool) -> Result<Duration> {
    let mut names = (0..).map(|number| format!("writer:{number}"));
    let key = names.find(|key| slot_of(key.as_bytes()) < MOVED_SLOTS).context("no key moves")?;
    let mut write = |line: &str| {
        let start = Instant::now();
        while let Err(error) = clients[0].call(line) {
            ensure!(error.to_string().contains("MOVED") && start.elapsed() < PATIENCE, error);
            clients.swap(0, 1);
        }
        Ok(start.elapsed())
    };
    let mut longest = Duration::ZERO;
    while !is_done.load(Ordering::Relaxed) {
        longest = longest.max(write(&format!("INCR {key}"))?);
        thread::sleep(WRITE_PERIOD);
    }
    write(&format!("DEL {key}")).map(|wait| wait.max(longest))
}
