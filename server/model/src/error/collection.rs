//! The errors of lists, sets, and the commands that several types have in common.

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum CollectionError {
    #[error("ERR numkeys should be greater than 0")]
    NoKeys,
    #[error("ERR Number of keys can't be greater than number of args")]
    TooFewKeys,
    #[error("ERR count should be greater than 0")]
    NoCount,
    #[error("ERR {0} can't be negative")]
    Negative(&'static str),
    #[error("ERR value is out of range")]
    OutOfRange,
    #[error("ERR value is out of range, at most {0} repeating draws fit in a reply")]
    TooManyDraws(usize),
    #[error("ERR the result would be longer than {0} bytes")]
    ResultTooLong(usize),
    #[error("ERR index out of range")]
    NoSuchIndex,
    #[error(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use negative to start from the end of the list"
    )]
    ZeroRank,
    #[error("ERR One or more scores can't be converted into double")]
    WeightNotFloat,
}
