//! A server of the lab, and how it is started.

use std::fs;
use std::ops::Deref;
use std::path::{self, Path};
use std::process::Command;

use rondo_bench::harness::process::{Place, Process};
pub use rondo_bench::harness::process::{Product, spawn};
use tempfile::TempDir;

use crate::error::Result;
use crate::lab::Lab;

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

/// Dropping it kills it.
pub struct Server<'a> {
    pub lab: &'a Lab<'a>,
    process: Process,
}

impl Deref for Server<'_> {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl<'a> Server<'a> {
    pub fn start(lab: &'a Lab, product: Product, setup: Setup) -> Result<Self> {
        Self::start_under(lab, &[], product, setup)
    }

    /// `wrapper` is a program and its arguments, which runs the server from the server's folder.
    pub fn start_under(
        lab: &'a Lab,
        wrapper: &[&str],
        product: Product,
        setup: Setup,
    ) -> Result<Self> {
        Self::start_with(lab, product, setup, |command, dir| {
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

    /// Starts a Sentinel on both CPUs, with `statements` as its file.
    pub fn start_sentinel(lab: &'a Lab, product: Product, statements: &str) -> Result<Self> {
        Self::start_with(lab, product, Setup::TWO_SHARDS, |command, dir| {
            let file = dir.join("sentinel.conf");
            command.arg(&file).arg("--sentinel");
            Ok(fs::write(file, statements)?)
        })
    }

    /// `lead` adds the first arguments, and is given the server's directory.
    fn start_with(
        lab: &'a Lab,
        product: Product,
        setup: Setup,
        lead: impl FnOnce(&mut Command, &Path) -> Result<()>,
    ) -> Result<Self> {
        let (server_cpus, load_cpus) =
            if setup.shares_cpus { (&lab.cpus[..], &lab.cpus[..]) } else { lab.cpus.split_at(1) };
        let dir = TempDir::new()?;
        let mut command = Command::new(lab.server_program(product));
        lead(&mut command, dir.path())?;
        let place = Place { dir, port: lab.next_port(), server_cpus, load_cpus };
        Ok(Self { lab, process: Process::start(product, command, place, setup.directives)? })
    }

    pub fn settled_resident_bytes(&self) -> Result<f64> {
        self.resident_bytes_at_rest(self.lab.duration(0.25))
    }
}
