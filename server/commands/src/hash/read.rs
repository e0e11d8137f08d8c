//! Reading the fields of a hash.

use std::borrow::Cow;

use rondo_store::Hash;
use rondo_store::hash::Field;

use super::LiveHash;
use crate::common::scan;
use crate::prelude::*;

pub fn hget(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.bulk_or_null(LiveHash::read(cx, args.key())?.value(args.bytes()));
    Ok(())
}

pub fn hmget(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let hash = LiveHash::read(cx, args.key())?;
    reply.array(args.len());
    args.rest().for_each(|name| reply.bulk_or_null(hash.value(name)));
    Ok(())
}

pub fn hexists(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(LiveHash::read(cx, args.key())?.get(args.bytes()).is_some());
    Ok(())
}

pub fn hstrlen(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(LiveHash::read(cx, args.key())?.value(args.bytes()).map_or(0, <[u8]>::len));
    Ok(())
}

pub fn hlen(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(LiveHash::read(cx, args.key())?.len());
    Ok(())
}

pub fn hgetall(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let hash = read_whole(cx, args.key())?;
    reply.map(hash.len());
    hash.iter().for_each(|field| {
        reply.bulk(field.name);
        reply.bulk(field.value);
    });
    Ok(())
}

pub fn hkeys(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply_each(cx, args.key(), reply, |field| field.name)
}

pub fn hvals(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply_each(cx, args.key(), reply, |field| field.value)
}

pub fn hscan(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, cursor) = (args.key(), scan::cursor(args)?);
    let (budget, hash) = (cx.budget(), LiveHash::read(cx, key)?);
    let Some(stored) = hash.stored() else {
        scan::reply_empty(reply);
        return Ok(());
    };
    scan::Options::parse(args)?.within(budget, stored, stored.len())?.reply(
        reply,
        cursor,
        |cursor, page| {
            hash.scan(cursor, |field| match field {
                Some(field) => page.visit(field.name, Some(field.value)),
                None => page.skip(),
            })
        },
    );
    Ok(())
}

#[inline]
fn read_whole<'c>(cx: &'c mut Keys, key: &[u8]) -> Result<Cow<'c, Hash>> {
    let (budget, hash) = (cx.budget(), LiveHash::read(cx, key)?);
    if let Some(hash) = hash.stored() {
        budget.spend(work::of_whole(hash, hash.len(), 2 * work::REPLY_NS))?;
    }
    Ok(hash.whole().unwrap_or_default())
}

fn reply_each(
    cx: &mut Keys,
    key: &[u8],
    reply: &mut Reply,
    pick: impl Fn(Field<'_>) -> &[u8],
) -> Result<()> {
    let hash = read_whole(cx, key)?;
    reply.array(hash.len());
    hash.iter().for_each(|field| reply.bulk(pick(field)));
    Ok(())
}
