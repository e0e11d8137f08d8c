//! Errors of scripts and functions. Those of Lua itself come from its own crate.

use super::{CacheError, ClusterError, Error, PersistenceError, Quoted, ReplicationError};

#[derive(Clone, Debug, thiserror::Error)]
pub enum ScriptError {
    /// Why a script or a library does not compile.
    #[error("{0}")]
    Load(Box<str>),
    #[error("NOSCRIPT No matching script. Please use EVAL.")]
    NoScript,
    #[error("ERR The reply of a command is larger than script-memory-limit")]
    ReplyTooLarge,
    #[error("ERR Number of keys can't be negative")]
    NegativeKeyCount,
    #[error("ERR Number of keys can't be greater than number of args")]
    TooManyKeys,
    #[error("ERR Bad number of keys provided")]
    BadKeyCount,
    #[error("ERR Can not execute a script with write flag using *_ro command.")]
    WriterCalledReadOnly,
    #[error(
        "MASTERDOWN Link with MASTER is down, replica-serve-stale-data is set to 'no' and 'allow-stale' flag is not set on the script."
    )]
    StaleStart,
    #[error("READONLY Can not run script with write flag on readonly replica")]
    WriterOnReplica,
    #[error(
        "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. Writable scripts are blocked. Use 'no-writes' flag for read only scripts."
    )]
    WriterWhileSnapshotsFail,
    #[error(
        "MISCONF Redis is configured to persist data to AOF, but it's currently unable to persist to disk. Writable scripts are blocked. Use 'no-writes' flag for read only scripts. AOF error: {0}"
    )]
    WriterWhileLogFails(std::sync::Arc<str>),
    #[error(
        "OOM allow-oom flag is not set on the script, can not run it when used memory > 'maxmemory'"
    )]
    WriterOutOfMemory,

    #[error("ERR Unknown Redis command called from script")]
    UnknownCommand,
    #[error("ERR Wrong number of args calling Redis command from script")]
    WrongArity,
    #[error("ERR This Redis command is not allowed from script")]
    NotAllowed,
    #[error("ERR Can not execute the command on a stale replica")]
    StaleCall,
    #[error("ERR Write commands are not allowed from read-only scripts.")]
    WriteWhenReadOnly,
    #[error("ERR Script attempted to access a key outside the shards of its declared keys")]
    OutsideLoan,
    #[error("ERR Can not run script on cluster, 'no-cluster' flag is set.")]
    NoCluster,
    #[error("ERR Script attempted to execute a command while the cluster is down")]
    ClusterDown,
    #[error(
        "ERR Script attempted to execute a write command while the cluster is down and readonly"
    )]
    ClusterDownForWrites,
    #[error("ERR Script attempted to access a slot not served")]
    UnservedSlot,
    #[error(
        "ERR Command '{0}' in script attempted to access keys that don't hash to the same slot"
    )]
    CrossSlotCommand(&'static str),
    #[error("ERR Script attempted to access keys that do not hash to the same slot")]
    CrossSlot,
    #[error(
        "ERR Unable to execute command '{0}' in script because undeclared keys were accessed during rehashing of the slot"
    )]
    MovingSlot(&'static str),
    #[error("ERR Script attempted to access a non local key in a cluster node")]
    ForeignKey,
    #[error("ERR Script killed by user with SCRIPT KILL...")]
    Killed,

    #[error("NOTBUSY No scripts in execution right now.")]
    NotBusy,
    #[error(
        "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command."
    )]
    Unkillable,
    #[error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")]
    ScriptFlushMode,
    #[error("ERR Use SCRIPT DEBUG YES/SYNC/NO")]
    DebugMode,
    #[error("ERR Rondo has no Lua debugger. Use redis.log to trace a script.")]
    NoDebugger,

    #[error("ERR Function not found")]
    NoFunction,
    #[error("ERR Library not found")]
    NoLibrary,
    #[error("ERR Library '{0}' already exists")]
    LibraryExists(Box<str>),
    #[error("ERR Function {0} already exists")]
    FunctionExists(Box<str>),
    #[error("ERR Unknown option given: {0}")]
    LoadOption(Quoted),
    #[error("ERR Unknown argument {0}")]
    ListOption(Quoted),
    #[error("ERR library name argument was not given")]
    MissingPattern,
    #[error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")]
    FunctionFlushMode,
}

impl ScriptError {
    /// Redis names the flag at fault when it refuses a script that a transaction has reached.
    pub fn at_start(refusal: Error) -> Error {
        match refusal {
            Error::Replication(ReplicationError::Stale) => ScriptError::StaleStart.into(),
            Error::Replication(ReplicationError::ReadOnly) => ScriptError::WriterOnReplica.into(),
            Error::Persistence(PersistenceError::SnapshotsFail) => {
                ScriptError::WriterWhileSnapshotsFail.into()
            }
            Error::Persistence(PersistenceError::LogFails(cause)) => {
                ScriptError::WriterWhileLogFails(cause).into()
            }
            Error::Cache(CacheError::OutOfMemory) => ScriptError::WriterOutOfMemory.into(),
            other => other,
        }
    }

    /// A script cannot be sent elsewhere half-way, so its command fails in place of a redirection.
    pub fn in_place_of(redirection: &ClusterError, command: &'static str) -> Self {
        match redirection {
            ClusterError::Down => ScriptError::ClusterDown,
            ClusterError::DownForWrites => ScriptError::ClusterDownForWrites,
            ClusterError::Unserved => ScriptError::UnservedSlot,
            ClusterError::CrossSlot => ScriptError::CrossSlotCommand(command),
            ClusterError::TryAgain => ScriptError::MovingSlot(command),
            _ => ScriptError::ForeignKey,
        }
    }
}
