//! What Redis and Valkey put in their streams when slots move.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rondo_engine::context::ImportEvent;
use rondo_model::error::TopologyError;

use super::keys::read_slot;
use super::{change_cluster, migrate_slots, require_cluster};
use crate::prelude::*;

/// The handshake between a migration's source and its target, which the target also sends to its
/// replicas. They mean nothing to a replica.
const HANDSHAKE_STEPS: [&str; 8] = [
    "ACK",
    "CAPA",
    "SNAPSHOT-EOF",
    "STREAM-EOF",
    "REQUEST-PAUSE",
    "PAUSED",
    "REQUEST-FAILOVER",
    "FAILOVER-GRANTED",
];

/// `TRIMSLOTS`. A replica obeys its master's, whoever it believes to own the slots.
pub fn trim_slots(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    require_cluster_of_clients(cx)?;
    if !args.flag("RANGES") {
        return Err(ClusterError::NoRanges.into());
    }
    if args.integer()?.checked_mul(2) != args.len().try_into().ok() {
        return Err(ClusterError::RangeCount.into());
    }
    let mut slots = BTreeSet::new();
    for slot in read_ranges(args)?.into_iter().flatten() {
        if !slots.insert(slot) {
            return Err(TopologyError::SlotRepeated(slot).into());
        }
    }
    if !args.is_empty() {
        return Err(ClusterError::SlotRange.into());
    }
    let map = cx.slot_map().filter(|_| !cx.is_replayed());
    if let Some(&slot) = map.and_then(|map| slots.iter().find(|&&slot| map.is_in_group(slot))) {
        return Err(ClusterError::SlotServed(slot).into());
    }
    cx.empty_slots(&slots);
    reply.ok();
    Ok(())
}

/// `CLUSTER FLUSHSLOT`.
pub fn flush_slot(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    require_cluster_of_clients(cx)?;
    let slot = read_slot(args)?;
    // Large values are freed off the cores either way.
    args.choice(&[("ASYNC", ()), ("SYNC", ())]);
    args.finish()?;
    cx.empty_slots(&BTreeSet::from([slot]));
    reply.ok();
    Ok(())
}

/// The changes that a master may send to its replicas too: `CLUSTER SETSLOT`, so that a migration
/// outlives a failover, and `CLUSTER FAILOVER`, when it shuts down. Those are ignored outside a
/// cluster, and during a load, where `nodes.conf` is more recent.
pub fn change_or_follow(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if cx.is_replayed() && (cx.slot_map().is_none() || cx.settings().is_loading) {
        reply.ok();
        return Ok(());
    }
    change_cluster(cx, args, reply)
}

/// `CLUSTER SYNCSLOTS`. The keys of an atomic migration come and go by ordinary commands, so a
/// replica need only know which slots hold an unfinished copy.
pub fn sync_slots(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if !cx.is_replayed() {
        return migrate_slots(cx, args, reply);
    } else if args.flag("CONF") {
        while let Some(option) = args.optional() {
            let value = args.value()?;
            if option.eq_ignore_ascii_case(b"ASM-TASK") {
                cx.follow_import(ImportEvent::of_redis_task(value).ok_or(Error::Syntax)?);
            }
        }
    } else if let Some(is_end) = args.choice(&[("ESTABLISH", false), ("FINISH", true)]) {
        cx.follow_import(read_valkey_job(args, is_end)?);
    } else if !HANDSHAKE_STEPS.iter().any(|step| args.flag(step)) {
        return Err(Error::Syntax);
    }
    reply.ok();
    Ok(())
}

fn read_valkey_job<'a>(args: &mut Args<'a>, is_end: bool) -> Result<ImportEvent<'a>> {
    let (mut name, mut ranges, mut has_succeeded) = (None, Vec::new(), false);
    while let Some(option) = args.optional() {
        match &option.to_ascii_uppercase()[..] {
            b"SLOTSRANGE" => ranges = read_ranges(args)?,
            b"NAME" => name = Some(args.value()?),
            b"STATE" => has_succeeded = args.value()?.eq_ignore_ascii_case(b"SUCCESS"),
            _ => _ = args.value()?,
        }
    }
    let name = name.ok_or(Error::Syntax)?;
    Ok(match is_end {
        true => ImportEvent::Ended { name, has_succeeded },
        false => ImportEvent::Running { name, ranges },
    })
}

/// Pairs of slots, up to the end or to the next word.
fn read_ranges(args: &mut Args) -> Result<Vec<RangeInclusive<usize>>> {
    let mut ranges = Vec::new();
    while args.len() > 1 && !args.peek().is_some_and(is_word) {
        let (first, last) = (read_slot(args)?, read_slot(args)?);
        if first > last {
            return Err(TopologyError::BackwardRange { first, last }.into());
        }
        ranges.push(first..=last);
    }
    Ok(ranges)
}

fn is_word(argument: &[u8]) -> bool {
    argument.first().is_some_and(u8::is_ascii_alphabetic)
}

/// Refuses clients outside cluster mode. A replayed command passes, since a standalone server may
/// replicate a cluster node or load its AOF.
fn require_cluster_of_clients(cx: &Context) -> Result<()> {
    if cx.is_replayed() { Ok(()) } else { require_cluster(cx) }
}
