//! How long Sentinels take to replace a master that has died. All five servers are of one kind.
//!
//! The time runs from the kill until all three Sentinels name the replica, with
//! `down-after-milliseconds` 1000 and a quorum of 2. Half the repeats.

use super::*;
use crate::server::wait_for;

pub fn run(bench: &Benchmark) -> Result<()> {
    let repeats = bench.repeats.div_ceil(2);
    let row = measure_products(&RONDO_AND_REDIS, repeats, |it| fail_over(bench, it).context(it))?;
    bench.table.print("three Sentinels", &row, AtMost(1.0, Redis))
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
