//! What declared prefixes cost and protect, and the commands that walk the keyspace.
//!
//! - The CPU time of the standard load with 100 prefixes that cover its keys, over none.
//! - The keys that a reserve keeps after another prefix writes ten times `maxmemory`.
//! - `UNLINK.MATCH` of 20,000 of 2 million keys, against loops of `SCAN` with `COUNT 1000`.
//! - Another client's worst wait during each command that walks in slices.

use rondo_harness::Client;

use super::*;

pub fn run(bench: &Benchmark) -> Result<()> {
    declared_cost(bench)?;
    let row = bench.measure_fresh(&[Product::Rondo], Setup::TWO_SHARDS, 1, reserved_share)?;
    bench.table.print("reserved keys left after a flood", &row, AtLeast(100.0, Absolute))?;
    walks(bench)
}

fn declared_cost(bench: &Benchmark) -> Result<()> {
    let start = || Server::start(bench, Product::Rondo, Setup::PINNED);
    let (plain, declared) = (start()?, start()?);
    // Each key of the standard load belongs to one of these.
    let mut client = declared.client()?;
    for number in 0..100 {
        client.call(&format!("PREFIX SET key:{number:08}"))?;
    }
    plain.fill_standard()?;
    declared.fill_standard()?;
    let row = measure(&[declared], 2 * bench.repeats, |declared| {
        let without = plain.run(&plain.standard_load())?;
        let with = declared.run(&declared.standard_load())?;
        Ok(Sample::new(with.cpu_us_each() / without.cpu_us_each(), "times").with_cpu_of(&with))
    })?;
    bench.table.print("CPU time with 100 prefixes, over none", &row, AtMost(1.05, Absolute))
}

/// One prefix fills three quarters of the memory, and another then writes ten times all of it.
fn reserved_share(server: &Server) -> Result<Sample> {
    const VALUE_BYTES: u64 = 1000;
    let room_count = server.bench.size(32_000).max(4000);
    let fill = |name: &str, keys| {
        let load = server.load_of(&format!("SET {name}:__index__ __value__ => OK"));
        server.fill(Options { keys, value_size: VALUE_BYTES as _, ..load })
    };
    let (mut client, room_bytes) = (server.client()?, room_count * VALUE_BYTES);
    let limit_bytes = client.info("used_memory")? as u64 + room_bytes;
    client.call(&format!("CONFIG SET maxmemory {limit_bytes} maxmemory-policy allkeys-lru"))?;
    client.call(&format!("PREFIX SET kept: RESERVE {room_bytes}"))?;
    let kept_count = room_count * 3 / 4;
    fill("kept", kept_count)?;
    fill("flood", 10 * limit_bytes / VALUE_BYTES)?;
    let left_count = client.call("KEYS kept:*")?.items().len();
    Ok(Sample::new(100.0 * left_count as f64 / kept_count as f64, "%"))
}

fn walks(bench: &Benchmark) -> Result<()> {
    let servers = bench.start_all(Setup::TWO_SHARDS, |server| {
        server.fill(Options { keys: bench.size(1_980_000), ..server.standard_load() }).map(drop)
    })?;
    let removal = |server: &Server, is_loop: bool| {
        let keys = bench.size(20_000);
        server.fill(Options { keys, ..server.load_of("SET old:__index__ __value__ => OK") })?;
        let (mut client, start) = (server.client()?, Instant::now());
        let count =
            if is_loop { scan_loop(&mut client)? } else { client.count("UNLINK.MATCH old:*")? };
        expect_count("removed keys", count, keys)?;
        Ok(Sample::new(start.elapsed().as_secs_f64() * 1e3, "ms"))
    };
    bench.compare("removal by a SCAN loop", &servers, None, |server| removal(server, true))?;
    bench.compare("removal by UNLINK.MATCH", &servers, AtMost(0.125, FasterPeer), |server| {
        removal(server, server.product != Product::Rondo)
    })?;

    let rondo = servers.iter().position(|server| server.product == Product::Rondo);
    let rondo = &servers[rondo.context("Rondo is measured")?..][..1];
    let walks = ["UNLINK.MATCH old:*", "SCAN 0 COUNT 9999999", "MEMORY BIGKEYS", "MEMORY PREFIXES"];
    for command in walks {
        bench.compare(
            &format!("worst wait in {command}"),
            rondo,
            AtMost(12.0, Absolute),
            |server| {
                let load = server.load_of("SET old:__index__ __value__ => OK");
                server.fill(Options { keys: bench.size(20_000), ..load })?;
                worst_wait(server, command)
            },
        )?;
    }
    Ok(())
}

fn scan_loop(client: &mut Client) -> Result<u64> {
    let (mut cursor, mut count) = ("0".to_owned(), 0);
    loop {
        let page = client.call(&format!("SCAN {cursor} MATCH old:* COUNT 1000"))?;
        let keys = page.items()[1].texts();
        if !keys.is_empty() {
            count += client.count(&format!("UNLINK {}", keys.join(" ")))?;
        }
        cursor = page.items()[0].text();
        if cursor == "0" {
            return Ok(count);
        }
    }
}

/// The longest round trip of `DBSIZE`, which needs every shard, while `command` runs.
fn worst_wait(server: &Server, command: &str) -> Result<Sample> {
    let (mut walker, mut prober) = (server.client()?, server.client()?);
    thread::scope(|scope| {
        let (walk, mut worst) = (scope.spawn(move || walker.call(command)), Duration::ZERO);
        while !walk.is_finished() {
            let sent = Instant::now();
            prober.count("DBSIZE")?;
            worst = worst.max(sent.elapsed());
            // A prober that never sleeps would compete with the server for the CPUs.
            thread::sleep(Duration::from_micros(500));
        }
        walk.join().expect("the walk does not panic")?;
        Ok(Sample::new(worst.as_secs_f64() * 1e3, "ms"))
    })
}
