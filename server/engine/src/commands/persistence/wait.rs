//! `WAITAOF`. It has a round of its own, so the caller's earlier writes are appended by then.

use rondo_resp::Requests;

use crate::commands::prelude::*;
use crate::context::Wait;
use crate::error::PersistenceError;

/// A waiter stands in the line of some key. This one is never read.
const LINE: &[u8] = b"\0waitaof";
const POLL_MS: u64 = 2;

pub fn wait_for_log(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let storage = cx.server.storage()?;
    let wants_local = args.integer_between(0, 1)? == 1;
    let replica_count = args.count()?;
    // A waiter runs again with its deadline and its place in the file, for the timeout.
    let (deadline_ms, appended_bytes) = if args.len() == 1 {
        (args.timeout_ms(cx.now_ms())?, storage.appended_bytes())
    } else {
        (Some(args.count()? as u64).filter(|&deadline_ms| deadline_ms > 0), args.count()? as u64)
    };
    if wants_local && !cx.config().appendonly {
        return Err(PersistenceError::WaitWithoutLog.into());
    }
    let is_synced = cx.config().appendonly && storage.is_synced(appended_bytes);
    let awaits_sync = wants_local && !is_synced;
    let is_over = deadline_ms.is_some_and(|deadline_ms| deadline_ms < cx.now_ms());
    if !awaits_sync && replica_count == 0 || is_over || cx.is_nested() {
        reply.array(2);
        reply.integer(u8::from(is_synced));
        reply.integer(0);
        return Ok(());
    }
    let numbers =
        [wants_local.into(), replica_count as u64, deadline_ms.unwrap_or(0), appended_bytes];
    let wait = Wait {
        keys: Requests::from_iter([LINE]),
        kind: None,
        deadline_ms: None,
        retry_ms: awaits_sync.then_some(cx.now_ms() + POLL_MS).or(deadline_ms),
        arguments: Some(numbers.map(|number| number.to_string()).into_iter().collect()),
    };
    cx.block(wait, reply);
    Ok(())
}
