//! Reading whole strings.

use rondo_shard::keys::{Deadline, FreeReason};
use rondo_store::Text;

use super::options::{Options, OptionsOf};
use crate::common::deadline;
use crate::prelude::*;

/// Replies with a key's string, and tells whether it has one.
#[inline]
pub fn reply_string(cx: &mut Keys, key: &[u8], reply: &mut Reply) -> Result<bool> {
    let text = cx.read_text(key)?;
    reply_or_null(text, reply);
    Ok(text.is_some())
}

#[inline]
fn reply_or_null(text: Option<Text>, reply: &mut Reply) {
    match text {
        Some(text) => text.reply(reply),
        None => reply.null(),
    }
}

pub fn get(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply_string(cx, args.key(), reply)?;
    Ok(())
}

pub fn mget(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let keys = args.rest();
    cx.prefetch(keys.clone());
    reply.array(keys.len());
    keys.for_each(|key| reply_or_null(cx.lookup(key).and_then(|entry| entry.text()), reply));
    Ok(())
}

pub fn getdel(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    if reply_string(cx, key, reply)? {
        cx.remove(key, FreeReason::Del);
        cx.effect(|effect| _ = effect.arg("DEL").arg(key));
    }
    Ok(())
}

pub fn getex(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, options) = (args.key(), Options::parse(cx, args, OptionsOf::Getex)?);
    // A lease exists only on a missing key, where `GETEX` changes nothing, so the lease stays
    // valid.
    cx.spare_leases();
    if !reply_string(cx, key, reply)? {
        return Ok(());
    }
    match options.deadline(cx, args)? {
        Some(Deadline::AtMs(deadline_ms)) => deadline::expire_at(cx, key, deadline_ms),
        Some(Deadline::Never) => _ = deadline::persist(cx, key),
        Some(Deadline::Keep) | None => {}
    }
    Ok(())
}
