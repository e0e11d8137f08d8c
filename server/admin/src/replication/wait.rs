//! `WAIT` and `WAITAOF`. Each has a round of its own, so the caller's earlier writes are in the
//! stream by then.

use rondo_engine::services::replication::{Replication, WAIT_KEY};
use rondo_resp::Requests;
use rondo_shard::keys::Wait;

use crate::prelude::*;

/// Nothing wakes a waiter when the local AOF is synced, so `WAITAOF` polls this often.
const POLL_MS: u64 = 2;

/// Where the earlier writes end, in the stream and in the append-only file.
struct Goal {
    offset: u64,
    appended_bytes: u64,
}

impl Goal {
    /// A blocked command runs again with its goal appended to its arguments, so it keeps the goal.
    fn of(cx: &Context, args: &mut Args) -> Goal {
        let mut given = || args.integer_or(Error::Syntax).ok();
        let offset = || cx.server.replication().map_or(0, Replication::written_offset);
        let appended_bytes = || cx.server.storage().map_or(0, |storage| storage.appended_bytes());
        Goal {
            offset: given().unwrap_or_else(offset),
            appended_bytes: given().unwrap_or_else(appended_bytes),
        }
    }

    fn count_replicas(&self, cx: &Context, needs_sync: bool) -> usize {
        let replication = cx.server.replication();
        replication.map_or(0, |replication| replication.count_replicas_at(self.offset, needs_sync))
    }

    fn is_synced(&self, cx: &Context) -> bool {
        let storage = cx.server.storage();
        cx.config().appendonly && storage.is_ok_and(|s| s.is_synced(self.appended_bytes))
    }

    fn wait(&self, mut arguments: Requests, deadline_ms: Option<u64>) -> Wait {
        for number in [self.offset, self.appended_bytes] {
            arguments.push(number.to_string().as_bytes());
        }
        let keys = Requests::from_iter([WAIT_KEY]);
        Wait { keys, kind: None, deadline_ms, retry_ms: None, arguments: Some(arguments) }
    }

    fn describe_logs(&self, cx: &Context, reply: &mut Reply) {
        reply.array(2);
        reply.integer(u8::from(self.is_synced(cx)));
        reply.integer(self.count_replicas(cx, true));
    }
}

pub fn wait_for_replicas(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if cx.settings().is_replica() {
        return Err(ReplicationError::WaitOnReplica.into());
    }
    let given = args.clone().split(2);
    let (wanted, deadline_ms) = (args.integer()?.max(0) as usize, args.timeout_ms(cx.now_ms())?);
    let (is_new, goal) = (args.is_empty(), Goal::of(cx, args));
    let count = goal.count_replicas(cx, false);
    if count >= wanted || cx.is_nested() {
        reply.integer(count);
        return Ok(());
    }
    if is_new {
        cx.server.replication()?.ask_for_acknowledgements();
    }
    cx.block(goal.wait(given.collect(), deadline_ms), reply);
    Ok(())
}

pub fn give_up_on_replicas(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    args.split(2);
    reply.integer(Goal::of(cx, args).count_replicas(cx, false));
    Ok(())
}

pub fn wait_for_logs(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let given = args.clone().split(3);
    let (wants_local, wanted) = (args.integer_between(0, 1)? == 1, args.count()?);
    let deadline_ms = args.timeout_ms(cx.now_ms())?;
    if cx.settings().is_replica() {
        return Err(ReplicationError::WaitForLogOnReplica.into());
    }
    if wants_local && !cx.config().appendonly {
        return Err(PersistenceError::WaitWithoutLog.into());
    }
    let (is_new, goal) = (args.is_empty(), Goal::of(cx, args));
    let awaits_sync = wants_local && !goal.is_synced(cx);
    let awaits_replicas = goal.count_replicas(cx, true) < wanted;
    if !(awaits_sync || awaits_replicas) || cx.is_nested() {
        goal.describe_logs(cx, reply);
        return Ok(());
    }
    if is_new && awaits_replicas {
        cx.server.replication()?.ask_for_acknowledgements();
    }
    let retry_ms = awaits_sync.then_some(cx.now_ms() + POLL_MS);
    cx.block(Wait { retry_ms, ..goal.wait(given.collect(), deadline_ms) }, reply);
    Ok(())
}

pub fn give_up_on_logs(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    args.split(3);
    Goal::of(cx, args).describe_logs(cx, reply);
    Ok(())
}
