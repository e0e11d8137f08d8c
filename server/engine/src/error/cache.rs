//! The errors of the memory limit, Bloom filters, leases and hot keys.

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum CacheError {
    #[error("ERR item exists")]
    FilterExists,
    #[error("ERR not found")]
    NoFilter,
    #[error("ERR bad {0}")]
    BadFilterSetting(&'static str),
    #[error("ERR error rate must be in the range (0.000000, 1.000000)")]
    ErrorRateRange,
    #[error("ERR capacity must be in the range [1, 1073741824]")]
    CapacityRange,
    #[error("ERR expansion must be in the range [0, 32768]")]
    ExpansionRange,
    #[error("ERR Nonscaling filters cannot expand")]
    FixedAndExpanding,
    #[error("ERR non scaling filter is full")]
    FilterFull,
    #[error("ERR a filter cannot have 4 GiB or more than 1024 sub-filters")]
    FilterTooLarge,
    #[error("ERR Invalid information value")]
    FilterProperty,
    #[error("ERR Second argument must be numeric")]
    FilterCursor,
    #[error("ERR received bad data")]
    FilterHeader,
    #[error("ERR invalid chunk - it lies outside the filter")]
    FilterPiece,
}
