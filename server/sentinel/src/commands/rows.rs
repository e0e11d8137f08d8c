//! The table of commands.

use super::{Call, CommandResult, Row, change, connection, help, info, inspect, list_commands};
use crate::Sentinel;

const fn row(
    name: &'static str,
    arity: isize,
    handler: fn(&mut Sentinel, &mut Call) -> CommandResult,
) -> Row {
    Row { name, arity, handler, syntax: "", summary: "" }
}

impl Row {
    /// What `HELP` says of a subcommand.
    const fn about(self, syntax: &'static str, summary: &'static str) -> Row {
        Row { syntax, summary, ..self }
    }
}

pub(super) const ROWS: &[Row] = &[
    row("auth", -2, connection::auth),
    row("hello", -1, connection::hello),
    row("ping", -1, connection::ping),
    row("quit", -1, connection::quit),
    row("subscribe", -2, connection::subscribe),
    row("psubscribe", -2, connection::subscribe),
    row("unsubscribe", -1, connection::unsubscribe),
    row("punsubscribe", -1, connection::unsubscribe),
    row("publish", 3, change::publish),
    row("shutdown", -1, change::shutdown),
    row("info", -1, info::info),
    row("role", 1, inspect::role),
    row("command|list", 2, list_commands).about("", "Names the commands."),
    row("command|help", 2, help).about("", "Shows this text."),
    row("client|id", 2, connection::id).about("", "Gives the id of this connection."),
    row("client|getname", 2, connection::get_name).about("", "Gives the name of this connection."),
    row("client|setname", 3, connection::set_name).about("<name>", "Names this connection."),
    row("client|setinfo", 4, connection::set_info)
        .about("LIB-NAME|LIB-VER <value>", "Notes the library in use."),
    row("client|info", 2, connection::list).about("", "Describes this connection."),
    row("client|list", 2, connection::list).about("", "Describes all connections."),
    row("client|kill", -3, connection::kill)
        .about("<addr> | <filter> <value> ...", "Closes connections."),
    row("client|help", 2, help).about("", "Shows this text."),
    row("sentinel|ckquorum", 3, inspect::check_quorum).about("<name>", "Checks for enough voters."),
    row("sentinel|config", -3, change::config)
        .about("GET|SET <param> ...", "Reads or sets options."),
    row("sentinel|debug", -2, change::debug).about("[<period> <ms> ...]", "Reads or sets periods."),
    row("sentinel|failover", -3, change::failover).about(
        "<name> [COORDINATED]",
        "Fails over without a vote, or with one and with no loss of writes.",
    ),
    row("sentinel|flushconfig", 2, change::save).about("", "Saves the state."),
    row("sentinel|get-master-addr-by-name", 3, inspect::master_address)
        .about("<name>", "Says where the master is."),
    row("sentinel|get-primary-addr-by-name", 3, inspect::master_address)
        .about("<name>", "The same as GET-MASTER-ADDR-BY-NAME."),
    row("sentinel|info-cache", -2, inspect::info_cache)
        .about("[<name> ...]", "Gives the last INFO replies."),
    row("sentinel|is-master-down-by-addr", 6, change::is_master_down)
        .about("<ip> <port> <epoch> <id>|*", "Gives this Sentinel's opinion, and its vote."),
    row("sentinel|is-primary-down-by-addr", 6, change::is_master_down)
        .about("<ip> <port> <epoch> <id>|*", "The same as IS-MASTER-DOWN-BY-ADDR."),
    row("sentinel|master", 3, inspect::master).about("<name>", "Describes a master."),
    row("sentinel|masters", 2, inspect::masters).about("", "Describes all masters."),
    row("sentinel|monitor", 6, change::monitor)
        .about("<name> <ip> <port> <quorum>", "Starts to watch a master."),
    row("sentinel|myid", 2, inspect::id).about("", "Gives this Sentinel's id."),
    row("sentinel|pending-scripts", 2, inspect::scripts).about("", "Lists the queued scripts."),
    row("sentinel|primaries", 2, inspect::masters).about("", "The same as MASTERS."),
    row("sentinel|primary", 3, inspect::master).about("<name>", "The same as MASTER."),
    row("sentinel|remove", 3, change::remove).about("<name>", "Stops watching a master."),
    row("sentinel|replicas", 3, inspect::replicas).about("<name>", "Describes the replicas."),
    row("sentinel|reset", 3, change::reset).about("<pattern>", "Forgets what was discovered."),
    row("sentinel|sentinels", 3, inspect::sentinels)
        .about("<name>", "Describes the other Sentinels."),
    row("sentinel|set", -5, change::set)
        .about("<name> <option> <value> ...", "Changes a master's settings."),
    row("sentinel|simulate-failure", -3, change::simulate_failure).about(
        "[CRASH-AFTER-ELECTION] [CRASH-AFTER-PROMOTION] [HELP]",
        "Crashes during the next failover.",
    ),
    row("sentinel|slaves", 3, inspect::replicas).about("<name>", "The same as REPLICAS."),
    row("sentinel|help", 2, help).about("", "Shows this text."),
];
