//! Starts the servers of a suite on the two CPUs of the run.

use std::fs;
use std::ops::Deref;
use std::path::{self, Path};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rondo_harness::PATIENCE;
use rondo_tune::server::{self, Placement, Product};
use tempfile::TempDir;

use crate::benchmark::Benchmark;

/// How servers are started.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub shards: usize,
    /// The peers' `io-threads`.
    pub io_threads: usize,
    /// Whether server and load both get both CPUs, and not one each.
    pub shares_cpus: bool,
    /// Further arguments, for every product.
    pub directives: &'a [&'a str],
}

impl Setup<'_> {
    pub const PINNED: Self = Self { shards: 1, io_threads: 1, shares_cpus: false, directives: &[] };
    pub const TWO_SHARDS: Self = Self { shards: 2, shares_cpus: true, ..Self::PINNED };
}

/// A started server that knows the sizes and programs of the run. Dropping it kills it.
pub struct Server<'a> {
    pub bench: &'a Benchmark,
    pub product: Product,
    started: server::Server,
}

impl Deref for Server<'_> {
    type Target = server::Server;

    fn deref(&self) -> &server::Server {
        &self.started
    }
}

impl<'a> Server<'a> {
    pub fn start(bench: &'a Benchmark, product: Product, setup: Setup) -> Result<Self> {
        Self::start_under(bench, &[], product, setup)
    }

    /// `wrapper` is a program and its arguments, which runs the server from the server's folder.
    pub fn start_under(
        bench: &'a Benchmark,
        wrapper: &[&str],
        product: Product,
        setup: Setup,
    ) -> Result<Self> {
        Self::start_with(bench, product, setup, |command, dir| {
            if let [program, arguments @ ..] = wrapper {
                let server = path::absolute(command.get_program())?;
                *command = Command::new(program);
                command.args(arguments).arg(server).current_dir(dir);
            }
            let threads = if product == Product::Rondo { setup.shards } else { setup.io_threads };
            command.args([format!("--{}", product.threads_directive()), threads.to_string()]);
            Ok(())
        })
    }

    /// Starts a replica of the same product, and does not wait for its sync.
    pub fn start_replica(&self, setup: Setup) -> Result<Self> {
        let replica = Self::start(self.bench, self.product, setup)?;
        replica.client()?.call(&format!("REPLICAOF 127.0.0.1 {}", self.port))?;
        Ok(replica)
    }

    /// Starts a Sentinel on both CPUs, with `statements` as its file.
    pub fn start_sentinel(
        bench: &'a Benchmark,
        product: Product,
        statements: &str,
    ) -> Result<Self> {
        Self::start_with(bench, product, Setup::TWO_SHARDS, |command, dir| {
            let file = dir.join("sentinel.conf");
            command.arg(&file).arg("--sentinel");
            Ok(fs::write(file, statements)?)
        })
    }

    /// `add_first_arguments` is given the server's directory.
    fn start_with(
        bench: &'a Benchmark,
        product: Product,
        setup: Setup,
        add_first_arguments: impl FnOnce(&mut Command, &Path) -> Result<()>,
    ) -> Result<Self> {
        let dir = TempDir::new()?;
        let mut command = Command::new(bench.server_program(product));
        add_first_arguments(&mut command, dir.path())?;
        let load_cpu_count = if setup.shares_cpus { 0 } else { 1 };
        let placement =
            Placement { dir, port: bench.next_port(), cpus: &bench.cpus, load_cpu_count };
        let started =
            server::Server::start(command, placement, setup.directives).context(product)?;
        Ok(Self { bench, product, started })
    }

    /// Makes its port take only TLS. It must have been started with a certificate.
    pub fn switch_to_tls(&self) -> Result<()> {
        // The plain listener has to close before the TLS listener can take its port.
        let mut client = self.client()?;
        client.call("CONFIG SET port 0")?;
        client.call(&format!("CONFIG SET tls-port {}", self.port)).map(drop)
    }

    pub fn settled_resident_bytes(&self) -> Result<f64> {
        self.resident_bytes_at_rest(self.bench.duration(0.25))
    }
}

/// Waits until each server's reply to `line` contains `text`.
pub fn wait_for<'a>(
    servers: impl IntoIterator<Item = &'a Server<'a>>,
    line: &str,
    text: &str,
) -> Result<()> {
    let start = Instant::now();
    for server in servers {
        let mut client = server.client()?;
        while !client.call(line)?.to_string().contains(text) {
            ensure!(start.elapsed() < PATIENCE, "{line} never showed {text}");
            thread::sleep(Duration::from_millis(5));
        }
    }
    Ok(())
}
