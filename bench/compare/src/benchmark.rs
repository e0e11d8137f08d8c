//! What every suite works with: the options of the run, interleaved samples and the results.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use rondo_tune::cpus;
use rondo_tune::server::Product;
use rondo_tune::statistics::interleaved;
use rondo_tune::target::Target;

use crate::Arguments;
use crate::row::{Row, Sample};
use crate::server::{Server, Setup};
use crate::table::Table;

/// Ports from `--first-port` are used again after this many servers.
const PORT_COUNT: u16 = 100;

/// One run of `rondo-compare`.
pub struct Benchmark {
    pub arguments: Arguments,
    pub cpus: [usize; 2],
    pub repeats: usize,
    pub table: Table,
    port_offset: Cell<u16>,
}

impl Benchmark {
    pub fn new(arguments: Arguments) -> Result<Self> {
        let cpus = *cpus::allowed()?
            .first_chunk()
            .context("two CPUs are needed: one for the server and one for the load")?;
        let repeats = arguments.repeats.into();
        Ok(Self { arguments, cpus, repeats, table: Table::default(), port_offset: Cell::new(0) })
    }

    /// A count of keys or operations, as `--size-percent` shrinks it.
    pub fn size(&self, full: u64) -> u64 {
        (full * self.arguments.size_percent).div_ceil(100)
    }

    /// A run time, as `--size-percent` shrinks it.
    pub fn duration(&self, full_seconds: f64) -> Duration {
        Duration::from_secs_f64(full_seconds * self.arguments.size_percent as f64 / 100.0)
    }

    pub fn server_program(&self, product: Product) -> PathBuf {
        match product {
            Product::Rondo => self.arguments.rondo.clone(),
            Product::Redis => self.arguments.peers.join("redis/bin/redis-server"),
            Product::Valkey => self.arguments.peers.join("valkey/bin/valkey-server"),
        }
    }

    /// The port for a new server, or 0 if any free one will do.
    pub fn next_port(&self) -> u16 {
        let offset = self.port_offset.replace((self.port_offset.get() + 1) % PORT_COUNT);
        self.arguments.first_port.map_or(0, |first| first + offset)
    }

    /// Starts one server of each product, and lets `prepare` give each its data.
    pub fn start_all(
        &self,
        setup: Setup,
        prepare: impl Fn(&Server) -> Result<()>,
    ) -> Result<Vec<Server<'_>>> {
        each_product(|product| {
            let server = Server::start(self, product, setup)?;
            prepare(&server).context(product)?;
            Ok(server)
        })
    }

    /// Measures each server `--repeats` times, and prints the row.
    pub fn compare(
        &self,
        name: &str,
        servers: &[Server],
        target: impl Into<Option<Target>>,
        sample: impl Fn(&Server) -> Result<Sample>,
    ) -> Result<()> {
        self.table.print(name, &measure(servers, self.repeats, sample)?, target)
    }

    /// Like [`measure`], with a new server for each sample.
    pub fn measure_fresh(
        &self,
        products: &[Product],
        setup: Setup,
        repeats: usize,
        sample: impl Fn(&Server) -> Result<Sample>,
    ) -> Result<Row> {
        let on_new_server = |product| {
            let server = Server::start(self, product, setup)?;
            sample(&server).context(product)
        };
        measure_products(products, repeats, on_new_server)
    }
}

pub fn each_product<'a>(start: impl Fn(Product) -> Result<Server<'a>>) -> Result<Vec<Server<'a>>> {
    Product::ALL.into_iter().map(start).collect()
}

/// Takes `repeats` samples of each running server, in interleaved order.
pub fn measure(
    servers: &[Server],
    repeats: usize,
    sample: impl Fn(&Server) -> Result<Sample>,
) -> Result<Row> {
    let order = interleaved(servers.len(), repeats).map(|(_, index)| &servers[index]);
    order.map(|server| Ok((server.product, sample(server).context(server.product)?))).collect()
}

/// Like [`measure`], for a `sample` that starts its own servers.
pub fn measure_products(
    products: &[Product],
    repeats: usize,
    mut sample: impl FnMut(Product) -> Result<Sample>,
) -> Result<Row> {
    let order = interleaved(products.len(), repeats).map(|(_, index)| products[index]);
    order.map(|product| Ok((product, sample(product)?))).collect()
}
