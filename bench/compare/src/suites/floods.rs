//! What a light client waits beside bulk pipelines, and in storms of connections and handshakes.
//!
//! One connection sends a `GET` every half millisecond to a pinned server. Beside it run 16
//! connections at depth 1,000, of the standard mix and then of a 10 µs script, or bursts of 400 new
//! connections or TLS handshakes. That load runs under `chrt --idle`, so that it does not delay the
//! light client on their shared CPU.

use std::cell::RefCell;
use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::net::UnixStream;
use std::process::Command;

use openssl::ssl::{Ssl, SslContext, SslMethod};
use rondo_testkit::{Authority, Port};
use rondo_tune::target::Target;

use super::*;

const KEYS: u64 = 100_000;
/// It takes about 10 µs.
const COSTLY_COMMAND: &str = "EVAL 'for i = 1, 2000 do end return 1' 1 __key__";
/// All of them fit the listener's backlog.
const STORM_CONNECTIONS: u64 = 400;
const LIGHT_PAUSE: Duration = Duration::from_micros(500);

enum Flood<'a> {
    Pipelines(Box<Options>),
    /// Bursts of connections, which each send `greeting` and leave once they are answered.
    Storm {
        port: u16,
        greeting: &'a [u8],
    },
}

pub fn run(bench: &Benchmark) -> Result<()> {
    let authority = Authority::generate();
    let directives = authority.arguments(&["--tls-auth-clients", "no"]);
    let (setup, keys) = (Setup { directives: &directives, ..Setup::PINNED }, bench.size(KEYS));
    let servers = bench.start_all(setup, |server| {
        server.fill(Options { keys, ..server.standard_load() }).map(drop)
    })?;
    let seconds = bench.duration(0.6).as_secs_f64();
    let bulk = |load| Box::new(Options { connections: 16, depth: 1000, keys, seconds, ..load });

    compare(bench, &servers, "bulk", 0.125, AtLeast(2.0, FasterPeer), |server| {
        Ok(Flood::Pipelines(bulk(server.standard_load())))
    })?;
    compare(bench, &servers, "bulk scripts", 0.125, None, |server| {
        Ok(Flood::Pipelines(bulk(server.load_of(COSTLY_COMMAND))))
    })?;
    compare(bench, &servers, "connections", 1.0, None, |server| {
        Ok(Flood::Storm { port: server.port, greeting: b"PING\r\n" })
    })?;
    let hello = client_hello()?;
    compare(bench, &servers, "handshakes", 1.0, None, |server| {
        let port = Port::reserve();
        server.client()?.call(&format!("CONFIG SET tls-port {}", port.number()))?;
        Ok(Flood::Storm { port: port.number(), greeting: &hello })
    })
}

/// Prints the light client's p99 against the better peer's, and then the rate of `flood`.
fn compare<'a>(
    bench: &Benchmark,
    servers: &[Server],
    name: &str,
    p99_share: f64,
    rate_target: impl Into<Option<Target>>,
    flood: impl Fn(&Server) -> Result<Flood<'a>>,
) -> Result<()> {
    let (burst_len, length) = (bench.size(STORM_CONNECTIONS), bench.duration(0.5));
    let waits = RefCell::new(Row::default());
    let rates = measure(servers, bench.repeats, |server| {
        let flood = flood(server)?;
        let (rate, wait) = beside_light_client(server, || match flood {
            Flood::Pipelines(load) => pipelines(&load),
            Flood::Storm { port, greeting } => storm(port, greeting, burst_len, length),
        })?;
        waits.borrow_mut().add(server.product, wait);
        Ok(rate)
    })?;
    let waits = waits.into_inner();
    let is_redis_better = waits.median(Product::Redis) < waits.median(Product::Valkey);
    let target = AtMost(p99_share, if is_redis_better { Redis } else { Valkey });
    bench.table.print(&format!("p99 beside {name}"), &waits, target)?;
    bench.table.print(name, &rates, rate_target)
}

/// Gives the sample of `flood`, and the p99 of a client that sends one `GET` at a time meanwhile.
fn beside_light_client(
    server: &Server,
    flood: impl FnOnce() -> Result<Sample> + Send,
) -> Result<(Sample, Sample)> {
    server.pin_load()?;
    let (mut client, mut waits) = (server.client()?, Vec::new());
    thread::scope(|scope| {
        let flooder = scope.spawn(|| yield_to_other_threads().and_then(|()| flood()));
        while waits.is_empty() || !flooder.is_finished() {
            thread::sleep(LIGHT_PAUSE);
            let start = Instant::now();
            client.call("GET key:000000000000")?;
            waits.push(start.elapsed());
        }
        waits.sort();
        let p99 = Sample::new(waits[(waits.len() - 1) * 99 / 100].as_secs_f64() * 1e3, "ms");
        Ok((flooder.join().expect("the flood does not panic")?, p99))
    })
}

/// The light client shares a CPU with the flood. At equal priority its p99 would be the
/// scheduler's time slice, whatever the server does.
fn yield_to_other_threads() -> Result<()> {
    let thread = fs::read_link("/proc/thread-self")?;
    let id = thread.file_name().context("this thread has no id")?;
    load::output_of(Command::new("chrt").args(["--idle", "--pid", "0"]).arg(id)).map(drop)
}

fn pipelines(load: &Options) -> Result<Sample> {
    Ok(Sample::new(load::run(load)?.operations_per_second() / 1e3, "k/s"))
}

fn storm(port: u16, greeting: &[u8], burst_len: u64, length: Duration) -> Result<Sample> {
    let greet = |_| -> Result<TcpStream> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(greeting)?;
        Ok(stream)
    };
    let (start, mut count) = (Instant::now(), 0);
    while count == 0 || start.elapsed() < length {
        let burst = (0..burst_len).map(greet).collect::<Result<Vec<_>>>()?;
        burst.iter().try_for_each(|mut stream| stream.read_exact(&mut [0]))?;
        count += burst.len();
    }
    Ok(Sample::new(count as f64 / start.elapsed().as_secs_f64() / 1e3, "k/s"))
}

/// One hello serves every connection, so that the server's work is all that a handshake costs. Its
/// group is one that the peers take without asking for another hello.
fn client_hello() -> Result<Vec<u8>> {
    let mut context = SslContext::builder(SslMethod::tls())?;
    context.set_groups_list("P-256")?;
    let (near, mut far) = UnixStream::pair()?;
    near.set_nonblocking(true)?;
    // The handshake stops when it finds no answer, and dropping it ends the stream.
    drop(Ssl::new(&context.build())?.connect(near));
    let mut hello = Vec::new();
    far.read_to_end(&mut hello)?;
    Ok(hello)
}
