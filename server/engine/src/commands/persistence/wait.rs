//! `WAITAOF`. It has a round of its own, so the caller's earlier writes are appended by then.

use rondo_resp::Requests;

use crate::commands::prelude::*;
use crate::context::Wait;
use crate::error::PersistenceError;

/// A waiter stands in the line of some key. This one is never read.
const LINE: &[u8] = b"\0waitaof";
const POLL_MS: u64 = 2;

pub fn wait_for_log(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let given = args.clone().split(3);
    let wants_local = args.integer_between(0, 1)? == 1;
    let replica_count = args.count()?;
    let deadline_ms = args.timeout_ms(cx.now_ms())?;
    if wants_local && !cx.config().appendonly {
        return Err(PersistenceError::WaitWithoutLog.into());
    }
    // A waiter runs again with one more argument: its place in the file.
    let appended_bytes = place(args).unwrap_or(cx.server.storage()?.appended_bytes());
    let is_synced = is_synced(cx, appended_bytes);
    let awaits_sync = wants_local && !is_synced;
    if !awaits_sync && replica_count == 0 || cx.is_nested() {
        answer(is_synced, reply);
        return Ok(());
    }
    let mut arguments = Requests::from_iter(given);
    arguments.push(appended_bytes.to_string().as_bytes());
    let retry_ms = awaits_sync.then_some(cx.now_ms() + POLL_MS);
    let keys = Requests::from_iter([LINE]);
    cx.block(Wait { keys, kind: None, deadline_ms, retry_ms, arguments: Some(arguments) }, reply);
    Ok(())
}

pub fn time_out(cx: &mut Context, args: &mut Args, reply: &mut Reply) {
    args.split(3);
    answer(place(args).is_some_and(|appended_bytes| is_synced(cx, appended_bytes)), reply);
}

fn place(args: &mut Args) -> Option<u64> {
    args.integer_or(Error::Syntax).ok()
}

fn is_synced(cx: &Context, appended_bytes: u64) -> bool {
    let storage = cx.server.storage();
    cx.config().appendonly && storage.is_ok_and(|storage| storage.is_synced(appended_bytes))
}

fn answer(is_synced: bool, reply: &mut Reply) {
    reply.array(2);
    reply.integer(u8::from(is_synced));
    reply.integer(0);
}
