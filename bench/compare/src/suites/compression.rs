//! What `value-compression` gains on real records, and what it costs.
//!
//! With `--records`: the records held in 12 MB and in 200 MB under steady writes, and the work for
//! each CPU second on `twitter-52`. Each JSON field comes from a record of its own, and text is cut
//! into 300 to 1,000 bytes. Always: CPU and memory for random bytes, on over off.

use std::io::{self, BufReader, Write};
use std::net::TcpStream;

use fastrand::Rng;
use rondo_bench::{SHAPES, Shape};
use rondo_harness::{Frame, encode};

use super::*;
use crate::records::Records;

const CONNECTION_COUNT: usize = 64;
const DEPTH: usize = 16;
const BATCH_LEN: u64 = (CONNECTION_COUNT * DEPTH) as u64;
const RONDO_AND_VALKEY: [Product; 2] = [Product::Rondo, Product::Valkey];
/// With less text than this share of a limit, a dictionary could learn much of it by heart.
const TEXT_LEAST_DIVISOR: u64 = 25;

pub fn run(bench: &Benchmark) -> Result<()> {
    if bench.arguments.records.is_empty() {
        writeln!(
            io::stdout(),
            "skipped: records held, and CPU on twitter-52, which need --records"
        )?;
    }
    for path in &bench.arguments.records {
        let (records, name) =
            (Records::read(path)?, path.file_stem().unwrap_or_default().display());
        for megabytes in [12, bench.size(200).max(13)] {
            held(bench, &format!("{name}, {megabytes} MB"), &records, megabytes << 20)?;
        }
        let servers = RONDO_AND_VALKEY.map(|product| start(bench, product, true, 2 << 30));
        let servers = servers.into_iter().collect::<Result<Vec<_>>>()?;
        let row = efficiencies(&servers, &records, SHAPES[1])?.into_iter().flatten().collect();
        bench.table.print(&format!("{name}, twitter-52"), &row, AtLeast(1.0, Valkey))?;
    }
    noise(bench)
}

fn start(
    bench: &Benchmark,
    product: Product,
    compresses: bool,
    limit_bytes: u64,
) -> Result<Server<'_>> {
    let limit = limit_bytes.to_string();
    let mut directives = vec!["--maxmemory", &limit, "--maxmemory-policy", "allkeys-lru"];
    if compresses && product == Product::Rondo {
        directives.extend(["--value-compression", "yes"]);
    }
    Server::start(bench, product, Setup { directives: &directives, ..Setup::PINNED })
}

fn held(bench: &Benchmark, name: &str, records: &Records, limit_bytes: u64) -> Result<()> {
    let times = match records {
        Records::Text(text) if (text.len() as u64) < limit_bytes / TEXT_LEAST_DIVISOR => {
            return Ok(writeln!(io::stdout(), "skipped: {name}, which needs more text")?);
        }
        Records::Text(_) => 2.3,
        _ => 2.8,
    };
    let row = measure_products(&Product::ALL, 1, |product| {
        let server = start(bench, product, true, limit_bytes)?;
        let count = overfill(&server, records).context(product)?;
        Ok(Sample::new(count / 1e3, "k records"))
    })?;
    bench.table.print(name, &row, AtLeast(times, Valkey))
}

/// Writes new keys without a pause until a third of them are evicted, and returns how many are left.
fn overfill(server: &Server, records: &Records) -> Result<f64> {
    let (mut load, mut client, mut written) = (Load::open(server)?, server.client()?, 0);
    loop {
        load.batch(|rng| {
            written += 1;
            encode(&[b"SET", format!("record:{written}").as_bytes(), &records.draw(rng)])
        })?;
        let count = client.count("DBSIZE")?;
        if count <= written / 3 * 2 {
            return Ok(count as f64);
        }
    }
}

/// Incompressible values, in the shape that writes the most.
fn noise(bench: &Benchmark) -> Result<()> {
    let shape = SHAPES[3];
    let records = &Records::Noise(shape.value_bytes as usize);
    let pair = |limit_bytes| {
        [true, false].into_iter().map(move |is_on| start(bench, Product::Rondo, is_on, limit_bytes))
    };
    let samples = efficiencies(&pair(2 << 30).collect::<Result<Vec<_>>>()?, records, shape)?;
    let ratio = |pair: &Vec<(Product, Sample)>| {
        (Product::Rondo, Sample::new(pair[1].1.value / pair[0].1.value, "times"))
    };
    let row = samples.iter().map(ratio).collect();
    bench.table.print("noise, CPU on over off", &row, AtMost(1.05, Absolute))?;
    for megabytes in [12, bench.size(200).max(13)] {
        let resident_bytes_each = |server: Result<Server>| {
            let (server, count) =
                server.and_then(|it| overfill(&it, records).map(|count| (it, count)))?;
            Ok(server.resident_bytes_at_rest(Duration::from_secs(1))? / count)
        };
        let bytes = pair(megabytes << 20).map(resident_bytes_each).collect::<Result<Vec<_>>>()?;
        let name = format!("noise, memory in {megabytes} MB");
        bench.table.print(
            &name,
            &Row::of_rondo(bytes[0] / bytes[1], "times"),
            AtMost(1.05, Absolute),
        )?;
    }
    Ok(())
}

/// Fills the servers in a shape, with records cut or joined to its size. Returns each repeat's
/// sample of each server.
fn efficiencies(
    servers: &[Server],
    records: &Records,
    shape: Shape,
) -> Result<Vec<Vec<(Product, Sample)>>> {
    let bench = servers[0].bench;
    let key_count = bench.size(shape.applied_to(Options::default()).keys);
    let key = |number: u64| format!("key:{number:0width$}", width = shape.key_bytes as usize - 4);
    let set = |number, rng: &mut Rng| {
        let mut value = Vec::new();
        while value.len() < shape.value_bytes as usize {
            value.extend(records.draw(rng));
        }
        encode(&[
            b"SET",
            key(number).as_bytes(),
            &value[..shape.value_bytes as usize],
            b"EX",
            b"3600",
        ])
    };
    let weights = (1..=key_count).scan(0.0, |sum, rank| {
        *sum += (rank as f64).powf(-shape.zipf_exponent);
        Some(*sum)
    });
    let weights = Vec::from_iter(weights);
    let request = |rng: &mut Rng| {
        let drawn = rng.f64() * weights[weights.len() - 1];
        let number = weights.partition_point(|&sum| sum < drawn) as u64;
        match rng.u64(..100) < shape.read_percent {
            true => encode(&["GET", &key(number)]),
            false => set(number, rng),
        }
    };
    let sample = |server: &Server, load: &mut Load| {
        server.pin_load()?;
        let (before, batch_count) = (server.cpu_time()?, bench.size(300));
        (0..batch_count).try_for_each(|_| load.batch(request))?;
        let seconds = server.cpu_time()?.saturating_sub(before).as_secs_f64();
        let operations = (batch_count * BATCH_LEN) as f64;
        let cpu_us_each = Some(seconds * 1e6 / operations);
        Ok((
            server.product,
            Sample { cpu_us_each, ..Sample::new(operations / seconds / 1e3, "k/CPU s") },
        ))
    };
    let mut loads = servers.iter().map(Load::open).collect::<Result<Vec<_>>>()?;
    for (server, load) in servers.iter().zip(&mut loads) {
        let mut numbers = (0..key_count).cycle();
        for _ in 0..key_count.div_ceil(BATCH_LEN) {
            load.batch(|rng| set(numbers.next().unwrap_or_default(), rng))?;
        }
        await_rest(server)?;
        sample(server, load)?;
    }
    let repeat =
        |_| servers.iter().zip(&mut loads).map(|(server, load)| sample(server, load)).collect();
    (0..bench.repeats).map(repeat).collect()
}

/// Waits for the compression that a fill has left, which is no cost of the traffic that follows.
fn await_rest(server: &Server) -> Result<()> {
    const PAUSE: Duration = Duration::from_millis(1600);
    loop {
        let before = server.cpu_time()?;
        thread::sleep(PAUSE);
        if server.cpu_time()?.saturating_sub(before) < PAUSE / 20 {
            return Ok(());
        }
    }
}

/// Pipelines on many connections. `rondo-bench` cannot send real values.
struct Load {
    connections: Vec<BufReader<TcpStream>>,
    rng: Rng,
    /// Redis now and then answers `OOM` though it could evict.
    may_be_refused: bool,
}

impl Load {
    fn open(server: &Server) -> Result<Load> {
        server.pin_load()?;
        let connect = |_| {
            let stream = TcpStream::connect(("127.0.0.1", server.port))?;
            stream.set_nodelay(true).and(stream.set_read_timeout(Some(PATIENCE)))?;
            Ok(BufReader::new(stream))
        };
        let connections = (0..CONNECTION_COUNT).map(connect).collect::<Result<_>>()?;
        Ok(Load {
            connections,
            rng: Rng::with_seed(1),
            may_be_refused: server.product == Product::Redis,
        })
    }

    /// The requests are made first, so that they arrive together as those of a busy server do.
    fn batch(&mut self, mut request: impl FnMut(&mut Rng) -> Vec<u8>) -> Result<()> {
        let requests = Vec::from_iter((0..BATCH_LEN).map(|_| request(&mut self.rng)));
        for (connection, pipeline) in self.connections.iter_mut().zip(requests.chunks(DEPTH)) {
            connection.get_mut().write_all(&pipeline.concat())?;
        }
        for index in 0..BATCH_LEN as usize {
            let reply = Frame::read(&mut self.connections[index / DEPTH])?;
            if self.may_be_refused
                && matches!(&reply, Frame::Error(text) if text.starts_with("OOM"))
            {
                continue;
            }
            ensure!(!matches!(reply, Frame::Error(_) | Frame::Null), "a reply was {reply}");
        }
        Ok(())
    }
}
