//! The errors of the memory limit, prefixes, Bloom filters, leases and hot keys.

const SWITCH: &str = "Please note that when switching between policies at runtime LRU and LFU data \
                      will take some time to adjust.";

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum CacheError {
    #[error("OOM command not allowed when used memory > 'maxmemory'.")]
    OutOfMemory,
    #[error("ERR An LFU maxmemory policy is not selected, access frequency not tracked. {SWITCH}")]
    FrequencyNotTracked,
    #[error("ERR An LFU maxmemory policy is selected, idle time not tracked. {SWITCH}")]
    IdleTimeNotTracked,
    #[error("ERR JITTER must be a number of milliseconds that is not negative")]
    Jitter,

    #[error("OOM command not allowed when a prefix's memory > its 'limit'.")]
    PrefixOutOfMemory,
    #[error("ERR no such prefix")]
    NoSuchPrefix,
    #[error("ERR the separator cannot be empty")]
    EmptySeparator,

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

    #[error("ERR METRICS parameter is required")]
    NoMetrics,
    #[error("ERR METRICS count must be > 0 and <= 2")]
    MetricCount,
    #[error("ERR METRICS count does not match number of metric types provided")]
    TooFewMetrics,
    #[error("ERR METRICS no valid metrics passed. Supported: CPU|NET")]
    UnknownMetrics,
    #[error("ERR METRICS {0} defined more than once!")]
    RepeatedMetric(&'static str),
    #[error("ERR COUNT must be between 1 and 64")]
    HotkeyCount,
    #[error("ERR DURATION must be between 1 and 1000000")]
    TrackingDuration,
    #[error("ERR SAMPLE ratio must be positive")]
    SampleRatio,
    #[error("ERR SLOTS parameter cannot be used in non-cluster mode")]
    SlotsWithoutCluster,
    #[error("ERR hotkey tracking session already in progress")]
    AlreadyTracking,
    #[error("ERR hotkey tracking session in progress, stop tracking first")]
    StillTracking,
}
