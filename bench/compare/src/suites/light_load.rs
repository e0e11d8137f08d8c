//! Clients that do not pipeline, on a server that is mostly idle. Here more shards can only cost.
//!
//! 32 connections send 10,000 operations a second on 100,000 keys, to two and to four shards on
//! shared CPUs: `GET`, `MGET` of ten keys, and the lock and unlock of `scripts`.

use std::cell::RefCell;

use super::*;

const SHARDS: [usize; 2] = [2, 4];
const CONNECTIONS: u64 = 32;
const RATE: f64 = 10_000.0;
const KEYS: u64 = 100_000;

type Template = fn(&Server) -> Result<String>;

pub fn run(bench: &Benchmark) -> Result<()> {
    for shards in SHARDS {
        let keys = bench.size(KEYS);
        let servers = bench.start_all(Setup { shards, ..Setup::TWO_SHARDS }, |server| {
            server.fill(Options { keys, ..server.standard_load() }).map(drop)
        })?;
        let loads: [(&str, Template); 3] = [
            ("GET", |_| Ok("GET __key__".into())),
            ("MGET", |_| Ok(commands::mget_template())),
            ("lock script", scripts::lock_template),
        ];
        for (name, template) in loads {
            let tails = RefCell::new(Row::default());
            let costs = measure(&servers, bench.repeats, |server| {
                let load = server.load_of(&template(server)?);
                let (connections, rate) = (CONNECTIONS, Some(RATE));
                let work = server.run(&Options { connections, depth: 1, keys, rate, ..load })?;
                tails.borrow_mut().add(server.product, Sample::latency(&work.report, 99.0));
                Ok(Sample::new(work.cpu_us_each(), "µs"))
            })?;
            for (figure, row) in [("CPU", costs), ("p99", tails.into_inner())] {
                let is_redis_better = row.median(Product::Redis) < row.median(Product::Valkey);
                let target = AtMost(1.0, if is_redis_better { Redis } else { Valkey });
                bench.table.print(&format!("{name}, {shards} shards: {figure}"), &row, target)?;
            }
        }
    }
    Ok(())
}
