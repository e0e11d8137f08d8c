//! Adding, removing and finding the members of a set.

use rondo_resp::Arguments;
use rondo_shard::keys::typed;
use rondo_store::Set;

use super::{event, reply_members};
use crate::common::scan;
use crate::prelude::*;

pub fn sadd(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(add(cx, args.key(), args.rest())?);
    Ok(())
}

pub fn srem(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(remove(cx, args.key(), args.rest())?);
    Ok(())
}

pub fn smove(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (source, destination) = (args.key(), args.key());
    let Some(entry) = cx.existing(source) else {
        reply.integer(0);
        return Ok(());
    };
    let is_member = typed::<Set>(entry)?.contains(args.clone().bytes());
    cx.existing(destination).map(typed::<Set>).transpose()?;
    if is_member && source != destination {
        let member = args.rest();
        remove(cx, source, member.clone())?;
        add(cx, destination, member)?;
    }
    reply.integer(is_member);
    Ok(())
}

pub fn scard(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.read::<Set>(args.key())?.map_or(0, Set::len));
    Ok(())
}

pub fn sismember(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.read::<Set>(args.key())?.is_some_and(|set| set.contains(args.bytes())));
    Ok(())
}

pub fn smismember(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let set = cx.read::<Set>(args.key())?;
    reply.array(args.len());
    args.rest().for_each(|member| reply.integer(set.is_some_and(|set| set.contains(member))));
    Ok(())
}

pub fn smembers(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let budget = cx.budget();
    match cx.read::<Set>(args.key())? {
        Some(set) => {
            budget.spend(work::of_whole(set, set.len(), work::REPLY_NS))?;
            reply_members(set.len(), set.iter(), reply)
        }
        None => reply.set(0),
    }
    Ok(())
}

pub fn sscan(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, cursor, budget) = (args.key(), scan::cursor(args)?, cx.budget());
    match cx.read::<Set>(key)? {
        Some(set) => scan::Options::parse(args)?.within(budget, set, set.len())?.reply(
            reply,
            cursor,
            |cursor, page| set.scan(cursor, |member| page.visit(member, None)),
        ),
        None => scan::reply_empty(reply),
    }
    Ok(())
}

/// Returns how many of the members are new.
#[inline]
fn add(cx: &mut Keys, key: &[u8], members: Arguments) -> Result<usize> {
    let limits = cx.limits();
    let mut set = cx.write_or_create::<Set>(key)?;
    set.reserve(members.get(0).unwrap_or_default(), members.len(), &limits);
    let count = members.filter(|member| set.insert(member, &limits)).count();
    if count > 0 {
        set.changed_by(event("sadd"), count);
    }
    Ok(count)
}

/// Returns how many of the members were there.
#[inline]
fn remove(cx: &mut Keys, key: &[u8], members: Arguments) -> Result<usize> {
    let Some(mut set) = cx.write::<Set>(key)? else { return Ok(0) };
    let count = members.filter(|member| set.remove(member)).count();
    if count > 0 {
        set.changed_by(event("srem"), count);
    }
    Ok(count)
}
