//! `TYPE` and `OBJECT`. They do not count as an access to the key for LRU or LFU.

use rondo_model::error::CacheError;
use rondo_rdb::AccessInfo;
use rondo_store::EntryRef;

use crate::prelude::*;

pub fn type_name(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.status(cx.peek(args.key()).map_or("none", |entry| entry.content().kind().name()));
    Ok(())
}

pub fn encoding(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.bulk_or_null(object(cx, args.key()).map(|entry| entry.encoding()));
    Ok(())
}

pub fn idletime(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    match usage(cx, args.key()) {
        Some(AccessInfo::IdleSeconds(seconds)) => reply.integer(seconds),
        Some(AccessInfo::Frequency(_)) => return Err(CacheError::IdleTimeNotTracked.into()),
        None => reply.null(),
    }
    Ok(())
}

pub fn freq(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    match usage(cx, args.key()) {
        Some(AccessInfo::Frequency(count)) => reply.integer(count),
        Some(AccessInfo::IdleSeconds(_)) => return Err(CacheError::FrequencyNotTracked.into()),
        None => reply.null(),
    }
    Ok(())
}

fn usage(cx: &mut Keys, key: &[u8]) -> Option<AccessInfo> {
    object(cx, key).map(|entry| entry.access()).map(|access| cx.usage(access))
}

/// The answer is always 1, since Rondo never shares a value between keys.
pub fn refcount(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    match object(cx, args.key()) {
        Some(_) => reply.integer(1),
        None => reply.null(),
    }
    Ok(())
}

/// `OBJECT` counts its hit or miss, but publishes no `keymiss`.
fn object<'c>(cx: &'c mut Keys, key: &[u8]) -> Option<EntryRef<'c>> {
    let is_hit = cx.inspect(key).is_some();
    cx.count_read(key, is_hit);
    cx.inspect(key)
}
