//! Snapshots, the append-only file, and values as payloads.

mod files;
mod migrate;
mod payload;

pub use files::{reload_log, reload_snapshot};

use super::prelude::*;

pub fn server_family() -> Family {
    let saves = |name, arity, handler| {
        Command::new(name, arity, handler)
            .flags(Flags::ADMIN | Flags::NOSCRIPT | Flags::NO_ASYNC_LOADING)
            .way(Way::AllShards)
    };
    let commands = vec![
        saves("save", 1, files::save)
            .about("1.0.0", "", "Writes a snapshot, and holds up all clients meanwhile.")
            .flags(Flags::NO_MULTI),
        saves("bgsave", -1, files::save_in_background).about(
            "1.0.0",
            "[SCHEDULE]",
            "Writes a snapshot in the background.",
        ),
        saves("bgrewriteaof", 1, files::rewrite).about(
            "1.0.0",
            "",
            "Makes the append-only file anew, in the background.",
        ),
        Command::new("lastsave", 1, files::last_save)
            .about("1.0.0", "", "Returns the Unix time of the last snapshot that was saved.")
            .flags(Flags::LOADING | Flags::STALE | Flags::FAST)
            .categories(Categories::ADMIN | Categories::DANGEROUS)
            .tips("nondeterministic_output"),
        restore_row("restore-asking", "3.0.0", "`RESTORE` for a slot that is being imported.")
            .flags(Flags::ASKING),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

pub fn generic_family() -> Family {
    let commands = vec![
        Command::new("dump", 2, payload::dump)
            .about("2.6.0", "key", "Returns a value as a payload for `RESTORE`.")
            .flags(Flags::READONLY)
            .categories(Categories::KEYSPACE)
            .keys(KeySpec::at(1, KeyFlags::RO | KeyFlags::ACCESS))
            .tips("nondeterministic_output"),
        migrate::row(),
        restore_row("restore", "2.6.0", "Makes a key from a payload of `DUMP`."),
    ];
    Family { group: "generic", categories: Categories::empty(), commands }
}

fn restore_row(name: &'static str, since: &'static str, summary: &'static str) -> Command {
    let syntax = "key ttl:int serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:int] [FREQ frequency:int]";
    Command::new(name, -4, payload::restore)
        .about(since, syntax, summary)
        .flags(Flags::WRITE | Flags::DENYOOM)
        .categories(Categories::KEYSPACE | Categories::DANGEROUS)
        .keys(KeySpec::at(1, KeyFlags::OW | KeyFlags::UPDATE))
}
