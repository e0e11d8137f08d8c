//! The commands that write and read whole files. The server's storage does the work.

use rondo_engine::services::storage::{Reload, Start};

use crate::prelude::*;

pub fn save(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.server.storage()?.save(cx)?;
    reply.ok();
    Ok(())
}

pub fn save_in_background(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let may_schedule = args.flag("SCHEDULE");
    args.finish()?;
    reply.status(match cx.server.storage()?.save_in_background(cx, may_schedule)? {
        Start::Started => "Background saving started",
        Start::Scheduled => "Background saving scheduled",
    });
    Ok(())
}

pub fn rewrite(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.status(match cx.server.storage()?.rewrite(cx)? {
        Start::Started => "Background append only file rewriting started",
        Start::Scheduled => "Background append only file rewriting scheduled",
    });
    Ok(())
}

pub fn last_save(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.server.storage()?.last_save_time_s());
    Ok(())
}

/// `DEBUG RELOAD`.
pub fn reload_snapshot(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut steps = Reload { saves: true, flushes: true, merges: false };
    while !args.is_empty() {
        if args.flag("NOSAVE") {
            steps.saves = false;
        } else if args.flag("NOFLUSH") {
            steps.flushes = false;
        } else if args.flag("MERGE") {
            steps.merges = true;
        } else {
            return Err(PersistenceError::ReloadOption.into());
        }
    }
    refuse_while_loading(cx)?;
    cx.server.storage()?.reload_snapshot(cx, steps)?;
    reply.ok();
    Ok(())
}

/// `DEBUG LOADAOF`.
pub fn reload_log(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    refuse_while_loading(cx)?;
    cx.server.storage()?.reload_log(cx)?;
    reply.ok();
    Ok(())
}

pub fn flush_all(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    rondo_commands::flush(None, cx, args, reply)?;
    if let Ok(storage) = cx.server.storage() {
        storage.follow_flush(cx);
    }
    Ok(())
}
