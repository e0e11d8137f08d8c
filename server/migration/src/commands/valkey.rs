//! Valkey's commands, which are sent to the source.

use rondo_cluster::protocol::{Bus, NodeKey};
use rondo_cluster::{Id, SlotSet};
use rondo_model::error::{MigrationError, Quoted, TopologyError};
use rondo_model::{Args, Error, Result};
use rondo_resp::Reply;
use rondo_resp::number::parse_i64;

use super::{Checked, message_of, read_slot, require_settled_master};
use crate::job::Direction;
use crate::protocol::Outcome;
use crate::slots::{Range, Slots, range_text};
use crate::{Migrator, export};

/// `CLUSTER MIGRATESLOTS`. It starts all of its migrations or none.
pub(super) fn migrate(migrator: &Migrator, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let running = migrator.running(Direction::Export);
    let busy = SlotSet::from_iter(running.flat_map(|job| Vec::from_iter(job.slots.set.iter())));
    let (source, groups) = migrator
        .cluster
        .with_bus(|bus| read_groups(bus, &busy, args).map(|groups| (bus.me().id, groups)))?;
    for (slots, target) in groups {
        let job = migrator.add_job(Direction::Export, None, slots, [source, target]);
        migrator.launch(job, export::run);
    }
    reply.ok();
    Ok(())
}

fn read_groups(bus: &Bus, busy: &SlotSet, args: &mut Args) -> Result<Vec<(Slots, Id)>> {
    require_settled_master(bus)?;
    let mut groups = Vec::<(Slots, Id)>::new();
    while !args.is_empty() {
        // `valkey-cli` 9.1 sends the word with its terminating zero.
        args.choice(&[("SLOTSRANGE", ()), ("SLOTSRANGE\0", ())]).ok_or(Error::Syntax)?;
        let slots = read_ranges(args)?;
        if owner_of(bus, &slots)? != bus.my_key() {
            return Err(MigrationError::NotServed.into());
        } else if let Some(slot) = slots.set.iter().find(|&slot| busy.contains(slot)) {
            return Err(MigrationError::AlreadyMigrating(slot).into());
        } else if groups.iter().any(|(other, _)| other.first_shared_with(&slots).is_some()) {
            return Err(MigrationError::MigrationsOverlap.into());
        }
        let name = args.flag("NODE").then(|| args.optional()).flatten().ok_or(Error::Syntax)?;
        if name.len() != Id::LEN {
            return Err(MigrationError::InvalidNode(name.into()).into());
        }
        let target =
            bus.named(name).map_err(|_| MigrationError::UnknownNode(Quoted::from(name)))?;
        if target == bus.my_key() {
            return Err(MigrationError::TargetIsMyself.into());
        } else if bus.table()[target].is_replica() {
            return Err(TopologyError::TargetNotMaster.into());
        }
        groups.push((slots, bus.table()[target].id));
    }
    Ok(groups)
}

/// Pairs of slots, up to the end or to the next word.
pub(super) fn read_ranges(args: &mut Args) -> Result<Slots> {
    let (mut ranges, mut named) = (Vec::<Range>::new(), SlotSet::EMPTY);
    while args.peek().and_then(parse_i64).is_some() {
        let first = read_slot(args)?;
        if args.is_empty() {
            return Err(MigrationError::NoEndSlot.into());
        }
        let last = read_slot(args)?;
        if first > last {
            return Err(MigrationError::BackwardRange { first, last }.into());
        }
        let repeated = (first..=last).find(|&slot| named.contains(slot));
        if let Some(other) = repeated.and_then(|slot| ranges.iter().find(|it| it.contains(&slot))) {
            let [range, other] = [&(first..=last), other].map(|it| range_text(it).into());
            return Err(MigrationError::RangesOverlap(range, other).into());
        }
        (first..=last).for_each(|slot| named.set(slot, true));
        ranges.push(first..=last);
    }
    if ranges.is_empty() { Err(MigrationError::NoRanges.into()) } else { Ok(Slots::new(ranges)) }
}

/// The one master that has all of `slots`.
pub(super) fn owner_of(bus: &Bus, slots: &Slots) -> Checked<NodeKey> {
    let mut common = None;
    for slot in slots.set.iter() {
        let owner = bus.table().owner(slot).ok_or(MigrationError::Unassigned(slot))?;
        if *common.get_or_insert(owner) != owner {
            return Err(MigrationError::SeveralShards);
        }
    }
    common.ok_or(MigrationError::NoRanges)
}

/// `CLUSTER GETSLOTMIGRATIONS`.
pub(super) fn list(migrator: &Migrator, reply: &mut Reply) -> Result<()> {
    let jobs = migrator.jobs();
    reply.array(jobs.len());
    for job in jobs {
        let (name, status) = (job.name(), job.status());
        reply.map(12);
        reply.field("name").bulk(name.as_bytes());
        reply.field("operation").bulk(match job.direction {
            Direction::Export => "EXPORT",
            Direction::Import => "IMPORT",
        });
        reply.field("slot_ranges").bulk(job.slots.text());
        reply.field("target_node").bulk(job.target.as_bytes());
        reply.field("source_node").bulk(job.source.as_bytes());
        reply.field("create_time").integer(job.created_ms / 1000);
        reply.field("last_update_time").integer(status.updated_ms / 1000);
        reply.field("last_ack_time").integer(status.heard_ms / 1000);
        reply.field("state").bulk(match status.outcome {
            None => status.state,
            Some(Outcome::Success) => "success",
            Some(Outcome::Cancelled) => "cancelled",
            Some(Outcome::Failed(_)) => "failed",
        });
        reply.field("message").bulk(message_of(status.outcome.as_ref()));
        // Nothing forks, so no page is copied.
        reply.field("cow_size").integer(0);
        reply.field("remaining_repl_size").integer(status.backlog_bytes);
    }
    Ok(())
}

/// `CLUSTER CANCELSLOTMIGRATIONS`.
pub(super) fn cancel(migrator: &Migrator, reply: &mut Reply) -> Result<()> {
    let exports = Vec::from_iter(migrator.running(Direction::Export));
    if exports.is_empty() {
        return Err(MigrationError::NoneOngoing.into());
    }
    exports.iter().for_each(|job| _ = job.stop(Outcome::Cancelled));
    reply.ok();
    Ok(())
}
