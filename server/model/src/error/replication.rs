//! Errors of masters and replicas.

use super::Quoted;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplicationError {
    #[error("READONLY You can't write against a read only replica.")]
    ReadOnly,
    #[error("REDIRECT {0}")]
    Redirect(Box<str>),
    #[error("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.")]
    Stale,
    #[error("NOREPLICAS Not enough good replicas to write.")]
    TooFewReplicas,
    #[error(
        "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)"
    )]
    Demoted,
    #[error("ERR this server has no links to others")]
    Unavailable,

    #[error("ERR Invalid master port")]
    MasterPort,
    #[error("ERR Invalid host: it must have 1 to 255 letters, digits or characters of .-_:%")]
    Host,
    #[error("ERR Command is not valid when client is a replica.")]
    CallerIsReplica,
    #[error("ERR REPLICAOF not allowed while failing over.")]
    FollowWhileFailingOver,
    #[error("NOMASTERLINK Can't SYNC while not connected with my master")]
    SyncWithoutLink,
    #[error("NOMASTERLINK Can't SYNC while failing over")]
    SyncWhileFailingOver,
    #[error("ERR Unrecognized REPLCONF option: {0}")]
    Option(Quoted),
    #[error("ERR Unsupported rdb-filter-only option: {0}")]
    Filter(Quoted),
    #[error(
        "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is configured to be writable (which is not the default) writes to replicas are just local and are not propagated."
    )]
    WaitOnReplica,
    #[error(
        "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local and are not propagated."
    )]
    WaitForLogOnReplica,

    #[error("ERR PSYNC FAILOVER can't be sent to a master.")]
    TakeoverOfMaster,
    #[error("ERR PSYNC FAILOVER replid must match my replid.")]
    TakeoverId,
    #[error(
        "ERR This replica has stopped following its master, and lacks its writes. Only a REPLICAOF NO ONE outside a transaction promotes it."
    )]
    PromotionOfStopped,
    #[error("ERR No failover in progress.")]
    NoFailover,
    #[error("ERR FAILOVER already in progress.")]
    FailoverInProgress,
    #[error("ERR FAILOVER timeout must be greater than 0")]
    FailoverTimeout,
    #[error("ERR FAILOVER is not valid when server is a replica.")]
    FailoverOnReplica,
    #[error("ERR FAILOVER requires connected replicas.")]
    FailoverWithoutReplicas,
    #[error("ERR FAILOVER with force option requires both a timeout and target HOST and IP.")]
    FailoverForce,
    #[error("ERR FAILOVER target HOST and PORT is not a replica.")]
    FailoverTarget,
    #[error("ERR FAILOVER target replica is not online.")]
    FailoverTargetOffline,
}
