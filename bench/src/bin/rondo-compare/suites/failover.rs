//! How long Sentinels take to replace a master that has died. All five servers are of one kind.

use std::thread;
use std::time::{Duration, Instant};

use rondo_testkit::PATIENCE;

use super::Suite;
use crate::error::{Error, Result};
use crate::lab::{Lab, interleave};
use crate::row::{Baseline, Sample, Target};
use crate::server::{Product, Server, Setup};

pub const SUITE: Suite =
    Suite { name: "failover", about: "from a master's death until Sentinels name the next", run };

fn run(lab: &Lab) -> Result<()> {
    let products = [Product::Rondo, Product::Redis];
    let row = interleave(&products, lab.repeats.div_ceil(2), |&it| (it, fail_over(lab, it)))?;
    lab.table.print("three Sentinels", &row, Target::AtMost(1.0, Baseline::Redis))
}

fn fail_over(lab: &Lab, product: Product) -> Result<Sample> {
    let setup = Setup { directives: &["--repl-diskless-sync-delay", "0"], ..Setup::TWO_SHARDS };
    let master = Server::start(lab, product, setup)?;
    let replica = Server::start(lab, product, setup)?;
    replica.client()?.call(&format!("REPLICAOF 127.0.0.1 {}", master.port))?;
    wait_for(&[&replica], "INFO replication", "master_link_status:up")?;
    let statements = format!(
        "sentinel monitor main 127.0.0.1 {} 2\n\
         sentinel down-after-milliseconds main 1000\n\
         sentinel failover-timeout main 5000\n",
        master.port
    );
    let start = || Server::start_sentinel(lab, product, &statements);
    let sentinels = [&start()?, &start()?, &start()?];
    wait_for(&sentinels, "INFO sentinel", "slaves=1,sentinels=3")?;

    let died = Instant::now();
    drop(master);
    wait_for(&sentinels, "SENTINEL GET-MASTER-ADDR-BY-NAME main", &replica.port.to_string())?;
    Ok(Sample::new(died.elapsed().as_secs_f64() * 1000.0, "ms"))
}

/// Waits until each server's reply to `line` holds `part`.
pub fn wait_for(servers: &[&Server], line: &str, part: &str) -> Result<()> {
    let start = Instant::now();
    for server in servers {
        let mut client = server.client()?;
        while !client.call(line)?.to_string().contains(part) {
            if start.elapsed() > PATIENCE {
                return Err(Error::Unexpected(format!("{line} never showed {part}")));
            }
            thread::sleep(Duration::from_millis(5));
        }
    }
    Ok(())
}
