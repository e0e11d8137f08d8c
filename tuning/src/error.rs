//! What can end a command.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}, line {line}: {cause}", path.display())]
    Experiment { path: PathBuf, line: usize, cause: String },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "{server} is a server that rondo-tune did not start, and it does not know {command} as \
         read-only. Pass --allow-writes if its data may be changed"
    )]
    WouldWrite { server: String, command: String },
    #[error("{case}: {cause}")]
    Trial { case: String, cause: Box<Error> },
    /// What was asked for cannot be done.
    #[error("{0}")]
    Impossible(String),
    #[error(transparent)]
    Harness(#[from] rondo_bench::harness::error::Error),
    #[error(transparent)]
    Load(#[from] rondo_bench::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Csv(#[from] csv::Error),
    #[error(transparent)]
    System(#[from] nix::Error),
}

/// Names the file that an error is about.
pub fn about(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.into(), cause }
}
