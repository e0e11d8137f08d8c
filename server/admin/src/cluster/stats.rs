//! `CLUSTER SLOT-STATS`: how many keys each slot of this node holds.

use std::cmp::Reverse;

use rondo_resp::slot::SLOT_COUNT;

use super::keys::read_slot;
use super::require_cluster;
use crate::prelude::*;

const METRIC: &str = "key-count";

pub fn slot_stats(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    require_cluster(cx)?;
    let is_own = |slot: &usize| cx.slot_map().is_some_and(|map| map.is_in_group(*slot));
    let mut slots: Vec<_> = (0..SLOT_COUNT).filter(is_own).collect();
    if args.len() == 3 && args.flag("SLOTSRANGE") {
        let (first, last) = (read_slot(args)?, read_slot(args)?);
        if first > last {
            return Err(ClusterError::BackwardRange { first, last }.into());
        }
        slots.retain(|slot| (first..=last).contains(slot));
    } else if args.flag("ORDERBY") {
        let (limit, is_ascending) = read_order(args)?;
        match is_ascending {
            true => slots.sort_by_cached_key(|&slot| cx.slot_len(slot)),
            false => slots.sort_by_cached_key(|&slot| Reverse(cx.slot_len(slot))),
        }
        slots.truncate(limit);
    } else {
        return Err(args.wrong_subcommand());
    }
    reply.array(slots.len());
    for slot in slots {
        reply.array(2);
        reply.integer(slot);
        reply.map(1);
        reply.field(METRIC).integer(cx.slot_len(slot));
    }
    Ok(())
}

/// The limit, and whether the emptiest slots come first.
fn read_order(args: &mut Args) -> Result<(usize, bool)> {
    if !args.flag(METRIC) {
        return Err(ClusterError::SortMetric.into());
    }
    let (mut limit, mut is_ascending) = (None, None);
    while !args.is_empty() {
        let is_repeated = if args.len() > 1 && args.flag("LIMIT") {
            let count @ 1..=SLOT_COUNT = args.integer_or(ClusterError::StatsLimit)? else {
                return Err(ClusterError::StatsLimit.into());
            };
            limit.replace(count).is_some()
        } else {
            let order = args.choice(&[("ASC", true), ("DESC", false)]).ok_or(Error::Syntax)?;
            is_ascending.replace(order).is_some()
        };
        if is_repeated {
            return Err(ClusterError::RepeatedFilter.into());
        }
    }
    Ok((limit.unwrap_or(SLOT_COUNT), is_ascending.unwrap_or(false)))
}
