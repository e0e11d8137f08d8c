//! `CLUSTER SYNCSLOTS` from a client, with which a source makes its connection an import's link.

use std::sync::Arc;

use rondo_cluster::Id;
use rondo_engine::AllShards;
use rondo_model::error::MigrationError;
use rondo_model::{Args, Error, Result};

use super::require_settled_master;
use super::valkey::{owner_of, read_ranges};
use crate::job::Direction;
use crate::protocol::{Failure, Message, Outcome};
use crate::slots::Slots;
use crate::{Migrator, import};

/// The subcommands of Redis's own protocol, which has the same name.
const REDIS_WORDS: [&str; 6] = ["SYNC", "RDBCHANNEL", "CONF", "STREAM-EOF", "FAIL", "COMPLETE"];

/// The import's thread answers.
pub(super) fn sync_slots(migrator: &Migrator, cx: &mut AllShards, args: &mut Args) -> Result<()> {
    if !args.flag("ESTABLISH") {
        return Err(refusal(args));
    } else if cx.is_nested() {
        return Err(MigrationError::Nested.into());
    }
    let (source, name, slots) = read_establish(args)?;
    let target = migrator.cluster.with_bus(|bus| {
        require_settled_master(bus)?;
        let source = bus.table().find(&source).ok_or(MigrationError::UnknownSource)?;
        let is_agreed = source != bus.my_key() && owner_of(bus, &slots)? == source;
        is_agreed.then_some(bus.me().id).ok_or(MigrationError::OtherOwner)
    })?;
    migrator.require_able_replicas()?;

    let asked = migrator
        .jobs()
        .into_iter()
        .find(|job| job.slots.set == slots.set && std::mem::take(&mut job.status().awaits_source));
    // A source moves a slot once at a time, so it has given up any earlier attempt.
    for earlier in migrator.running(Direction::Import) {
        let is_asked = asked.as_ref().is_some_and(|job| Arc::ptr_eq(job, &earlier));
        if !is_asked && earlier.slots.first_shared_with(&slots).is_some() {
            migrator.stop(cx, &earlier, Outcome::Failed(Failure::SourceLost));
        }
    }
    let job = asked.unwrap_or_else(|| {
        migrator.add_job(Direction::Import, Some(name), slots, [source, target])
    });
    job.status().name = Some(name);
    job.enter("waiting-for-ack");
    let client = Arc::clone(cx.client());
    migrator.launch(job, move |migrator, job| import::run(migrator, job, &client));
    Ok(())
}

fn refusal(args: &mut Args) -> Error {
    let word = String::from_utf8_lossy(args.peek().unwrap_or_default()).to_uppercase();
    if REDIS_WORDS.contains(&&*word) {
        MigrationError::RedisProtocol.into()
    } else if word == "FINISH" || Message::parse(args.rest()).is_some() {
        MigrationError::OutsideLink(word.into()).into()
    } else {
        Error::Syntax
    }
}

fn read_establish(args: &mut Args) -> Result<(Id, Id, Slots)> {
    let (mut source, mut name, mut slots) = (None, None, None);
    while !args.is_empty() {
        if args.flag("SOURCE") {
            source = Id::parse(args.value()?);
        } else if args.flag("NAME") {
            name = Id::parse(args.value()?);
        } else if args.flag("SLOTSRANGE") {
            slots = Some(read_ranges(args)?);
        } else {
            return Err(Error::Syntax);
        }
    }
    let all = source.zip(name).zip(slots);
    all.map(|((source, name), slots)| (source, name, slots)).ok_or(Error::Syntax)
}
