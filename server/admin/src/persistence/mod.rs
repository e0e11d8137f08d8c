//! Snapshots, the append-only file, and values as payloads.

mod files;
mod migrate;

use crate::prelude::*;
pub use files::{reload_log, reload_snapshot};

pub fn server_family() -> Family {
    let saves = |name, arity, handler| {
        all_shards_row(name, arity, handler)
            .flags(Flags::ADMIN | Flags::NOSCRIPT | Flags::NO_ASYNC_LOADING)
    };
    let commands = vec![
        all_shards_row("flushall", -1, files::flush_all)
            .about("1.0.0", "[ASYNC|SYNC]", "Removes all keys of all databases.")
            .flags(Flags::WRITE)
            .cost(Cost::Bounded)
            .categories(Categories::KEYSPACE | Categories::DANGEROUS)
            .tips(ON_ALL_MASTERS),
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
        session_row("lastsave", 1, files::last_save)
            .about("1.0.0", "", "Returns the Unix time of the last snapshot that was saved.")
            .flags(Flags::LOADING | Flags::STALE | Flags::FAST)
            .categories(Categories::ADMIN | Categories::DANGEROUS)
            .tips("nondeterministic_output"),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

pub fn generic_family() -> Family {
    let commands = vec![migrate::row()];
    Family { group: "generic", categories: Categories::empty(), commands }
}
