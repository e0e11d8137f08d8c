//! What cluster mode costs a node, and how fast a cluster fails over and moves slots.

use std::ops::Deref;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use rondo_bench::Options;
use rondo_engine::slot::SLOT_COUNT;
use rondo_testkit::Port;

use super::Suite;
use super::failover::wait_for;
use crate::error::{Error, Result, expect_count};
use crate::lab::{Lab, interleave, measure};
use crate::row::{Baseline, Row, Sample, Target};
use crate::server::{Product, Server, Setup, spawn};

pub const SUITE: Suite = Suite {
    name: "cluster",
    about: "a node against a single server, a failover, and resharding under load",
    run,
};

const PRODUCTS: [Product; 2] = [Product::Rondo, Product::Redis];
const NODE_TIMEOUT_MS: &str = "1000";
const MOVED_SLOTS: u64 = 1000;
const FIXED_RATE: f64 = 20_000.0;
const AT_MOST_REDIS: Target = Target::AtMost(1.0, Baseline::Redis);

fn run(lab: &Lab) -> Result<()> {
    against_standalone(lab)?;
    let row = interleave(&PRODUCTS, lab.repeats, |&it| (it, fail_over(lab, it)))?;
    lab.table.print("failover", &row, AT_MOST_REDIS)?;
    let mut tails = Row::default();
    let times = interleave(&PRODUCTS, lab.repeats.div_ceil(2), |&product| {
        let outcome = reshard(lab, product).inspect(|(_, tail)| tails.add(product, *tail));
        (product, outcome.map(|(time, _)| time))
    })?;
    lab.table.print("resharding: time", &times, AT_MOST_REDIS)?;
    lab.table.print("resharding: p99.9", &tails, AT_MOST_REDIS)
}

struct Node<'a> {
    server: Server<'a>,
    bus: Port,
}

impl<'a> Deref for Node<'a> {
    type Target = Server<'a>;

    fn deref(&self) -> &Server<'a> {
        &self.server
    }
}

/// Starts masters that share the slots evenly, and then nodes without slots.
fn start_cluster<'a>(
    lab: &'a Lab,
    product: Product,
    setup: Setup,
    (master_count, spare_count): (usize, usize),
) -> Result<Vec<Node<'a>>> {
    let mut nodes: Vec<Node> = Vec::new();
    for number in 0..master_count + spare_count {
        let bus = Port::reserve();
        let line = format!(
            "--cluster-enabled yes --cluster-port {} --cluster-node-timeout {NODE_TIMEOUT_MS} \
             --repl-diskless-sync-delay 0",
            bus.number()
        );
        let directives = &Vec::from_iter(line.split(' '));
        let server = Server::start(lab, product, Setup { directives, ..setup })?;
        let mut client = server.client()?;
        client.call(&format!("CLUSTER SET-CONFIG-EPOCH {}", number + 1))?;
        if number < master_count {
            let [first, end] = [number, number + 1].map(|edge| edge * SLOT_COUNT / master_count);
            client.call(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1))?;
        }
        for known in &nodes {
            client.call(&format!(
                "CLUSTER MEET 127.0.0.1 {} {}",
                known.port,
                known.bus.number()
            ))?;
        }
        nodes.push(Node { server, bus });
    }
    let servers = Vec::from_iter(nodes.iter().map(Node::deref));
    for node in &nodes {
        wait_for(&servers, "CLUSTER NODES", &node.client()?.text("CLUSTER MYID")?)?;
    }
    wait_for(&servers, "CLUSTER INFO", "cluster_state:ok")?;
    Ok(nodes)
}

/// Both get the same load, since the one node has all slots.
fn against_standalone(lab: &Lab) -> Result<()> {
    let keys = lab.size(2_000_000);
    let single = Server::start(lab, Product::Rondo, Setup::PINNED)?;
    let node = start_cluster(lab, Product::Rondo, Setup::PINNED, (1, 0))?.remove(0);
    let load = |server: &Server| Options { keys, ..server.standard_load() };
    let fill = |server: &Server| {
        server.fill(load(server))?;
        server.settled_resident_bytes()
    };
    let mut row = Row::default();
    row.add(Product::Rondo, Sample::new(fill(&node)? / fill(&single)?, "times"));
    lab.table.print("node over single: memory", &row, Target::AtMost(1.15, Baseline::Absolute))?;

    let churn = "SET new:__index__ __value__ ; DEL new:__index__";
    for (name, template) in [("90% GET", None), ("SET and DEL", Some(churn))] {
        let commands = Vec::from_iter(template.map(String::from));
        let bench = |it: &Server| it.bench(&Options { commands: commands.clone(), ..load(it) });
        let row = measure(std::slice::from_ref(&node.server), lab.repeats, |node| {
            let (alone, joined) = (bench(&single)?, bench(node)?);
            Ok(joined.sample(joined.throughput().value / alone.throughput().value, "times"))
        })?;
        let target = Target::AtLeast(0.9, Baseline::Absolute);
        lab.table.print(&format!("node over single: {name}"), &row, target)?;
    }
    Ok(())
}

/// From a master's death until all other nodes know its replica as a master, and are up.
fn fail_over(lab: &Lab, product: Product) -> Result<Sample> {
    let mut nodes = start_cluster(lab, product, Setup::TWO_SHARDS, (3, 1))?;
    let master = nodes.remove(0);
    let servers = Vec::from_iter(nodes.iter().map(Node::deref));
    let (replica, id) = (&nodes[2], master.client()?.text("CLUSTER MYID")?);
    replica.client()?.call(&format!("CLUSTER REPLICATE {id}"))?;
    wait_for(&[replica], "INFO replication", "master_link_status:up")?;
    wait_for(&servers, "CLUSTER NODES", &format!("slave {id}"))?;

    let died = Instant::now();
    drop(master);
    let new_owner = format!("[:0, :{}, [127.0.0.1, :{},", SLOT_COUNT / 3 - 1, replica.port);
    wait_for(&servers[..2], "CLUSTER SLOTS", &new_owner)?;
    wait_for(&servers, "CLUSTER INFO", "cluster_state:ok")?;
    Ok(Sample::new(died.elapsed().as_secs_f64() * 1000.0, "ms"))
}

/// The time that `redis-cli --cluster reshard` takes, and the tail latency of a load meanwhile.
fn reshard(lab: &Lab, product: Product) -> Result<(Sample, Sample)> {
    let nodes = start_cluster(lab, product, Setup::PINNED, (2, 0))?;
    let load = Options { cluster: true, ..nodes[0].standard_load() };
    nodes[0].fill(load.clone())?;
    let id = |node: &Node| node.client()?.text("CLUSTER MYID");
    let (from, to, slots) = (id(&nodes[0])?, id(&nodes[1])?, lab.size(MOVED_SLOTS));
    let line = format!(
        "--cluster reshard 127.0.0.1:{} --cluster-from {from} --cluster-to {to} \
         --cluster-slots {slots} --cluster-yes",
        nodes[0].port
    );
    let mut command = Command::new(lab.peer_program("redis/bin/redis-cli"));
    command.args(line.split(' ')).stdin(Stdio::null()).stdout(Stdio::null());

    let load = Options { rate: Some(FIXED_RATE), depth: 1, seconds: 3600.0, ..load };
    let (is_done, progress) = (AtomicBool::new(false), AtomicU64::new(0));
    let (report, status, elapsed) = thread::scope(|scope| {
        let runner = scope.spawn(|| rondo_bench::run_until(&load, &progress, &is_done));
        while progress.load(Ordering::Relaxed) == 0 && !runner.is_finished() {
            thread::yield_now();
        }
        let start = Instant::now();
        let status = spawn(&mut command).and_then(|mut child| Ok(child.wait()?));
        let elapsed = start.elapsed();
        is_done.store(true, Ordering::Relaxed);
        (runner.join(), status, elapsed)
    });
    let report = report.map_err(|_| Error::Unexpected("the load has panicked".into()))??;
    report.check()?;
    expect_count("null replies", report.misses, 0)?;
    expect_count("failures of redis-cli", (!status?.success()).into(), 0)?;
    let key_counts = nodes.iter().map(|node| node.client()?.count("DBSIZE"));
    expect_count("keys", key_counts.sum::<Result<_>>()?, load.keys)?;
    Ok((Sample::new(elapsed.as_secs_f64(), "s"), Sample::new(report.latency_us(99.9) / 1e3, "ms")))
}
