//! The errors of the commands for keys of any type, for scans and for whole databases.

use super::Quoted;

#[derive(Clone, Debug, thiserror::Error)]
pub enum GenericError {
    #[error("ERR invalid cursor")]
    Cursor,
    #[error("ERR NOVALUES option can only be used in HSCAN")]
    NoValues,
    #[error("ERR Unsupported option {0}")]
    UnsupportedOption(Quoted),
    #[error("ERR NX and XX, GT or LT options at the same time are not compatible")]
    NxWithOthers,
    #[error("ERR GT and LT options at the same time are not compatible")]
    GtWithLt,
    #[error("ERR source and destination objects are the same")]
    SameObject,
    #[error("ERR invalid first DB index")]
    FirstDatabase,
    #[error("ERR invalid second DB index")]
    SecondDatabase,
}
