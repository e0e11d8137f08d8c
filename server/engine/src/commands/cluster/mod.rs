//! `CLUSTER`, and the commands with which a client steers its redirections. Outside a cluster
//! all give Redis's own refusal, on which clients fall back to a single server.

mod keys;
mod peers;
mod stats;

pub use keys::read_slot;

use super::prelude::*;
use crate::client::ClientFlags;
use crate::error::ClusterError;

const VARIES: &str = "nondeterministic_output";
const ANYTIME: Flags = Flags::LOADING.union(Flags::STALE);
const STEERS: Flags = Flags::ADMIN.union(Flags::STALE).union(Flags::NO_ASYNC_LOADING);

pub fn family() -> Family {
    let mut commands =
        vec![Command::container("cluster", "3.0.0", "Inspects and changes the cluster.")];
    commands.extend([questions(), changes(), about_keys(), modes()].concat());
    Family { group: "cluster", categories: Categories::empty(), commands }
}

/// Redis lists this one with the server's commands.
pub fn server_family() -> Family {
    let commands = vec![
        Command::new("trimslots", -5, peers::trim_slots)
            .about(
                "8.4.0",
                "RANGES numranges:int (startslot:int endslot:int)...",
                "Deletes the keys of slots that this node does not serve.",
            )
            .flags(Flags::WRITE)
            .categories(Categories::KEYSPACE | Categories::DANGEROUS)
            .way(Way::AllShards),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

fn questions() -> Vec<Command> {
    let row = |name, since, summary| {
        Command::new(name, 2, ask_the_bus).about(since, "", summary).flags(ANYTIME).tips(VARIES)
    };
    let of_node = |name, since, summary| Command {
        arity: 3,
        syntax: "node-id",
        ..row(name, since, summary).flags(Flags::ADMIN)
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

fn changes() -> Vec<Command> {
    let row = |name, arity, syntax, summary| {
        let row = Command::new(name, arity, ask_the_bus).about("3.0.0", syntax, summary);
        row.flags(STEERS | Flags::ALONE).way(Way::AllShards)
    };
    let of_ranges = |name, summary| Command {
        since: "7.0.0",
        ..row(name, -4, "(start-slot:int end-slot:int)...", summary)
    };
    vec![
        row("cluster|addslots", -3, "slot:int...", "Takes slots that have no owner."),
        of_ranges("cluster|addslotsrange", "Takes ranges of slots that have no owner."),
        row("cluster|delslots", -3, "slot:int...", "Forgets the owners of slots."),
        of_ranges("cluster|delslotsrange", "Forgets the owners of ranges of slots."),
        row("cluster|flushslots", 2, "", "Gives up all slots of an empty node."),
        Command {
            handler: peers::set_slot,
            ..row(
                "cluster|setslot",
                -4,
                "slot:int (IMPORTING node-id|MIGRATING node-id|NODE node-id|STABLE)",
                "Begins or ends the move of a slot.",
            )
        }
        .flags(Flags::REPLAYABLE),
        row("cluster|bumpepoch", 2, "", "Takes the highest epoch without a vote.").tips(VARIES),
        row("cluster|set-config-epoch", 3, "config-epoch:int", "Sets the epoch of a new node."),
        row("cluster|meet", -4, "ip port:int [cluster-bus-port:int]", "Joins another node."),
        row("cluster|forget", 3, "node-id", "Drops a node, and ignores it for a minute."),
        row("cluster|replicate", 3, "node-id", "Makes this node a replica of a master."),
        row("cluster|failover", -2, "[FORCE|TAKEOVER]", "Makes this replica take over."),
        row("cluster|saveconfig", 2, "", "Writes `nodes.conf`."),
        Command {
            flags: Flags::ADMIN | Flags::STALE | Flags::NOSCRIPT | Flags::ALONE,
            ..row("cluster|reset", -2, "[HARD|SOFT]", "Forgets all other nodes and all slots.")
        },
        Command::new("cluster|migration", -4, refuse_migration)
            .about(
                "8.4.0",
                "action argument...",
                "Fails: slots move by `CLUSTER SETSLOT` and `MIGRATE`.",
            )
            .flags(STEERS),
        Command::new("cluster|syncslots", -3, peers::sync_slots)
            .about(
                "8.4.0",
                "action [argument...]",
                "Tells a replica of its master's atomic slot migration. Fails for clients.",
            )
            .flags(STEERS | Flags::REPLAYABLE)
            .way(Way::AllShards)
            .tips(VARIES),
    ]
}

fn about_keys() -> Vec<Command> {
    vec![
        Command::new("cluster|keyslot", 3, keys::slot)
            .about("3.0.0", "name", "Returns the slot of a key.")
            .flags(ANYTIME),
        Command::new("cluster|countkeysinslot", 3, keys::count)
            .about("3.0.0", "slot:int", "Counts this node's keys in a slot.")
            .flags(Flags::STALE)
            .way(Way::AllShards),
        Command::new("cluster|getkeysinslot", 4, keys::list)
            .about("3.0.0", "slot:int count:int", "Lists this node's keys in a slot.")
            .flags(Flags::STALE)
            .way(Way::AllShards)
            .tips(VARIES),
        Command::new("cluster|flushslot", -3, peers::flush_slot)
            .about("9.0.0", "slot:int [ASYNC|SYNC]", "Deletes this node's keys in a slot.")
            .flags(Flags::WRITE | Flags::ADMIN | Flags::NO_ASYNC_LOADING)
            .categories(Categories::KEYSPACE)
            .way(Way::AllShards),
        Command::new("cluster|slot-stats", -4, stats::slot_stats)
            .about(
                "8.2.0",
                "(SLOTSRANGE start-slot:int end-slot:int|ORDERBY metric [LIMIT limit:int] [ASC|DESC])",
                "Counts the keys of this node's slots. The only metric is `key-count`.",
            )
            .flags(ANYTIME)
            .way(Way::AllShards)
            .tips("nondeterministic_output request_policy:all_shards"),
    ]
}

fn modes() -> Vec<Command> {
    let row = |name, summary, handler| {
        let row = Command::new(name, 1, handler).about("3.0.0", "", summary);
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

fn ask_the_bus(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.server.cluster()?.execute(cx, args, reply)
}

fn refuse_migration(cx: &mut Context, _: &mut Args, _: &mut Reply) -> Result<()> {
    require_cluster(cx)?;
    Err(ClusterError::AtomicMigration.into())
}

fn set_mode(cx: &Context, mode: ClientFlags, is_on: bool, reply: &mut Reply) -> Result<()> {
    require_cluster(cx)?;
    cx.client().set_flags(mode, is_on);
    reply.ok();
    Ok(())
}

fn require_cluster(cx: &Context) -> Result<()> {
    cx.config().cluster.is_enabled.then_some(()).ok_or(ClusterError::Disabled.into())
}
