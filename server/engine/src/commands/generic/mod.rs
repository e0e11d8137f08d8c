//! Commands for keys of any type.

use super::prelude::*;
use crate::context::Disposal;

pub fn family() -> Family {
    let commands = vec![
        Command::new("del", -2, del)
            .about("1.0.0", "key...", "Removes keys.")
            .flags(Flags::WRITE)
            .keys(KeySpec::from(1, KeyFlags::RM | KeyFlags::DELETE))
            .way(Way::Split { stride: 1, merge: Merge::Sum })
            .tips("request_policy:multi_shard response_policy:agg_sum"),
    ];
    Family { group: "generic", categories: Categories::KEYSPACE, commands }
}

fn del(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(args.rest().filter(|key| cx.remove(key, Disposal::Del)).count());
    Ok(())
}
