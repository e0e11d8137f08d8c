//! Which slot a key has, and which keys a slot has.

use rondo_model::error::MigrationError;
use rondo_resp::slot::{SLOT_COUNT, slot_of};

use super::require_cluster;
use crate::prelude::*;

pub fn slot(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    require_cluster(cx)?;
    reply.integer(slot_of(args.bytes()));
    Ok(())
}

pub fn count(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    require_cluster(cx)?;
    reply.integer(cx.slot_len(as_slot(args.integer()?).ok_or(ClusterError::Slot)?));
    Ok(())
}

pub fn list(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    require_cluster(cx)?;
    let (slot, limit) = (as_slot(args.integer()?), usize::try_from(args.integer()?).ok());
    let (slot, limit) = slot.zip(limit).ok_or(ClusterError::SlotOrCount)?;
    // A tool gives the slot away once this list is empty.
    if cx.slot_map().is_some_and(|map| !map.has_checked_data) {
        return Err(MigrationError::Recovering.into());
    }
    reply.bulks(cx.slot_keys(slot, limit).all());
    Ok(())
}

pub fn read_slot(args: &mut Args) -> Result<usize> {
    Ok(as_slot(args.integer_or(ClusterError::SlotRange)?).ok_or(ClusterError::SlotRange)?)
}

fn as_slot(number: i64) -> Option<usize> {
    number.try_into().ok().filter(|&slot| slot < SLOT_COUNT)
}
