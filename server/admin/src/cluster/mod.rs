//! `CLUSTER`, and the commands with which a client steers its redirections. Outside a cluster
//! all give Redis's own refusal, on which clients fall back to a single server.

mod keys;
mod peers;
mod stats;

use crate::prelude::*;
pub use keys::read_slot;

const VARIES: &str = "nondeterministic_output";
const ANYTIME: Flags = Flags::LOADING.union(Flags::STALE);
const CHANGES: Flags = Flags::ADMIN.union(Flags::STALE).union(Flags::NO_ASYNC_LOADING);

pub fn family() -> Family {
    let mut commands =
        vec![Row::container("cluster", "3.0.0", "Inspects and changes the cluster.")];
    commands.extend([queries(), changes(), about_keys(), modes()].concat());
    Family { group: "cluster", categories: Categories::empty(), commands }
}

/// `TRIMSLOTS` is a family of its own, since Redis lists it with the server's commands.
pub fn server_family() -> Family {
    let commands = vec![
        all_shards_row("trimslots", -5, peers::trim_slots)
            .about(
                "8.4.0",
                "RANGES numranges:int (startslot:int endslot:int)...",
                "Deletes the keys of slots that this node does not serve.",
            )
            .flags(Flags::WRITE)
            .cost(Cost::InPlace)
            .categories(Categories::KEYSPACE | Categories::DANGEROUS),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

fn queries() -> Vec<Row> {
    let row = |name, since, summary| {
        session_row(name, 2, query_cluster).about(since, "", summary).flags(ANYTIME).tips(VARIES)
    };
    let of_node = |name, since, summary| {
        session_row(name, 3, query_cluster)
            .about(since, "node-id", summary)
            .flags(ANYTIME | Flags::ADMIN)
            .tips(VARIES)
    };
    vec![
        row("cluster|info", "3.0.0", "Reports the state of the cluster."),
        row("cluster|links", "7.0.0", "Lists the links of the bus."),
        row("cluster|myid", "3.0.0", "Returns this node's id.").tips(""),
        row("cluster|myshardid", "7.2.0", "Returns the id that a master and its replicas share."),
        row("cluster|nodes", "3.0.0", "Lists the known nodes, as `nodes.conf` does."),
        row("cluster|shards", "7.0.0", "Lists each master with its replicas and slots."),
        row("cluster|slots", "3.0.0", "Lists each range of slots with its nodes."),
        of_node("cluster|replicas", "5.0.0", "Lists a master's replicas."),
        of_node("cluster|slaves", "3.0.0", "The old name of `CLUSTER REPLICAS`."),
        of_node(
            "cluster|count-failure-reports",
            "3.0.0",
            "Counts the masters that suspect a node.",
        ),
    ]
}

fn changes() -> Vec<Row> {
    let row = |name, arity, syntax, summary| {
        all_shards_row(name, arity, change_cluster)
            .about("3.0.0", syntax, summary)
            .flags(CHANGES | Flags::ALONE)
    };
    let of_ranges =
        |name, summary| row(name, -4, "(start-slot:int end-slot:int)...", summary).since("7.0.0");
    vec![
        row("cluster|addslots", -3, "slot:int...", "Takes slots that have no owner."),
        of_ranges("cluster|addslotsrange", "Takes ranges of slots that have no owner."),
        row("cluster|delslots", -3, "slot:int...", "Forgets the owners of slots."),
        of_ranges("cluster|delslotsrange", "Forgets the owners of ranges of slots."),
        row("cluster|flushslots", 2, "", "Gives up all slots of an empty node."),
        all_shards_row("cluster|setslot", -4, peers::change_or_follow)
            .about(
                "3.0.0",
                "slot:int (IMPORTING node-id|MIGRATING node-id|NODE node-id|STABLE)",
                "Begins or ends the move of a slot.",
            )
            .flags(CHANGES | Flags::ALONE | Flags::REPLAYABLE),
        row("cluster|bumpepoch", 2, "", "Takes the highest epoch without a vote.").tips(VARIES),
        row("cluster|set-config-epoch", 3, "config-epoch:int", "Sets the epoch of a new node."),
        row("cluster|meet", -4, "ip port:int [cluster-bus-port:int]", "Joins another node."),
        row("cluster|forget", 3, "node-id", "Drops a node, and ignores it for a minute."),
        row("cluster|replicate", 3, "node-id", "Makes this node a replica of a master."),
        all_shards_row("cluster|failover", -2, peers::change_or_follow)
            .about("3.0.0", "[FORCE|TAKEOVER]", "Makes this replica take over.")
            .flags(CHANGES | Flags::ALONE | Flags::REPLAYABLE),
        row("cluster|saveconfig", 2, "", "Writes `nodes.conf`."),
        all_shards_row("cluster|reset", -2, change_cluster)
            .about("3.0.0", "[HARD|SOFT]", "Forgets all other nodes and all slots.")
            .flags(Flags::ADMIN | Flags::STALE | Flags::NOSCRIPT | Flags::ALONE),
        all_shards_row("cluster|migrateslots", -4, migrate_slots)
            .about(
                "9.0.0",
                "(SLOTSRANGE (start-slot:int end-slot:int)... NODE node-id)...",
                "Begins to move slots of this node atomically.",
            )
            .flags(CHANGES | Flags::ALONE),
        all_shards_row("cluster|getslotmigrations", 2, migrate_slots)
            .about("9.0.0", "", "Lists the atomic slot migrations.")
            .flags(CHANGES)
            .tips(VARIES),
        all_shards_row("cluster|cancelslotmigrations", 2, migrate_slots)
            .about("9.0.0", "", "Cancels the atomic slot migrations from this node.")
            .flags(CHANGES | Flags::ALONE),
        all_shards_row("cluster|migration", -4, migrate_slots)
            .about(
                "8.4.0",
                "(IMPORT (start-slot:int end-slot:int)...|STATUS (ID task-id|ALL)|CANCEL (ID task-id|ALL))",
                "Moves slots to this node atomically, or lists or cancels such moves.",
            )
            .flags(CHANGES | Flags::ALONE),
        all_shards_row("cluster|syncslots", -3, peers::sync_slots)
            .about(
                "8.4.0",
                "action [argument...]",
                "Carries an atomic slot migration between nodes.",
            )
            .flags(CHANGES | Flags::ALONE | Flags::REPLAYABLE)
            .tips(VARIES),
    ]
}

fn about_keys() -> Vec<Row> {
    vec![
        session_row("cluster|keyslot", 3, keys::slot)
            .about("3.0.0", "name", "Returns the slot of a key.")
            .flags(ANYTIME),
        all_shards_row("cluster|countkeysinslot", 3, keys::count)
            .about("3.0.0", "slot:int", "Counts this node's keys in a slot.")
            .flags(Flags::STALE),
        all_shards_row("cluster|getkeysinslot", 4, keys::list)
            .about("3.0.0", "slot:int count:int", "Lists this node's keys in a slot.")
            .flags(Flags::STALE)
            .tips(VARIES),
        all_shards_row("cluster|flushslot", -3, peers::flush_slot)
            .about("9.0.0", "slot:int [ASYNC|SYNC]", "Deletes this node's keys in a slot.")
            .flags(Flags::WRITE | Flags::ADMIN | Flags::NO_ASYNC_LOADING).cost(Cost::InPlace)
            .categories(Categories::KEYSPACE),
        all_shards_row("cluster|slot-stats", -4, stats::slot_stats)
            .about(
                "8.2.0",
                "(SLOTSRANGE start-slot:int end-slot:int|ORDERBY metric [LIMIT limit:int] [ASC|DESC])",
                "Counts the keys of this node's slots, and their time and traffic.",
            )
            .flags(ANYTIME)
            .tips("nondeterministic_output request_policy:all_shards"),
    ]
}

fn modes() -> Vec<Row> {
    let row = |name, summary, handler| {
        let row = session_row(name, 1, handler).about("3.0.0", "", summary);
        row.flags(Flags::FAST | Flags::SESSION).categories(Categories::CONNECTION)
    };
    vec![
        row(
            "asking",
            "Lets the next command use a slot that is being imported.",
            |cx, _, reply| set_mode(cx, ClientFlags::ASKING_NEXT, !cx.is_nested(), reply),
        ),
        row("readonly", "Lets this connection read from a replica.", |cx, _, reply| {
            set_mode(cx, ClientFlags::READS_REPLICA, true, reply)
        })
        .flags(ANYTIME),
        row("readwrite", "Ends `READONLY`.", |cx, _, reply| {
            set_mode(cx, ClientFlags::READS_REPLICA, false, reply)
        })
        .flags(ANYTIME),
    ]
}

fn query_cluster(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.server.cluster()?.answer(cx, args, reply)
}

fn change_cluster(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    // Either could show clients the keys of an unfinished import.
    let name = args.command().last_word();
    if !cx.is_replayed() && (name == "setslot" || name.starts_with("addslots")) {
        cx.server.slot_migration().map_or(Ok(()), |it| it.require_idle())?;
    }
    cx.server.cluster()?.execute(cx, args, reply)
}

fn migrate_slots(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.server.slot_migration()?.execute(cx, args, reply)
}

fn set_mode(cx: &Context, mode: ClientFlags, is_on: bool, reply: &mut Reply) -> Result<()> {
    let is_redirected = cx.client().flags().contains(ClientFlags::FOLLOWS_REDIRECT);
    if !is_redirected || mode != ClientFlags::READS_REPLICA {
        require_cluster(cx)?;
    }
    cx.client().set_flags(mode, is_on);
    reply.ok();
    Ok(())
}

fn require_cluster(cx: &Context) -> Result<()> {
    cx.config().cluster.is_enabled.then_some(()).ok_or(ClusterError::Disabled.into())
}
