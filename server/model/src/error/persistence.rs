//! Errors of snapshots, the append-only file and `RESTORE`.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PersistenceError {
    #[error("LOADING Redis is loading the dataset in memory")]
    Loading,
    #[error(
        "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. Commands that may modify the data set are disabled, because this instance is configured to report errors during writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). Please check the Redis logs for details about the RDB error."
    )]
    SnapshotsFail,
    #[error("MISCONF Errors writing to the AOF file: {0}")]
    LogFails(Arc<str>),
    #[error("ERR this server keeps no files")]
    NoStorage,

    #[error("ERR {0}")]
    Failed(Box<str>),
    #[error("ERR Background save already in progress")]
    SaveInProgress,
    #[error(
        "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in order to schedule a BGSAVE whenever possible."
    )]
    OtherSnapshotInProgress,
    #[error("ERR Background append only file rewriting already in progress")]
    RewriteInProgress,
    #[error("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")]
    WaitWithoutLog,
    #[error("ERR Errors trying to SHUTDOWN. Check logs.")]
    Shutdown,
    #[error("ERR DEBUG RELOAD only supports the MERGE, NOFLUSH and NOSAVE options.")]
    ReloadOption,
    #[error("ERR Error trying to load the RDB dump, check server logs.")]
    ReloadSnapshot,
    #[error("ERR Error trying to load the AOF files, check server logs.")]
    ReloadLog,

    #[error("BUSYKEY Target key name already exists.")]
    BusyKey,
    #[error("ERR Invalid TTL value, must be >= 0")]
    NegativeTtl,
    #[error("ERR Invalid IDLETIME value, must be >= 0")]
    NegativeIdleTime,
    #[error("ERR Invalid FREQ value, must be >= 0 and <= 255")]
    Frequency,
    #[error("ERR DUMP payload version or checksum are wrong")]
    PayloadSeal,
    #[error("ERR Bad data format")]
    PayloadBody,
    #[error("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")]
    RestorePolicy,
    #[error("ERR Library {0} already exists")]
    LibraryInTheWay(Box<str>),
}

impl PersistenceError {
    pub fn failed(cause: impl ToString) -> Self {
        PersistenceError::Failed(cause.to_string().into())
    }
}
