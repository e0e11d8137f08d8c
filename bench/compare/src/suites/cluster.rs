//! What cluster mode costs a node, and how fast a cluster fails over and moves slots.
//!
//! - One node with all slots over a single server: resident memory for 2 million keys, the standard
//!   load, and `SET` and `DEL` of new keys.
//! - The time from killing one of three masters until the others name its replica and are up, with
//!   a node timeout of 1 s.
//! - `redis-cli --cluster reshard` of 1,000 slots between two masters with a million keys, under
//!   20,000 operations a second: its time, and the p99.9 of that load.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rondo_bench::Report;
use rondo_harness::Port;
use rondo_resp::slot::SLOT_COUNT;

use super::*;
use crate::server::wait_for;

const NODE_TIMEOUT_MS: &str = "1000";
const MOVED_SLOTS: u64 = 1000;
const FIXED_RATE: f64 = 20_000.0;

pub fn run(bench: &Benchmark) -> Result<()> {
    against_standalone(bench)?;
    let row =
        measure_products(&RONDO_AND_REDIS, bench.repeats, |it| fail_over(bench, it).context(it))?;
    bench.table.print("failover", &row, AtMost(1.0, Redis))?;
    let mut tails = Row::default();
    let times = measure_products(&RONDO_AND_REDIS, bench.repeats.div_ceil(2), |product| {
        let (time, tail) = reshard(bench, product).context(product)?;
        tails.add(product, tail);
        Ok(time)
    })?;
    bench.table.print("resharding: time", &times, AtMost(1.0, Redis))?;
    bench.table.print("resharding: p99.9", &tails, AtMost(1.0, Redis))
}

/// Starts masters that share the slots evenly, and then nodes without slots.
pub fn start_cluster<'a>(
    bench: &'a Benchmark,
    product: Product,
    setup: Setup,
    (master_count, spare_count): (usize, usize),
) -> Result<Vec<Server<'a>>> {
    let mut nodes: Vec<(Server, Port)> = Vec::new();
    for number in 0..master_count + spare_count {
        let bus = Port::reserve(0)?;
        let line = format!(
            "--cluster-enabled yes --cluster-port {} --cluster-node-timeout {NODE_TIMEOUT_MS} \
             --repl-diskless-sync-delay 0",
            bus.number
        );
        let directives = &Vec::from_iter(line.split(' '));
        let server = Server::start(bench, product, Setup { directives, ..setup })?;
        let mut client = server.client()?;
        client.call(&format!("CLUSTER SET-CONFIG-EPOCH {}", number + 1))?;
        if number < master_count {
            let [first, end] = [number, number + 1].map(|edge| edge * SLOT_COUNT / master_count);
            client.call(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1))?;
        }
        for (known, bus) in &nodes {
            client.call(&format!("CLUSTER MEET 127.0.0.1 {} {}", known.port, bus.number))?;
        }
        nodes.push((server, bus));
    }
    // Each node now listens on its bus port, which keeps that taken.
    let nodes = Vec::from_iter(nodes.into_iter().map(|(server, _)| server));
    for node in &nodes {
        wait_for(&nodes, "CLUSTER NODES", &node.client()?.text("CLUSTER MYID")?)?;
    }
    wait_for(&nodes, "CLUSTER INFO", "cluster_state:ok")?;
    Ok(nodes)
}

/// Both get the same load, since the one node has all slots.
fn against_standalone(bench: &Benchmark) -> Result<()> {
    let keys = bench.size(2_000_000);
    let single = Server::start(bench, Product::Rondo, Setup::PINNED)?;
    let node = start_cluster(bench, Product::Rondo, Setup::PINNED, (1, 0))?.remove(0);
    let load = |server: &Server| Options { keys, ..server.standard_load() };
    let fill = |server: &Server| {
        server.fill(load(server))?;
        server.settled_resident_bytes()
    };
    let row = Row::of_rondo(fill(&node)? / fill(&single)?, "times");
    bench.table.print("node over single: memory", &row, AtMost(1.15, Absolute))?;

    let churn = "SET new:__index__ __value__ ; DEL new:__index__";
    for (name, template) in [("90% GET", None), ("SET and DEL", Some(churn))] {
        let commands = Vec::from_iter(template.map(String::from));
        let run = |it: &Server| it.run(&Options { commands: commands.clone(), ..load(it) });
        let row = measure(std::slice::from_ref(&node), bench.repeats, |node| {
            let (alone, joined) = (run(&single)?, run(node)?);
            let ratio =
                joined.report.operations_per_second() / alone.report.operations_per_second();
            Ok(Sample::new(ratio, "times").with_cpu_of(&joined))
        })?;
        let target = AtLeast(0.9, Absolute);
        bench.table.print(&format!("node over single: {name}"), &row, target)?;
    }
    Ok(())
}

/// Takes the time from a master's death until all other nodes name its replica and are up.
fn fail_over(bench: &Benchmark, product: Product) -> Result<Sample> {
    let mut nodes = start_cluster(bench, product, Setup::TWO_SHARDS, (3, 1))?;
    let master = nodes.remove(0);
    let (replica, id) = (&nodes[2], master.client()?.text("CLUSTER MYID")?);
    replica.client()?.call(&format!("CLUSTER REPLICATE {id}"))?;
    wait_for([replica], "INFO replication", "master_link_status:up")?;
    wait_for(&nodes, "CLUSTER NODES", &format!("slave {id}"))?;

    let died = Instant::now();
    drop(master);
    let new_owner = format!("[:0, :{}, [127.0.0.1, :{},", SLOT_COUNT / 3 - 1, replica.port);
    wait_for(&nodes[..2], "CLUSTER SLOTS", &new_owner)?;
    wait_for(&nodes, "CLUSTER INFO", "cluster_state:ok")?;
    Ok(Sample::new(died.elapsed().as_secs_f64() * 1000.0, "ms"))
}

/// The time that `redis-cli --cluster reshard` takes, and the tail latency of a load meanwhile.
fn reshard(bench: &Benchmark, product: Product) -> Result<(Sample, Sample)> {
    let nodes = start_cluster(bench, product, Setup::PINNED, (2, 0))?;
    let load = Options { cluster: true, ..nodes[0].standard_load() };
    nodes[0].fill(load.clone())?;
    let id = |node: &Server| node.client()?.text("CLUSTER MYID");
    let (from, to, slots) = (id(&nodes[0])?, id(&nodes[1])?, bench.size(MOVED_SLOTS));
    let line = format!(
        "--cluster reshard 127.0.0.1:{} --cluster-from {from} --cluster-to {to} \
         --cluster-slots {slots} --cluster-yes",
        nodes[0].port
    );
    let mut command = bench.redis_tool("redis-cli", &line);

    let (_, elapsed, report) = beside_load(&nodes, load, || load::output_of(&mut command))?;
    Ok((Sample::new(elapsed.as_secs_f64(), "s"), Sample::latency(&report, 99.9)))
}

/// Times `work` under a steady load, and checks that the nodes then have each of its keys once.
pub fn beside_load<T>(
    nodes: &[Server],
    load: Options,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, Duration, Report)> {
    let load = Options { rate: Some(FIXED_RATE), depth: 1, seconds: 3600.0, ..load };
    let (is_done, progress) = (AtomicBool::new(false), AtomicU64::new(0));
    let (report, outcome, elapsed) = thread::scope(|scope| {
        let loader = scope.spawn(|| rondo_bench::run_until(&load, &progress, &is_done));
        while progress.load(Ordering::Relaxed) == 0 && !loader.is_finished() {
            thread::yield_now();
        }
        let start = Instant::now();
        let outcome = work();
        let elapsed = start.elapsed();
        is_done.store(true, Ordering::Relaxed);
        (loader.join(), outcome, elapsed)
    });
    let report = report.expect("the load does not panic")?;
    report.check()?;
    expect_count("null replies", report.misses, 0)?;
    let outcome = outcome?;
    let key_counts = nodes.iter().map(|node| node.client()?.count("DBSIZE"));
    expect_count("keys", key_counts.sum::<Result<_>>()?, load.keys)?;
    Ok((outcome, elapsed, report))
}
