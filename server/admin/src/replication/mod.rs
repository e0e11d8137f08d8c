//! Choosing a server's role, serving replicas, and waiting for them.

mod roles;
mod serve;
mod wait;

use crate::prelude::*;

pub fn server_family() -> Family {
    let admin = Flags::ADMIN | Flags::NOSCRIPT;
    let admin_row =
        |name, arity, handler| all_shards_row(name, arity, handler).flags(admin | Flags::ALONE);
    let follows = |name, since, summary| {
        admin_row(name, 3, roles::follow)
            .about(since, "(host port:int|NO ONE)", summary)
            .flags(Flags::STALE | Flags::NO_ASYNC_LOADING)
    };
    let syncs = Flags::NO_ASYNC_LOADING | Flags::NO_MULTI | Flags::SESSION;
    let commands = vec![
        follows("replicaof", "5.0.0", "Makes the server a replica of another, or a master."),
        follows("slaveof", "1.0.0", "The old name of `REPLICAOF`."),
        admin_row("failover", -1, roles::fail_over)
            .about(
                "6.2.0",
                "[TO host port:int [FORCE]] [ABORT] [TIMEOUT milliseconds:int]",
                "Swaps roles with a replica, and loses no write.",
            )
            .flags(Flags::STALE),
        admin_row("psync", -3, serve::resume)
            .about("2.8.0", "replicationid offset:int", "Asks for the stream from an offset on.")
            .flags(syncs),
        admin_row("sync", 1, serve::sync)
            .about("1.0.0", "", "Asks for a snapshot and the stream after it.")
            .flags(syncs),
        session_row("replconf", -1, serve::configure)
            .about("3.0.0", "[option value]...", "Tells a master about its replica.")
            .flags(admin | Flags::LOADING | Flags::STALE | Flags::ALLOW_BUSY),
        session_row("role", 1, roles::describe)
            .about("2.8.12", "", "Returns the server's part in replication.")
            .flags(Flags::LOADING | Flags::STALE | Flags::NOSCRIPT | Flags::FAST)
            .categories(Categories::ADMIN | Categories::DANGEROUS),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

pub fn generic_family() -> Family {
    let waits = |name, arity, handler| {
        session_row(name, arity, handler)
            .flags(Flags::BLOCKING)
            .tips("request_policy:all_shards response_policy:agg_min")
    };
    let commands = vec![
        waits("wait", 3, wait::wait_for_replicas)
            .on_timeout(Handler::Session(wait::answer_for_replicas))
            .about(
                "3.0.0",
                "numreplicas:int timeout:int",
                "Waits until replicas have run the earlier writes.",
            ),
        waits("waitaof", 4, wait::wait_for_logs)
            .on_timeout(Handler::Session(wait::answer_for_logs))
            .about(
                "7.2.0",
                "numlocal:int numreplicas:int timeout:int",
                "Waits until the earlier writes are synced to append-only files.",
            ),
    ];
    Family { group: "generic", categories: Categories::CONNECTION, commands }
}
