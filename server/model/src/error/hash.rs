//! The errors of hashes. Redis words one mistake differently in different commands.

use super::Quoted;

#[derive(Clone, Debug, thiserror::Error)]
pub enum HashError {
    #[error("ERR hash value is not an integer")]
    NotInteger,
    #[error("ERR hash value is not a float")]
    NotFloat,
    #[error("ERR value is NaN or Infinity")]
    InfiniteIncrement,
    #[error("ERR invalid expire time, must be >= 0")]
    NegativeTime,
    #[error("ERR missing expire time")]
    MissingTime,
    #[error("ERR Only one of EX, PX, EXAT, PXAT or {0} arguments can be specified")]
    SeveralLifetimes(&'static str),
    #[error("ERR Only one of FXX or FNX arguments can be specified")]
    SeveralPresences,
    #[error("ERR Multiple condition flags specified")]
    SeveralConditions,
    #[error("ERR unknown argument: {0}")]
    UnknownArgument(Quoted),
    #[error("ERR Mandatory argument FIELDS is missing or not at the right position")]
    MisplacedFields,
    #[error("ERR missing FIELDS argument")]
    MissingFields,
    #[error("ERR FIELDS keyword specified multiple times")]
    RepeatedFields,
    #[error("ERR FIELDS requires at least numfields and one field argument")]
    EmptyFields,
    #[error("ERR wrong number of arguments")]
    TooFewFields,
    #[error("ERR The `numfields` parameter must match the number of arguments")]
    CountMismatch,
    #[error("ERR Number of fields must be a positive integer")]
    CountNotPositive,
    #[error("ERR Parameter `numFields` should be greater than 0")]
    CountNotAboveZero,
    #[error("ERR invalid number of fields")]
    CountInvalid,
}
