//! `CLUSTER SLOT-STATS`: the keys, the time and the traffic of each slot of this node.

use std::cmp::Reverse;

use rondo_config::SlotMetrics;
use rondo_resp::slot::SLOT_COUNT;
use rondo_shard::monitoring::SlotUsage;

use super::keys::read_slot;
use super::require_cluster;
use crate::prelude::*;

/// Gets a slot's count of keys, and its usage.
type Metric = fn(usize, SlotUsage) -> u64;

/// Each with its name, and the part of `cluster-slot-stats-enabled` that it needs.
const METRICS: [(&str, SlotMetrics, Metric); 4] = [
    ("key-count", SlotMetrics::empty(), |key_count, _| key_count as u64),
    ("cpu-usec", SlotMetrics::CPU, |_, usage| usage.cpu_ns.div_ceil(1000)),
    ("network-bytes-in", SlotMetrics::NET, |_, usage| usage.bytes_in as u64),
    ("network-bytes-out", SlotMetrics::NET, |_, usage| usage.bytes_out as u64),
];

pub fn slot_stats(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    require_cluster(cx)?;
    let enabled =
        METRICS.iter().filter(|(_, needs, _)| cx.config().cluster.slot_metrics.contains(*needs));
    let metrics = Vec::from_iter(enabled.map(|(name, _, metric)| (*name, *metric)));
    let mut usages = vec![SlotUsage::default(); SLOT_COUNT];
    for (slot, usage) in cx.shards().flat_map(|shard| &shard.stats.slots) {
        usages[*slot] += *usage;
    }
    let measure = |metric: Metric, slot| metric(cx.slot_len(slot), usages[slot]);
    let is_own = |slot: &usize| cx.slot_map().is_some_and(|map| map.is_in_group(*slot));
    let mut slots: Vec<_> = (0..SLOT_COUNT).filter(is_own).collect();
    if args.len() == 3 && args.flag("SLOTSRANGE") {
        let (first, last) = (read_slot(args)?, read_slot(args)?);
        if first > last {
            return Err(ClusterError::BackwardRange { first, last }.into());
        }
        slots.retain(|slot| (first..=last).contains(slot));
    } else if args.flag("ORDERBY") {
        let metric = args.choice(&metrics).ok_or(ClusterError::SortMetric)?;
        let (limit, is_ascending) = read_order(args)?;
        match is_ascending {
            true => slots.sort_by_cached_key(|&slot| measure(metric, slot)),
            false => slots.sort_by_cached_key(|&slot| Reverse(measure(metric, slot))),
        }
        slots.truncate(limit);
    } else {
        return Err(args.wrong_subcommand());
    }
    reply.array(slots.len());
    for slot in slots {
        reply.array(2);
        reply.integer(slot);
        reply.map(metrics.len());
        for (name, metric) in &metrics {
            reply.field(name).integer(measure(*metric, slot));
        }
    }
    Ok(())
}

/// The limit, and whether the lowest figures come first.
fn read_order(args: &mut Args) -> Result<(usize, bool)> {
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
