//! The errors of the commands for bitmaps.

#[derive(Clone, Debug, thiserror::Error)]
pub enum BitmapError {
    #[error("ERR bit offset is not an integer or out of range")]
    Offset,
    #[error("ERR bit is not an integer or out of range")]
    Bit,
    #[error("ERR The bit argument must be 1 or 0.")]
    SoughtBit,
    #[error("ERR BITOP NOT must be called with a single source key.")]
    TooManySources,
    #[error("ERR BITOP {0} must be called with at least two source keys.")]
    TooFewSources(String),
    #[error(
        "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but \
         i64 is."
    )]
    FieldType,
    #[error("ERR Invalid OVERFLOW type specified")]
    OverflowType,
    #[error("ERR BITFIELD_RO only supports the GET subcommand")]
    ReadOnly,
}
