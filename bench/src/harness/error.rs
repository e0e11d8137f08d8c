//! What can end a measurement.

use std::io;
use std::path::PathBuf;

use super::process::Product;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("two CPUs are needed: one for the server and one for the load")]
    TooFewCpus,
    #[error("cannot run {}: {cause}", program.display())]
    Spawn { program: PathBuf, cause: io::Error },
    #[error("{product} did not get ready; its log:\n{log}")]
    NotReady { product: Product, log: String },
    #[error("{product}: {cause}")]
    Measuring { product: Product, cause: Box<Error> },
    /// The work was not done as asked, so its figures would mean nothing.
    #[error("{0}")]
    Unexpected(String),
    #[error(transparent)]
    Load(#[from] crate::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    System(#[from] nix::Error),
}

pub fn expect_count(what: &str, count: u64, expected: u64) -> Result<()> {
    if count == expected {
        return Ok(());
    }
    Err(Error::Unexpected(format!("{count} {what}, not {expected}")))
}
