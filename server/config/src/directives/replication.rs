//! Masters and replicas.

use super::{Directive, NATURAL, PORT};
use crate::format::{Choice, Integer, Memory, YesNo};
use crate::sections::replication::{Credential, DisklessLoad, Host, Master};

const POSITIVE: Integer = Integer(1, i32::MAX as i64);
const DISKLESS_LOAD: Choice<DisklessLoad> = Choice(&[
    ("disabled", DisklessLoad::Disabled),
    ("on-empty-db", DisklessLoad::OnEmptyDb),
    ("swapdb", DisklessLoad::SwapDb),
    ("flushdb", DisklessLoad::FlushDb),
    ("flush-before-load", DisklessLoad::FlushBeforeLoad),
]);

pub const ROWS: &[Directive] = directives! {
    "replicaof" | "slaveof" => replication.master: Master, Immutable,
        "The host and port of the master to follow. The `REPLICAOF` command changes it.";
    "masterauth" | "primaryauth" => replication.password: Credential, Mutable,
        "The password that a replica gives its master.";
    "masteruser" | "primaryuser" => replication.user: Credential, Mutable,
        "The user that a replica logs in as. Empty is the default user.";
    "tls-replication" => replication.uses_tls: YesNo, Mutable,
        "Whether a replica reaches its master over TLS, which needs a certificate and an authority.";
    "replica-read-only" | "slave-read-only" => replication.is_read_only: YesNo, Mutable,
        "Whether a replica refuses its clients' writes.";
    "replica-serve-stale-data" | "slave-serve-stale-data"
        => replication.serves_stale_data: YesNo, Mutable,
        "Whether a replica answers reads while its link is down.";
    "replica-priority" | "slave-priority" => replication.priority: NATURAL, Mutable,
        "Sentinels promote the replica with the lowest, and never one with 0.";
    "replica-announced" => replication.is_announced: YesNo, Mutable,
        "Whether Sentinels tell their clients of this replica.";
    "replica-announce-ip" | "slave-announce-ip" => replication.announced_host: Host, Mutable,
        "The host that the master lists this replica under. Empty is the link's address.";
    "replica-announce-port" | "slave-announce-port"
        => replication.announced_port: PORT, Mutable,
        "The port that the master lists this replica under. 0 is the one it listens on.";
    "repl-timeout" => replication.timeout_s: POSITIVE, Mutable,
        "The seconds of silence after which either side drops a link.";
    "repl-ping-replica-period" | "repl-ping-slave-period"
        => replication.ping_period_s: POSITIVE, Mutable,
        "The seconds between a master's pings.";
    "repl-backlog-size" => replication.backlog_bytes: Memory { least: 1 }, Mutable,
        "How much of the stream is kept for replicas that come back. At least 16 KiB is.";
    "repl-backlog-ttl" => replication.backlog_ttl_s: NATURAL, Mutable,
        "The seconds without a replica after which a master drops its backlog. 0 for never.";
    "repl-diskless-sync" => replication.is_diskless: YesNo, Mutable,
        "Whether a snapshot goes straight to the replicas, and not through a file.";
    "repl-diskless-sync-delay" => replication.diskless_delay_s: NATURAL, Mutable,
        "The seconds that a diskless transfer waits for more replicas to share it.";
    "repl-diskless-sync-max-replicas" => replication.diskless_max_replicas: NATURAL, Mutable,
        "How many waiting replicas end that delay early. 0 for no number.";
    "repl-diskless-load" => replication.diskless_load: DISKLESS_LOAD, Mutable,
        "Unless it is `disabled`, a replica keeps in memory what `dir` cannot take of its master's snapshot, until that is loaded.";
    "repl-throttle-writes" => replication.throttles_writes: YesNo, Mutable,
        "Whether writers are slowed for a live replica that nears its output buffer limit.";
    "min-replicas-to-write" | "min-slaves-to-write" => replication.min_replicas: NATURAL, Mutable,
        "A master with fewer good replicas refuses writes.";
    "min-replicas-max-lag" | "min-slaves-max-lag" => replication.max_lag_s: NATURAL, Mutable,
        "A replica is good for this many seconds after an acknowledgement. 0 ends the rule.";
    "shutdown-timeout" => replication.shutdown_timeout_s: NATURAL, Mutable,
        "The most seconds that a master's shutdown waits for replicas that lag.";
};
