//! What every suite works with: servers, sizes, interleaved measurements and the table of results.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rondo_bench::harness::cpus;
use rondo_bench::harness::statistics::turns;

use crate::Arguments;
use crate::error::{Error, Result};
use crate::row::{Row, Sample, Target};
use crate::server::{Product, Server, Setup};
use crate::table::Table;

/// Ports from `--first-port` are used again after this many servers.
const PORT_COUNT: u16 = 100;

pub struct Lab<'a> {
    pub cpus: [usize; 2],
    pub repeats: usize,
    pub table: Table,
    arguments: &'a Arguments,
    port_offset: Cell<u16>,
}

impl<'a> Lab<'a> {
    pub fn new(arguments: &'a Arguments) -> Result<Self> {
        let cpus = *cpus::allowed()?.first_chunk().ok_or(Error::TooFewCpus)?;
        let repeats = arguments.repeats.into();
        Ok(Self { cpus, repeats, table: Table::new(), arguments, port_offset: Cell::new(0) })
    }

    /// A count of keys or operations, as `--size-percent` shrinks it.
    pub fn size(&self, full: u64) -> u64 {
        (full * self.arguments.size_percent).div_ceil(100)
    }

    /// A run time, as `--size-percent` shrinks it.
    pub fn duration(&self, full_seconds: f64) -> Duration {
        Duration::from_secs_f64(full_seconds * self.arguments.size_percent as f64 / 100.0)
    }

    pub fn chart_path(&self) -> Option<&Path> {
        self.arguments.chart.as_deref()
    }

    pub fn server_program(&self, product: Product) -> PathBuf {
        match product {
            Product::Rondo => self.arguments.rondo.clone(),
            Product::Redis => self.peer_program("redis/bin/redis-server"),
            Product::Valkey => self.peer_program("valkey/bin/valkey-server"),
        }
    }

    pub fn peer_program(&self, path: &str) -> PathBuf {
        self.arguments.peers.join(path)
    }

    /// The port for a new server, unless any free one will do.
    pub fn next_port(&self) -> Option<u16> {
        let offset = self.port_offset.replace((self.port_offset.get() + 1) % PORT_COUNT);
        Some(self.arguments.first_port? + offset)
    }

    /// Starts one server of each product, and lets `prepare` give each its data.
    pub fn start_all(
        &self,
        setup: Setup,
        prepare: impl Fn(&Server) -> Result<()>,
    ) -> Result<Vec<Server<'_>>> {
        let start = |product| {
            let server = Server::start(self, product, setup)?;
            prepare(&server).map_err(blame(product))?;
            Ok(server)
        };
        Product::ALL.into_iter().map(start).collect()
    }

    /// Measures each server `--repeats` times, and prints the row.
    pub fn compare(
        &self,
        name: &str,
        servers: &[Server],
        target: Target,
        sample: impl Fn(&Server) -> Result<Sample>,
    ) -> Result<()> {
        self.table.print(name, &measure(servers, self.repeats, sample)?, target)
    }
}

/// Measures running servers in turn.
pub fn measure(
    servers: &[Server],
    repeats: usize,
    sample: impl Fn(&Server) -> Result<Sample>,
) -> Result<Row> {
    interleave(servers, repeats, |server| (server.product, sample(server)))
}

/// Measures in turn, on a new server each time.
pub fn measure_fresh(
    lab: &Lab,
    products: &[Product],
    setup: Setup,
    repeats: usize,
    sample: impl Fn(&Server) -> Result<Sample>,
) -> Result<Row> {
    interleave(products, repeats, |&product| {
        (product, Server::start(lab, product, setup).and_then(|server| sample(&server)))
    })
}

/// Takes the samples of a row in [`turns`].
pub fn interleave<T>(
    entrants: &[T],
    repeats: usize,
    mut sample: impl FnMut(&T) -> (Product, Result<Sample>),
) -> Result<Row> {
    let mut row = Row::default();
    for (_, entrant) in turns(entrants.len(), repeats) {
        let (product, outcome) = sample(&entrants[entrant]);
        row.add(product, outcome.map_err(blame(product))?);
    }
    Ok(row)
}

fn blame(product: Product) -> impl Fn(Error) -> Error {
    move |cause| Error::Measuring { product, cause: Box::new(cause) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_repeat_starts_with_another_entrant() {
        let mut order = Vec::new();
        interleave(&[1, 2, 3], 3, |&entrant| {
            order.push(entrant);
            (Product::Rondo, Ok(Sample::new(1.0, "ms")))
        })
        .unwrap();
        assert_eq!(order, [1, 2, 3, 2, 3, 1, 3, 1, 2]);
    }
}
