//! The errors of the commands for HyperLogLog sketches.

use rondo_derived::hyperloglog;

use super::{Error, Quoted};

#[derive(Clone, Debug, thiserror::Error)]
pub enum HyperLogLogError {
    #[error("WRONGTYPE Key is not a valid HyperLogLog string value.")]
    NotASketch,
    #[error("INVALIDOBJ Corrupted HLL object detected")]
    Corrupt,
    #[error("ERR The specified key does not exist")]
    NoSuchKey,
    #[error("ERR HLL encoding is not sparse")]
    NotSparse,
    #[error("ERR Unknown PFDEBUG subcommand '{0}'")]
    UnknownSubcommand(Quoted),
    #[error("TESTFAILED {0}")]
    TestFailed(&'static str),
}

impl From<hyperloglog::Error> for Error {
    fn from(error: hyperloglog::Error) -> Self {
        match error {
            hyperloglog::Error::NotASketch => HyperLogLogError::NotASketch.into(),
            hyperloglog::Error::Corrupt => HyperLogLogError::Corrupt.into(),
        }
    }
}
