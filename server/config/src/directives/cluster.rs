//! Cluster mode.

use super::{BYTES, COUNT, Directive, NATURAL, PORT};
use crate::EndpointType;
use crate::format::{Choice, FilePath, YesNo};
use crate::sections::cluster::Announced;
use crate::sections::cluster::BytesOrUnbounded;

const ENDPOINT_TYPES: Choice<EndpointType> = Choice(&[
    ("ip", EndpointType::Ip),
    ("hostname", EndpointType::Hostname),
    ("unknown-endpoint", EndpointType::Unknown),
]);

pub const ROWS: &[Directive] = directives! {
    "cluster-enabled" => cluster.is_enabled: YesNo, Immutable,
        "Whether the server is a node of a cluster. It then has only database 0.";
    "cluster-config-file" => cluster.file: FilePath, Immutable,
        "The file that a node writes and locks, with its id, its peers, slots and epochs.";
    "cluster-port" => cluster.bus_port: PORT, Immutable,
        "The port of the cluster bus, on the addresses of `bind`. 0 is the clients' port plus 10000.";
    "tls-cluster" => cluster.uses_tls: YesNo, Mutable,
        "Whether the bus, `MIGRATE` and slot migrations use TLS.";
    "cluster-node-timeout" => cluster.node_timeout_ms: COUNT, Mutable,
        "The milliseconds without an answer after which a node is suspected to have failed.";
    "cluster-announce-ip" => cluster.announced_ip: Announced::Address, Mutable,
        "The address that others reach this node at. Empty is the one they see.";
    "cluster-announce-port" => cluster.announced_port: PORT, Mutable,
        "The plain port that clients are sent to. 0 is `port`.";
    "cluster-announce-tls-port" => cluster.announced_tls_port: PORT, Mutable,
        "The TLS port that clients are sent to. 0 is `tls-port`.";
    "cluster-announce-bus-port" => cluster.announced_bus_port: PORT, Mutable,
        "The port that other nodes reach the bus at. 0 is the one it listens on.";
    "cluster-announce-hostname" => cluster.announced_hostname: Announced::Hostname, Mutable,
        "The host name that clients may use for this node.";
    "cluster-announce-human-nodename" => cluster.announced_name: Announced::Name, Mutable,
        "The name that other nodes' logs give this one.";
    "cluster-preferred-endpoint-type" => cluster.endpoint_type: ENDPOINT_TYPES, Mutable,
        "How clients are told of nodes: by `ip`, by `hostname`, or as `unknown-endpoint`.";
    "cluster-require-full-coverage" => cluster.requires_full_coverage: YesNo, Mutable,
        "Whether the cluster is down while any slot has no live master.";
    "cluster-allow-reads-when-down" => cluster.allows_reads_when_down: YesNo, Mutable,
        "Whether a node serves reads of its slots while the cluster is down.";
    "cluster-allow-pubsubshard-when-down"
        => cluster.allows_shard_channels_when_down: YesNo, Mutable,
        "Whether a node serves its shard channels while the cluster is down.";
    "cluster-allow-replica-migration" => cluster.allows_replica_migration: YesNo, Mutable,
        "Whether a replica moves to a master that has none, and an emptied master becomes a replica.";
    "cluster-migration-barrier" => cluster.migration_barrier: NATURAL, Mutable,
        "How many replicas a master must keep for another to move away.";
    "cluster-replica-validity-factor" | "cluster-slave-validity-factor"
        => cluster.replica_validity_factor: NATURAL, Mutable,
        "A replica whose link has been down for this many node timeouts does not take over. 0 for no limit.";
    "cluster-replica-no-failover" | "cluster-slave-no-failover"
        => cluster.forbids_failover: YesNo, Mutable,
        "Whether a replica takes over only when `CLUSTER FAILOVER` tells it to.";
    "cluster-link-sendbuf-limit" => cluster.link_buffer_limit_bytes: BYTES, Mutable,
        "A link of the bus with more than this unsent is made anew. 0 is no limit, or under `maxmemory` with `maxmemory-clients auto` 1.5 times that, at least 128 MB.";
    "cluster-slot-migration-log-max-len" => cluster.migration_log_len: COUNT, Mutable,
        "How many finished slot migrations are still listed.";
    "slot-migration-max-failover-repl-bytes"
        => cluster.migration_backlog_bytes: BytesOrUnbounded, Mutable,
        "A migration's source pauses its slots once no more than this is unsent. -1 for any amount.";
    "cluster-slot-migration-write-pause-timeout"
        => cluster.migration_pause_timeout_ms: COUNT, Mutable,
        "The milliseconds that it then waits for the target to catch up.";
};
