//! What a server costs when it, or one of its features, is not in use.
//!
//! `idle` takes the CPU time of four shards that hold 100,000 keys with deadlines.
//! `unused-features` runs the standard load on a server that has had scripts, watches, subscribers
//! and waiters, over one that has not.

use super::*;

/// Measures CPU time while no client is connected.
pub fn idle(bench: &Benchmark) -> Result<()> {
    let servers = bench.start_all(Setup { shards: 4, ..Setup::TWO_SHARDS }, |server| {
        // Deadlines give background expiry something to watch.
        let load = server.load_of("SET __key__ __value__ EX 86400 => OK");
        server.fill(Options { keys: bench.size(100_000), ..load }).map(drop)
    })?;
    bench.compare("share of one CPU", &servers, AtMost(1.0, Absolute), |server| {
        let (start, before) = (Instant::now(), server.cpu_time()?);
        thread::sleep(bench.duration(0.4));
        let share = (server.cpu_time()? - before).div_duration_f64(start.elapsed());
        Ok(Sample::new(100.0 * share, "%"))
    })
}

/// Checks that scripts, watches, subscribers and waiters cost nothing once they are gone.
pub fn features(bench: &Benchmark) -> Result<()> {
    let start = || Server::start(bench, Product::Rondo, Setup::TWO_SHARDS);
    let (untouched, used) = (start()?, start()?);
    untouched.fill_standard()?;
    used.fill_standard()?;
    let commands = bench.read_experiment(TRANSACTIONS)?.mixes["watched"].clone();
    used.run(&Options { keys: 100, commands, ..used.standard_load() })?;
    for feature in [scripts::lock, messaging::publish, messaging::queue] {
        feature(&used)?;
    }
    let row = measure(&[used], bench.repeats, |used| {
        let before = untouched.run(&untouched.standard_load())?;
        let after = used.run(&used.standard_load())?;
        Ok(Sample::new(before.cpu_us_each() / after.cpu_us_each(), "times").with_cpu_of(&after))
    })?;
    // The target leaves room for the noise between two runs.
    bench.table.print("work for each CPU second", &row, AtLeast(0.9, Absolute))
}
