//! What running in production costs: access control and the slow log, epoll, TLS, idle clients.

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rondo_bench::Options;
use rondo_testkit::Authority;

use super::Suite;
use crate::error::Result;
use crate::lab::{Lab, measure, measure_fresh};
use crate::row::{Baseline, Sample, Target};
use crate::server::{Product, Server, Setup};

pub const SUITE: Suite = Suite {
    name: "production",
    about: "access control and the slow log, epoll, TLS and idle connections",
    run,
};

/// Neither the commands nor the keys of this user can be allowed without a look.
const RESTRICTED_USER: &str =
    "ACL SETUSER app on >secret +@read +@write +ping -@dangerous ~other:* ~key:*";
const KEYS: u64 = 200_000;
const TLS_REQUESTS: u64 = 200_000;
const IDLE_CONNECTIONS: u64 = 10_000;

fn run(lab: &Lab) -> Result<()> {
    supervision(lab)?;
    epoll(lab)?;
    tls(lab)?;
    idle_connections(lab)
}

/// One server under both loads, so that they differ in nothing else. Statistics have no switch.
fn supervision(lab: &Lab) -> Result<()> {
    let server = Server::start(lab, Product::Rondo, Setup::PINNED)?;
    server.fill_standard()?;
    server.client()?.call(RESTRICTED_USER)?;
    let row = measure(&[server], 2 * lab.repeats, |server| {
        let bench = |setup: [&str; 2]| {
            server.client()?.call(setup[0])?;
            server.bench(&Options { setup: vec![setup[1].into()], ..server.standard_load() })
        };
        let bare = bench([
            "CONFIG SET slowlog-log-slower-than -1 latency-tracking no",
            "AUTH default any",
        ])?;
        let supervised = bench([
            "CONFIG SET slowlog-log-slower-than 10000 latency-tracking yes",
            "AUTH app secret",
        ])?;
        Ok(supervised.sample(supervised.cpu_us_each() / bare.cpu_us_each(), "times"))
    })?;
    lab.table.print(
        "CPU with ACL, slow log, latency",
        &row,
        Target::AtMost(1.05, Baseline::Absolute),
    )
}

fn epoll(lab: &Lab) -> Result<()> {
    let on_epoll = Setup { directives: &["--io-backend", "epoll"], ..Setup::PINNED };
    let servers = [
        Server::start(lab, Product::Rondo, on_epoll)?,
        Server::start(lab, Product::Valkey, Setup::PINNED)?,
    ];
    servers.iter().try_for_each(Server::fill_standard)?;
    lab.compare("epoll, depth 16", &servers, Target::AtLeast(2.0, Baseline::Valkey), |server| {
        Ok(server.bench(&server.standard_load())?.throughput())
    })
}

/// `redis-benchmark` can be the bottleneck, so this counts the work for each CPU second.
fn tls(lab: &Lab) -> Result<()> {
    let authority = Authority::generate();
    let [certificate, key, ca] = ["cert.pem", "key.pem", "ca.pem"].map(|name| authority.path(name));
    let files = ["--tls-cert-file", &certificate, "--tls-key-file", &key];
    let directives =
        [&files[..], &["--tls-ca-cert-file", &ca, "--tls-auth-clients", "no"]].concat();
    let keys = lab.size(KEYS);
    let servers = lab.start_all(Setup { directives: &directives, ..Setup::PINNED }, |server| {
        server.fill(Options { keys, ..server.standard_load() })?;
        // One at a time, since both cannot hold the port.
        let mut client = server.client()?;
        client.call("CONFIG SET port 0")?;
        client.call(&format!("CONFIG SET tls-port {}", server.port)).map(drop)
    })?;
    let target = Target::AtLeast(1.5, Baseline::FasterPeer);
    lab.compare("TLS GET, depth 16", &servers, target, |server| {
        let arguments = format!("--tls --cacert {ca} -t GET -r {keys}");
        Ok(server.redis_benchmark(16, TLS_REQUESTS, &arguments)?.efficiency())
    })
}

fn idle_connections(lab: &Lab) -> Result<()> {
    let (_, most_descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_descriptors, most_descriptors)?;
    let count = lab.size(IDLE_CONNECTIONS);
    let row = measure_fresh(lab, &Product::ALL, Setup::PINNED, 1, |server| {
        let empty_bytes = server.resident_bytes()?;
        let mut clients = Vec::new();
        for _ in 0..count {
            let mut client = server.client()?;
            client.call("PING")?;
            clients.push(client);
        }
        // The peers shrink the buffers of a client that has been idle for two seconds.
        std::thread::sleep(lab.duration(3.0));
        Ok(Sample::new((server.settled_resident_bytes()? - empty_bytes) / count as f64, "bytes"))
    })?;
    let name = format!("each of {count} idle connections");
    lab.table.print(&name, &row, Target::AtMost(1.0, Baseline::Valkey))
}
