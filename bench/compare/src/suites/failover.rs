//! How long Sentinels take to replace a master that has died. All five servers are of one kind.
//!
//! The time runs from the kill until all three Sentinels name the replica, with
//! `down-after-milliseconds` 1000 and a quorum of 2. Half the repeats.
//!
//! The second row is the outage of a rolling restart. Each master of a cluster of six nodes gets
//! `SHUTDOWN FAILOVER` in turn, while a client writes to one of its slots, on its replica once it is
//! refused. The figure is the longest time between two acknowledged writes. Redis lacks the command.

use std::io::Write;

use rondo_resp::slot::SLOT_COUNT;

use super::cluster::start_cluster;
use super::*;
use crate::server::wait_for;

const KEYS_BY_MASTER: [&str; 3] = ["b", "c", "a"];

pub fn run(bench: &Benchmark) -> Result<()> {
    let repeats = bench.repeats.div_ceil(2);
    let row = measure_products(&RONDO_AND_REDIS, repeats, |it| fail_over(bench, it).context(it))?;
    bench.table.print("three Sentinels", &row, AtMost(1.0, Redis))?;
    let products = [Product::Rondo, Product::Valkey];
    let row = measure_products(&products, repeats, |it| stop_masters(bench, it).context(it))?;
    bench.table.print("rolling restart: longest gap", &row, AtMost(2000.0, Absolute))
}

fn stop_masters(bench: &Benchmark, product: Product) -> Result<Sample> {
    let nodes = start_cluster(bench, product, Setup::TWO_SHARDS, (3, 3))?;
    let (masters, replicas) = nodes.split_at(3);
    for (master, replica) in masters.iter().zip(replicas) {
        let id = master.client()?.text("CLUSTER MYID")?;
        replica.client()?.call(&format!("CLUSTER REPLICATE {id}"))?;
        wait_for([replica], "INFO replication", "master_link_status:up")?;
        wait_for(&nodes, "CLUSTER NODES", &format!("slave {id}"))?;
    }
    // With the default timeout, a master that only vanishes is far from the target.
    for node in &nodes {
        node.client()?.call("CONFIG SET cluster-node-timeout 15000")?;
    }
    let mut longest = Duration::ZERO;
    for (index, key) in KEYS_BY_MASTER.into_iter().enumerate() {
        longest = longest.max(stop_master(&masters[index], &replicas[index], key)?);
        let new_owner =
            format!("{}, [127.0.0.1, :{},", (index + 1) * SLOT_COUNT / 3 - 1, replicas[index].port);
        wait_for(&nodes[index + 1..], "CLUSTER SLOTS", &new_owner)?;
    }
    Ok(Sample::new(longest.as_secs_f64() * 1000.0, "ms"))
}

/// Returns the time from the master's last acknowledged write to the replica's first.
fn stop_master(master: &Server, replica: &Server, key: &str) -> Result<Duration> {
    let (mut old, mut new, write) = (master.client()?, replica.client()?, format!("INCR {key}"));
    let (mut count, mut acknowledged) = (old.count(&write)?, Instant::now());
    master.client()?.reader.get_mut().write_all(b"SHUTDOWN FAILOVER\r\n")?;
    let asked = Instant::now();
    while let Ok(next) = old.count(&write) {
        ensure!(asked.elapsed() < PATIENCE, "the master goes on");
        (count, acknowledged) = (next, Instant::now());
    }
    loop {
        if let Ok(next) = new.count(&write) {
            expect_count("writes", next, count + 1)?;
            return Ok(acknowledged.elapsed());
        }
        ensure!(acknowledged.elapsed() < PATIENCE, "the replica has not taken over");
        thread::sleep(Duration::from_millis(1));
    }
}

fn fail_over(bench: &Benchmark, product: Product) -> Result<Sample> {
    let setup = Setup { directives: &["--repl-diskless-sync-delay", "0"], ..Setup::TWO_SHARDS };
    let master = Server::start(bench, product, setup)?;
    let replica = master.start_replica(setup)?;
    wait_for([&replica], "INFO replication", "master_link_status:up")?;
    let statements = format!(
        "sentinel monitor main 127.0.0.1 {} 2\n\
         sentinel down-after-milliseconds main 1000\n\
         sentinel failover-timeout main 5000\n",
        master.port
    );
    let start = || Server::start_sentinel(bench, product, &statements);
    let sentinels = [start()?, start()?, start()?];
    wait_for(&sentinels, "INFO sentinel", "slaves=1,sentinels=3")?;

    let died = Instant::now();
    drop(master);
    wait_for(&sentinels, "SENTINEL GET-MASTER-ADDR-BY-NAME main", &replica.port.to_string())?;
    Ok(Sample::new(died.elapsed().as_secs_f64() * 1000.0, "ms"))
}
