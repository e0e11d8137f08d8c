//! What clients ask to find out whether a server is part of a cluster. They fall back to a single
//! server only on Redis's own refusal, not on an unknown command.

use super::prelude::*;
use crate::error::AdminError;

const VARIES: &str = "nondeterministic_output";

pub fn family() -> Family {
    let refused = |name, arity, since, syntax| {
        Command::new(name, arity, |_, _, _| Err(AdminError::ClusterDisabled.into())).about(
            since,
            syntax,
            "Fails, since this server is not part of a cluster.",
        )
    };
    let anytime = Flags::LOADING | Flags::STALE;
    let question = |name, since| refused(name, 2, since, "").flags(anytime);
    let mode =
        |name| refused(name, 1, "3.0.0", "").flags(Flags::FAST).categories(Categories::CONNECTION);
    let commands = vec![
        Command::container("cluster", "3.0.0", "Shows that this server is not part of a cluster."),
        question("cluster|info", "3.0.0").tips(VARIES),
        question("cluster|links", "7.0.0").tips(VARIES),
        question("cluster|myid", "3.0.0"),
        question("cluster|myshardid", "7.2.0").tips(VARIES),
        question("cluster|nodes", "3.0.0").tips(VARIES),
        question("cluster|shards", "7.0.0").tips(VARIES),
        question("cluster|slots", "3.0.0").tips(VARIES),
        refused("cluster|keyslot", 3, "3.0.0", "name").flags(anytime),
        refused("cluster|countkeysinslot", 3, "3.0.0", "slot:int").flags(Flags::STALE),
        refused("cluster|getkeysinslot", 4, "3.0.0", "slot:int count:int")
            .flags(Flags::STALE)
            .tips(VARIES),
        mode("asking"),
        mode("readonly").flags(anytime),
        mode("readwrite").flags(anytime),
    ];
    Family { group: "cluster", categories: Categories::empty(), commands }
}
