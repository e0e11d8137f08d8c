//! Why a link to a master ends.

use std::io;

use rondo_loading::{LoadError, RecordError};
use rondo_rdb::ErrorKind;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the master has closed the connection")]
    Closed,
    #[error("the master has been silent for repl-timeout")]
    Silent,
    #[error("the master answered {request} with '{reply}'")]
    Refused { request: &'static str, reply: String },
    #[error("the master's snapshot is damaged, or holds what Rondo lacks: {0}")]
    Snapshot(#[from] rondo_rdb::Error),
    #[error("the master's snapshot does not load: {0}")]
    Load(#[from] LoadError),
    #[error("the master sent a command that Rondo cannot run, {0}")]
    Stream(#[from] RecordError),
    #[error("the master's snapshot cannot be stored in dir: {0}")]
    Disk(io::Error),
    #[error("the server no longer follows this master")]
    Superseded,
}

impl LinkError {
    pub fn refused(request: &'static str, reply: &[u8]) -> LinkError {
        const SHOWN_BYTES: usize = 200;
        let reply = String::from_utf8_lossy(&reply[..reply.len().min(SHOWN_BYTES)]);
        LinkError::Refused { request, reply: reply.replace(char::is_control, " ") }
    }

    /// Whether another try would meet the same fault, or hide it.
    pub fn is_final(&self) -> bool {
        matches!(self, LinkError::Snapshot(_) | LinkError::Load(_) | LinkError::Stream(_))
            && !self.is_garbled_snapshot()
    }

    /// Whether the snapshot may have been sound when it left the master.
    pub fn is_garbled_snapshot(&self) -> bool {
        let LinkError::Snapshot(error) = self else { return false };
        matches!(error.fault, ErrorKind::Truncated | ErrorKind::Checksum)
    }
}
