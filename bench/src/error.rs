//! What can go wrong in a run.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Options(String),
    #[error("bad command template {template:?}: {reason}")]
    Template { template: String, reason: &'static str },
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: io::Error },
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] openssl::error::ErrorStack),
    #[error("{}: {reason}", path.display())]
    File { path: PathBuf, reason: String },
    #[error("the server refused a new connection's first commands: {0}")]
    Refused(String),
    #[error("a redirection leads to {0}, which was no master when the run began")]
    UnknownNode(String),
    #[error("the server closed a connection")]
    Closed,
    #[error("asking the Sentinel: {0}")]
    Sentinel(Box<Error>),
    #[error("the master has become a replica")]
    Demoted,
    #[error("the cluster is down")]
    ClusterDown,
    #[error("{0} operations were lost with their connections, and may not have run")]
    Lost(u64),
    #[error("no reply for {0:?}")]
    Timeout(Duration),
    #[error("the server's reply is not RESP: {0}")]
    Malformed(String),
    #[error("the server sent a reply that no command asked for")]
    Unsolicited,
    #[error("{count} replies were wrong; the first: {first}")]
    WrongReplies { count: u64, first: String },
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    System(#[from] nix::Error),
}

impl Error {
    pub fn file(path: &Path, reason: impl ToString) -> Self {
        Self::File { path: path.into(), reason: reason.to_string() }
    }

    /// Turns down options that cannot be run as they stand.
    pub fn refuse<T>(reason: &str) -> Result<T> {
        Err(Self::Options(reason.into()))
    }
}

/// The start of some bytes from the server, fit for a message.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    const SHOWN_BYTES: usize = 120;
    format!("{:?}", String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_BYTES)]))
}
