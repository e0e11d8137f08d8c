//! Why a file could not be read or written. Each error names the file.

use std::io;
use std::path::{Path, PathBuf};

use rondo_loading::LoadError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Could not {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("Another server is using {0}")]
    InUse(PathBuf),
    #[error("Could not load {path}: {cause}")]
    Load { path: PathBuf, cause: LoadError },
    #[error("Could not load {path}: line {line}: {reason}")]
    Manifest { path: PathBuf, line: usize, reason: &'static str },
    #[error(
        "Could not load {path}: at offset {offset}: it ends in an unfinished record. \
         `rondo-server --check FILE --fix` cuts that off"
    )]
    Torn { path: PathBuf, offset: u64 },
    #[error("It was cancelled")]
    Cancelled,
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Error {
        move |cause| Error::Io { action, path: path.to_owned(), cause }
    }

    pub(crate) fn load<E: Into<LoadError>>(path: &Path) -> impl Fn(E) -> Error {
        move |cause| Error::Load { path: path.to_owned(), cause: cause.into() }
    }
}
