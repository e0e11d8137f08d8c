//! The errors of the commands for strings.

#[derive(Clone, Debug, thiserror::Error)]
pub enum StringError {
    #[error("ERR offset is out of range")]
    Offset,
    #[error("ERR decrement would overflow")]
    Decrement,
    #[error("ERR {0} is not an integer or out of range")]
    NotInteger(&'static str),
    #[error("ERR {0} is not a valid float")]
    NotFloat(&'static str),
    #[error("ERR BYFLOAT increment cannot be Infinity")]
    InfiniteIncrement,
    #[error("ERR value cannot be Infinity")]
    InfiniteValue,
    #[error("ERR LBOUND can't be greater than UBOUND")]
    BoundsReversed,
    #[error("ERR ENX flag requires an expiration")]
    ConditionWithoutDeadline,
    #[error("ERR applied increment would {0}")]
    AppliedIncrement(&'static str),
    #[error("ERR invalid numkeys value")]
    KeyCount,
    #[error("ERR wrong number of key-value pairs")]
    PairCount,
    #[error("ERR must be exactly 16 hexadecimal characters")]
    DigestLength,
    #[error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")]
    Condition,
    #[error("ERR Key should be of string type if conditions are specified")]
    ConditionOnOtherType,
    #[error("ERR The specified keys must contain string values")]
    LcsOfOtherType,
    #[error("ERR If you want both the length and indexes, please just use IDX.")]
    LcsLengthAndIndexes,
    #[error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")]
    LcsTooLarge,
    #[error("ERR Insufficient memory, failed allocating transient memory for LCS")]
    LcsAllocation,
}
