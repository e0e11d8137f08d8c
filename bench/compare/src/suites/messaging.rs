//! Messages to subscribers, and jobs to blocked workers.
//!
//! For each CPU second on two shards with shared CPUs: one publisher to 100 subscribers, with every
//! message counted, and one `RPUSH` producer to 64 `BLPOP` workers.

use super::*;

const SUBSCRIBERS: u64 = 100;

pub fn run(bench: &Benchmark) -> Result<()> {
    let servers = bench.start_all(Setup::TWO_SHARDS, |_| Ok(()))?;
    let target = AtLeast(1.0, Valkey);
    bench.compare("PUBLISH to 100", &servers, target, |server| {
        publish(server).map(Sample::efficiency)
    })?;
    bench
        .compare("RPUSH to BLPOP", &servers, target, |server| queue(server).map(Sample::efficiency))
}

pub fn publish(server: &Server) -> Result<Work> {
    let publisher = server.load_of(&format!("PUBLISH channel __value__ => {SUBSCRIBERS}"));
    server.measure(|| {
        let report = load::run(&Options { connections: 1, subscribers: SUBSCRIBERS, ..publisher })?;
        expect_count("messages", report.messages, report.operations * SUBSCRIBERS)?;
        Ok(report)
    })
}

/// One producer cannot keep 64 workers busy, so they block.
pub fn queue(server: &Server) -> Result<Work> {
    let operations = Some(server.bench.size(40_000));
    let workers = Options { operations, ..server.load_of("BLPOP queue 0") };
    let producer =
        Options { operations, connections: 1, ..server.load_of("RPUSH queue __value__") };
    server.measure(|| {
        thread::scope(|scope| {
            let workers = scope.spawn(|| load::run(&workers));
            load::run(&producer)?;
            workers.join().expect("the load does not panic")
        })
    })
}
