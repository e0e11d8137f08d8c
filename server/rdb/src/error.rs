//! Why some bytes cannot be loaded, and where.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ErrorKind {
    #[error("the data ends too early")]
    Truncated,
    #[error("this is not an RDB file")]
    NotRdb,
    #[error("RDB version {0} is not supported")]
    UnknownVersion(u16),
    #[error("the checksum is wrong")]
    Checksum,
    /// Sound data of a kind that Rondo lacks.
    #[error("{0} is not supported")]
    Unsupported(String),
    #[error("{0}")]
    Damaged(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub fault: ErrorKind,
    /// Where the faulty item starts, from the start of the file or the payload.
    pub offset: u64,
    pub key: Option<Vec<u8>>,
}

impl ErrorKind {
    pub(crate) fn at(self, offset: u64) -> Error {
        Error { fault: self, offset, key: None }
    }
}

impl Error {
    pub(crate) fn in_key(self, key: &[u8]) -> Error {
        Error { key: Some(key.to_vec()), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "at offset {}", self.offset)?;
        if let Some(key) = &self.key {
            write!(out, ", in key \"{}\"", Shown(key))?;
        }
        write!(out, ": {}", self.fault)
    }
}

impl std::error::Error for Error {}

/// Bytes from a file, made safe and short enough for one line of a log.
pub(crate) struct Shown<'a>(pub &'a [u8]);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const MAX_BYTES: usize = 200;
        let (shown, rest) = self.0.split_at(self.0.len().min(MAX_BYTES));
        write!(out, "{}{}", shown.escape_ascii(), if rest.is_empty() { "" } else { "..." })
    }
}

#[inline]
pub(crate) fn ensure(holds: bool, otherwise: &'static str) -> Result<(), ErrorKind> {
    if holds { Ok(()) } else { Err(ErrorKind::Damaged(otherwise)) }
}
