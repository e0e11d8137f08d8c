//! What running in production costs: access control and the slow log, epoll, TLS, idle clients.
//!
//! Pinned, under the standard load. A user with command and key rules, with the slow log and
//! latency tracking on, is set against the default user with both off. TLS runs on 200,000 keys.
//! The memory of an idle client is taken over 10,000 connections.

use rondo_testkit::Authority;

use super::*;

/// The server has to check both the command and the key of each of this user's requests.
const RESTRICTED_USER: &str =
    "ACL SETUSER app on >secret +@read +@write +ping -@dangerous ~other:* ~key:*";
const KEYS: u64 = 200_000;
const IDLE_CONNECTIONS: u64 = 10_000;

pub fn run(bench: &Benchmark) -> Result<()> {
    supervision(bench)?;
    epoll(bench)?;
    tls(bench)?;
    idle_connections(bench)
}

/// One server takes both loads, so that they differ in nothing else.
fn supervision(bench: &Benchmark) -> Result<()> {
    let server = Server::start(bench, Product::Rondo, Setup::PINNED)?;
    server.fill_standard()?;
    server.client()?.call(RESTRICTED_USER)?;
    let row = measure(&[server], 2 * bench.repeats, |server| {
        let run = |setup: [&str; 2]| {
            server.client()?.call(setup[0])?;
            server.run(&Options { setup: vec![setup[1].into()], ..server.standard_load() })
        };
        let bare =
            run(["CONFIG SET slowlog-log-slower-than -1 latency-tracking no", "AUTH default any"])?;
        let supervised = run([
            "CONFIG SET slowlog-log-slower-than 10000 latency-tracking yes",
            "AUTH app secret",
        ])?;
        Ok(Sample::new(supervised.cpu_us_each() / bare.cpu_us_each(), "times")
            .with_cpu_of(&supervised))
    })?;
    bench.table.print("CPU with ACL, slow log, latency", &row, AtMost(1.05, Absolute))
}

fn epoll(bench: &Benchmark) -> Result<()> {
    let on_epoll = Setup { directives: &["--io-backend", "epoll"], ..Setup::PINNED };
    let servers = each_product(|product| {
        let setup = if product == Product::Rondo { on_epoll } else { Setup::PINNED };
        Server::start(bench, product, setup)
    })?;
    servers.iter().try_for_each(Server::fill_standard)?;
    bench.compare("epoll, depth 16", &servers, AtLeast(2.0, FasterPeer), |server| {
        server.run(&server.standard_load()).map(Sample::efficiency)
    })
}

fn tls(bench: &Benchmark) -> Result<()> {
    let authority = Authority::generate();
    let directives = &authority.arguments(&["--tls-auth-clients", "no"]);
    let load = |server: &Server| Options { keys: bench.size(KEYS), ..server.standard_load() };
    let servers = bench.start_all(Setup { directives, ..Setup::PINNED }, |server| {
        server.fill(load(server))?;
        server.switch_to_tls()
    })?;
    bench.compare("TLS, depth 16", &servers, AtLeast(1.5, FasterPeer), |server| {
        server.run(&over_tls(load(server), &authority)).map(Sample::efficiency)
    })
}

pub fn over_tls(load: Options, authority: &Authority) -> Options {
    let cacert = Some(authority.path("ca.pem").into());
    Options { host: "localhost".into(), tls: true, cacert, ..load }
}

fn idle_connections(bench: &Benchmark) -> Result<()> {
    rondo_bench::raise_open_file_limit()?;
    let count = bench.size(IDLE_CONNECTIONS);
    let row = bench.measure_fresh(&Product::ALL, Setup::PINNED, 1, |server| {
        let mut clients = Vec::new();
        server.bytes_for_each(count, || {
            for _ in 0..count {
                let mut client = server.client()?;
                client.call("PING")?;
                clients.push(client);
            }
            // The peers shrink the buffers of a client that has been idle for two seconds.
            thread::sleep(bench.duration(3.0));
            Ok(())
        })
    })?;
    let name = format!("each of {count} idle connections");
    bench.table.print(&name, &row, AtMost(1.0, Valkey))
}
