//! Errors of the subcommands of `CLUSTER` that are about nodes and the owners of slots.

use super::Quoted;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopologyError {
    #[error("ERR Unknown node {0}")]
    UnknownNode(Quoted),
    #[error("ERR The specified node is not a master")]
    NotMaster,
    #[error("ERR Invalid base port specified: {0}")]
    BasePort(Quoted),
    #[error("ERR Invalid bus port specified: {0}")]
    BusPort(Quoted),
    #[error("ERR Invalid node address specified: {0}:{1}")]
    Address(Quoted, Quoted),
    #[error("ERR I tried hard but I can't forget myself...")]
    ForgetMyself,
    #[error("ERR Can't forget my master!")]
    ForgetMaster,
    #[error("ERR CLUSTER RESET can't be called with master nodes containing keys")]
    ResetWithKeys,
    #[error("ERR error saving the cluster node config: {0}")]
    Save(String),
    #[error(
        "ERR error saving the cluster node config: {0}. The change is in force, and a restart loses it until the file can be written"
    )]
    UnsavedChange(String),

    #[error("ERR Slot {0} is already busy")]
    SlotBusy(usize),
    #[error("ERR Slot {0} is already unassigned")]
    SlotUnassigned(usize),
    #[error("ERR Slot {0} specified multiple times")]
    SlotRepeated(usize),
    #[error("ERR start slot number {first} is greater than end slot number {last}")]
    BackwardRange { first: usize, last: usize },
    #[error("ERR A replica cannot be given slots")]
    SlotsOnReplica,
    #[error("ERR DB must be empty to perform CLUSTER FLUSHSLOTS.")]
    FlushWithKeys,

    #[error("ERR Please use SETSLOT only with masters.")]
    SetSlotOnReplica,
    #[error("ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP")]
    SetSlotAction,
    #[error("ERR I'm not the owner of hash slot {0}")]
    NotOwner(usize),
    #[error("ERR I'm already the owner of hash slot {0}")]
    AlreadyOwner(usize),
    #[error("ERR I don't know about node {0}")]
    UnknownPeer(Quoted),
    #[error("ERR Target node is not a master")]
    TargetNotMaster,
    #[error(
        "ERR Can't assign hashslot {0} to a different node while I still hold keys for this hash slot."
    )]
    SlotHasKeys(usize),
    #[error("TRYAGAIN The old keys of slot {0} are still being deleted")]
    StaleKeys(usize),

    #[error("ERR Can't replicate myself")]
    ReplicateMyself,
    #[error("ERR I can only replicate a master, not a replica.")]
    ReplicateReplica,
    #[error("ERR To set a master the node must be empty and without assigned slots.")]
    ReplicateNotEmpty,
    #[error("ERR You should send CLUSTER FAILOVER to a replica")]
    FailoverOnMaster,
    #[error("ERR I'm a replica but my master is unknown to me")]
    MasterUnknown,
    #[error("ERR Master is down or failed, please use CLUSTER FAILOVER FORCE")]
    MasterDown,
    #[error(
        "ERR This replica has stopped following its master and lacks its writes: see master_link_stop_reason in INFO replication"
    )]
    ReplicaStopped,

    #[error("ERR Invalid config epoch specified: {0}")]
    NegativeEpoch(i64),
    #[error(
        "ERR The user can assign a config epoch only when the node does not know any other node."
    )]
    EpochNotAlone,
    #[error("ERR Node config epoch is already non-zero")]
    EpochNotZero,
}
