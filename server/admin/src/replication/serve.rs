//! What a replica says to its master. The answers to `SYNC` and `PSYNC` come with the stream.

use rondo_config::parse_host;
use rondo_engine::services::replication::{Acknowledgement, PsyncArgs};
use rondo_model::client::{Labels, ReplConf};
use rondo_resp::number::parse_i64;

use crate::prelude::*;

pub fn sync(cx: &mut AllShards, _: &mut Args, _: &mut Reply) -> Result<()> {
    attach(cx, None)
}

pub fn resume(cx: &mut AllShards, args: &mut Args, _: &mut Reply) -> Result<()> {
    let id = Quoted::from(args.bytes()).to_string();
    let psync_args = PsyncArgs { id, next_offset: args.integer()? };
    if args.flag("FAILOVER") {
        let replication = cx.server.replication()?;
        if !cx.settings().is_replica() {
            return Err(ReplicationError::TakeoverOfMaster.into());
        }
        if replication.progress().has_stopped {
            return Err(ReplicationError::PromotionOfStopped.into());
        }
        if replication.id() != psync_args.id {
            return Err(ReplicationError::TakeoverId.into());
        }
        replication.follow(cx, None);
    }
    attach(cx, Some(psync_args))
}

fn attach(cx: &mut AllShards, psync_args: Option<PsyncArgs>) -> Result<()> {
    let (replication, settings) = (cx.server.replication()?, cx.settings());
    if settings.replication_state.is_failing_over {
        return Err(ReplicationError::SyncWhileFailingOver.into());
    }
    if settings.is_replica() && !settings.replication_state.is_link_up {
        return Err(ReplicationError::SyncWithoutLink.into());
    }
    // Replicas keep their data and try again after this error.
    if !settings.is_replica() && cx.slot_map().is_some_and(|map| !map.has_checked_data) {
        return Err(rondo_model::error::PersistenceError::Loading.into());
    }
    // A reply would land in the middle of the stream.
    cx.client().set_flags(ClientFlags::REPLY_OFF, true);
    if cx.client().set_flags(ClientFlags::REPLICA, true) {
        replication.attach(cx, psync_args);
    }
    Ok(())
}

pub fn configure(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if !args.len().is_multiple_of(2) {
        return Err(Error::Syntax);
    }
    let mut labels = Labels::clone(&cx.client().labels.load());
    while !args.is_empty() {
        if args.flag("ACK") {
            return acknowledge(cx, args);
        }
        // Only a master's `GETACK` is answered, and the replica's link reads that from the stream.
        if args.flag("GETACK") {
            return Ok(());
        }
        if args.flag("set-cluster-node-id") {
            cx.server.cluster()?;
            labels.replconf.node_id = Some(Quoted::from(args.bytes()).to_string());
        } else {
            read_option(args, &mut labels.replconf)?;
        }
    }
    cx.client().labels.store(Arc::new(labels));
    reply.ok();
    Ok(())
}

fn read_option(args: &mut Args, replconf: &mut ReplConf) -> Result<()> {
    if args.flag("listening-port") {
        replconf.port = args.integer_or(Error::NotInteger)?;
    } else if args.flag("ip-address") {
        replconf.host = Some(parse_host(args.bytes()).ok_or(ReplicationError::Host)?);
    } else if args.flag("capa") {
        let capability = args.bytes();
        replconf.takes_marked |= capability.eq_ignore_ascii_case(b"eof");
        replconf.takes_new_id |= capability.eq_ignore_ascii_case(b"psync2");
        // Redis does not tell its version, but only 8.0 and later have this.
        replconf.takes_newest_streams |= capability.eq_ignore_ascii_case(b"rdb-channel-repl");
    } else if args.flag("rdb-only") {
        replconf.wants_snapshot_only = args.integer_between(0, 1)? == 1;
    } else if args.flag("rdb-filter-only") {
        return Err(ReplicationError::Filter(args.bytes().into()).into());
    } else if args.flag("version") {
        // Only Valkey sends its version, and Rondo, which claims to be Valkey 9.
        let major = args.bytes().split(|&byte| byte == b'.').next().and_then(parse_i64);
        replconf.takes_valkey_flavor = major >= Some(9);
    } else {
        return Err(ReplicationError::Option(args.bytes().into()).into());
    }
    Ok(())
}

/// As in Redis, this gets no reply, even if its arguments are wrong.
fn acknowledge(cx: &mut Context, args: &mut Args) -> Result<()> {
    let Ok(offset) = args.count() else { return Ok(()) };
    let synced_offset = args.flag("FACK").then(|| args.count().ok()).flatten();
    let acknowledgement =
        Acknowledgement { offset: offset as u64, synced_offset: synced_offset.map(|n| n as u64) };
    cx.server.replication()?.acknowledge(cx.client().id(), acknowledgement);
    cx.review_waits();
    Ok(())
}
