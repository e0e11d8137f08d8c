//! The errors of the commands for strings.

#[derive(Clone, Debug, thiserror::Error)]
pub enum StringError {
    #[error("ERR offset is out of range")]
    Offset,
    #[error("ERR decrement would overflow")]
    Decrement,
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
