//! Redis's `CLUSTER MIGRATION`, whose `IMPORT` is sent to the target.

use std::sync::Arc;

use rondo_cluster::protocol::Bus;
use rondo_cluster::{Id, SlotSet};
use rondo_engine::AllShards;
use rondo_model::error::{MigrationError, TopologyError};
use rondo_model::{Args, Result};
use rondo_resp::Reply;

use super::valkey::owner_of;
use super::{Checked, message_of, read_slot, require_settled_master};
use crate::job::{Direction, Job};
use crate::protocol::Outcome;
use crate::slots::{Range, Slots, range_text};
use crate::{Migrator, import};

pub(super) fn migration(
    migrator: &Migrator,
    cx: &mut AllShards,
    args: &mut Args,
    reply: &mut Reply,
) -> Result<()> {
    if args.flag("IMPORT") {
        start_import(migrator, cx, args)?;
    } else if args.flag("STATUS") {
        let jobs = named_jobs(migrator, args)?;
        reply.array(jobs.len());
        jobs.iter().for_each(|job| describe(job, reply));
    } else if args.flag("CANCEL") {
        let jobs = named_jobs(migrator, args)?;
        reply.integer(jobs.iter().filter(|job| migrator.stop(cx, job, Outcome::Cancelled)).count());
    } else {
        return Err(MigrationError::UnknownArgument.into());
    }
    Ok(())
}

fn named_jobs(migrator: &Migrator, args: &mut Args) -> Result<Vec<Arc<Job>>> {
    let is_all = args.choice(&[("ALL", true), ("ID", false)]);
    if args.len() != usize::from(!is_all.ok_or(MigrationError::UnknownArgument)?) {
        return Err(args.wrong_arity());
    }
    let (id, mut jobs) = (args.optional(), migrator.jobs());
    jobs.retain(|job| id.is_none_or(|id| id == job.id.as_bytes() || id == job.name().as_bytes()));
    Ok(jobs)
}

fn start_import(migrator: &Migrator, cx: &mut AllShards, args: &mut Args) -> Result<()> {
    let slots = read_ranges(args)?;
    let nodes = migrator.cluster.with_bus(|bus| nodes_of(bus, &slots))?;
    for job in migrator.running(Direction::Import) {
        let overlaps =
            |range: &&Range| Range::clone(range).any(|slot| job.slots.set.contains(slot));
        if let Some(range) = slots.ranges.iter().find(overlaps) {
            return Err(MigrationError::ImportsOverlap(range_text(range).into()).into());
        }
    }
    migrator.require_able_replicas()?;
    if cx.is_nested() {
        return Err(MigrationError::Nested.into());
    }
    let (job, deferral) = (migrator.add_job(Direction::Import, None, slots, nodes), cx.defer());
    job.status().awaits_source = true;
    migrator.launch(job, move |migrator, job| import::ask_source(migrator, job, deferral));
    Ok(())
}

fn read_ranges(args: &mut Args) -> Result<Slots> {
    if !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let mut set = SlotSet::EMPTY;
    while !args.is_empty() {
        let (first, last) = (read_slot(args)?, read_slot(args)?);
        if first > last {
            return Err(TopologyError::BackwardRange { first, last }.into());
        } else if let Some(slot) = (first..=last).find(|&slot| set.contains(slot)) {
            return Err(TopologyError::SlotRepeated(slot).into());
        }
        (first..=last).for_each(|slot| set.set(slot, true));
    }
    Ok(Slots::merged(&set))
}

/// The source and the target. The checks are Valkey's, in Redis's words.
fn nodes_of(bus: &Bus, slots: &Slots) -> Checked<[Id; 2]> {
    match require_settled_master(bus).and_then(|()| owner_of(bus, slots)) {
        Ok(owner) if owner == bus.my_key() => Err(MigrationError::AlreadyOwner),
        Ok(owner) => Ok([bus.table()[owner].id, bus.me().id]),
        Err(MigrationError::OnReplica) => Err(MigrationError::ImportOnReplica),
        Err(MigrationError::OpenSlots(_)) => Err(MigrationError::NotStable),
        Err(MigrationError::Unassigned(slot)) => Err(MigrationError::NoOwner(slot)),
        Err(MigrationError::Recovering) => Err(MigrationError::Recovering),
        Err(_) => Err(MigrationError::SeveralSources),
    }
}

fn describe(job: &Job, reply: &mut Reply) {
    let status = job.status();
    reply.map(12);
    reply.field("id").bulk(job.id.as_bytes());
    reply.field("slots").bulk(Slots::merged(&job.slots.set).text());
    reply.field("source").bulk(job.source.as_bytes());
    reply.field("dest").bulk(job.target.as_bytes());
    reply.field("operation").bulk(match job.direction {
        Direction::Export => "migrate",
        Direction::Import => "import",
    });
    reply.field("state").bulk(match status.outcome {
        None => status.state,
        Some(Outcome::Success) => "completed",
        Some(Outcome::Cancelled) => "canceled",
        Some(Outcome::Failed(_)) => "failed",
    });
    reply.field("last_error").bulk(message_of(status.outcome.as_ref()));
    // A migration that fails is not tried again.
    reply.field("retries").integer(0);
    reply.field("create_time").integer(job.created_ms);
    reply.field("start_time").integer(job.created_ms);
    reply
        .field("end_time")
        .integer(status.outcome.as_ref().map_or(-1, |_| status.updated_ms as i64));
    reply.field("write_pause_ms").integer(status.pause_ms);
}
