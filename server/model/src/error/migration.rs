//! Errors of the commands of atomic slot migration: Valkey's, Redis's, and then Rondo's own.

use super::Quoted;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MigrationError {
    #[error("ERR Slot migration can only be used on primary nodes.")]
    OnReplica,
    #[error("ERR Slots are being manually {0}")]
    OpenSlots(&'static str),
    #[error("ERR No slot ranges specified")]
    NoRanges,
    #[error("ERR No end slot for final slot range")]
    NoEndSlot,
    #[error("ERR Start slot number {first} is greater than end slot number {last}.")]
    BackwardRange { first: usize, last: usize },
    #[error("ERR Slot range {0} overlaps with previous range {1}.")]
    RangesOverlap(Box<str>, Box<str>),
    #[error("ERR Slot ranges in migrations overlap")]
    MigrationsOverlap,
    #[error("ERR Slot {0} has no node served.")]
    Unassigned(usize),
    #[error("ERR Requested slots span multiple shards")]
    SeveralShards,
    #[error("ERR Slots are not served by this node.")]
    NotServed,
    #[error("ERR I am already migrating slot {0}.")]
    AlreadyMigrating(usize),
    #[error("ERR Invalid node name: {0}")]
    InvalidNode(Quoted),
    #[error("ERR Unknown node name: {0}")]
    UnknownNode(Quoted),
    #[error("ERR Target node can not be this node.")]
    TargetIsMyself,
    #[error("ERR No migrations ongoing")]
    NoneOngoing,
    #[error("ERR Slot {0} in progress.")]
    InProgress(&'static str),
    #[error("ERR Target node does not know the source node")]
    UnknownSource,
    #[error("ERR Target node does not agree about current slot ownership")]
    OtherOwner,
    #[error("ERR CLUSTER SYNCSLOTS {0} should only be used by slot migration clients")]
    OutsideLink(Box<str>),

    #[error("ERR unknown argument")]
    UnknownArgument,
    #[error("ERR slot migration not allowed on replica.")]
    ImportOnReplica,
    #[error("ERR all slot states must be STABLE to start a slot migration task.")]
    NotStable,
    #[error("ERR slot has no owner: {0}")]
    NoOwner(usize),
    #[error("ERR slots belong to different source nodes")]
    SeveralSources,
    #[error("ERR this node is already the owner of the slot range")]
    AlreadyOwner,
    #[error("ERR overlapping import exists for slot range: {0}")]
    ImportsOverlap(Box<str>),

    #[error("ERR a slot migration cannot be started in a transaction or a script")]
    Nested,
    #[error(
        "ERR this node does not speak Redis's atomic slot migration: move the slots key by key, as redis-cli --cluster reshard does"
    )]
    RedisProtocol,
    #[error(
        "ERR the replica at {0} is neither Rondo nor Valkey 9, and could not drop an unfinished import: move the slots key by key"
    )]
    ForeignReplica(Box<str>),
    #[error("TRYAGAIN this master has restarted, and a replica may have keys that it lacks")]
    Recovering,
    #[error("ERR {0}")]
    NotStarted(Box<str>),
}
