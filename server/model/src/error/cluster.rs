//! Redirections, and the other errors of cluster mode and `MIGRATE`.

use super::Quoted;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    #[error("ERR This instance has cluster support disabled")]
    Disabled,
    #[error("MOVED {slot} {endpoint}")]
    Moved { slot: usize, endpoint: Box<str> },
    #[error("ASK {slot} {endpoint}")]
    Ask { slot: usize, endpoint: Box<str> },
    #[error("TRYAGAIN Multiple keys request during rehashing of slot")]
    TryAgain,
    #[error("CROSSSLOT Keys in request don't hash to the same slot")]
    CrossSlot,
    #[error("CLUSTERDOWN Hash slot not served")]
    Unserved,
    #[error("CLUSTERDOWN The cluster is down")]
    Down,
    #[error("CLUSTERDOWN The cluster is down and only accepts read commands")]
    DownForWrites,

    #[error("ERR {0} is not allowed in cluster mode")]
    NotAllowed(&'static str),
    #[error("ERR REPLICAOF not allowed in cluster mode.")]
    Replicaof,
    #[error("ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.")]
    Failover,
    #[error(
        "ERR {0} option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots."
    )]
    SortPattern(&'static str),
    #[error("ERR Invalid slot")]
    Slot,
    #[error("ERR Invalid slot or number of keys")]
    SlotOrCount,
    #[error("ERR Invalid or out of range slot")]
    SlotRange,
    #[error("ERR Start slot number {first} is greater than end slot number {last}")]
    BackwardRange { first: usize, last: usize },
    #[error("ERR Unrecognized sort metric for ORDERBY.")]
    SortMetric,
    #[error("ERR Limit has to lie in between 1 and 16384 (maximum number of slots).")]
    StatsLimit,
    #[error("ERR Multiple filters of the same type are disallowed.")]
    RepeatedFilter,
    #[error("ERR SLOTS parameter already specified")]
    RepeatedSlots,
    #[error("ERR SLOTS count must be between 1 and 16384")]
    SlotCount,
    #[error("ERR not enough slot numbers provided")]
    TooFewSlots,
    #[error("ERR slot {0} not handled by this node")]
    ForeignSlot(usize),
    #[error("ERR duplicate slot number")]
    RepeatedSlot,
    #[error("ERR missing ranges argument")]
    NoRanges,
    #[error("ERR invalid number of ranges")]
    RangeCount,
    #[error("ERR the slot {0} is served by this node")]
    SlotServed(usize),

    #[error("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string")]
    MigrateKeyAndKeys,
    #[error("ERR MIGRATE cannot be used in a transaction or a script")]
    MigrateNested,
    #[error("ERR Target instance replied with error: {0}")]
    TargetRefused(Quoted),
    #[error("IOERR error or timeout connecting to the client")]
    TargetUnreachable,
    #[error("IOERR error or timeout {0} to target instance")]
    TargetSilent(&'static str),
}
