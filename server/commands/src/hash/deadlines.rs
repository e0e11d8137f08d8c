//! Setting, clearing and telling the deadlines of fields. Each field gets a number in the reply.

use super::LiveHash;
use super::change::{Change, hash_key};
use super::options::{ExpireOptions, only_fields};
use crate::common::deadline::Unit;
use crate::prelude::*;

const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const UNCHANGED: i64 = 0;
const CHANGED: i64 = 1;
const REMOVED: i64 = 2;

pub fn hexpire(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    expire(cx, args, reply, Unit::Seconds)
}

pub fn hpexpire(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    expire(cx, args, reply, Unit::Milliseconds)
}

pub fn hexpireat(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    expire(cx, args, reply, Unit::UnixSeconds)
}

pub fn hpexpireat(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    expire(cx, args, reply, Unit::UnixMilliseconds)
}

pub fn httl(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read_deadlines(cx, args, reply, Unit::Seconds)
}

pub fn hpttl(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read_deadlines(cx, args, reply, Unit::Milliseconds)
}

pub fn hexpiretime(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read_deadlines(cx, args, reply, Unit::UnixSeconds)
}

pub fn hpexpiretime(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read_deadlines(cx, args, reply, Unit::UnixMilliseconds)
}

pub fn hpersist(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = hash_key(cx, args)?;
    let names = only_fields(args)?;
    reply.array(names.len());
    Change::PersistAsOne.apply_to_key(cx, key, names, |field| {
        let code =
            field.map_or(NO_FIELD, |field| field.deadline_ms.map_or(NO_DEADLINE, |_| CHANGED));
        reply.integer(code);
        code == CHANGED
    })
}

fn expire(cx: &mut Keys, args: &mut Args, reply: &mut Reply, unit: Unit) -> Result<()> {
    let key = hash_key(cx, args)?;
    let ExpireOptions { deadline_ms, conditions, names } = ExpireOptions::parse(cx, args, unit)?;
    let change = Change::for_deadline(cx, deadline_ms);
    let success = if change == Change::ExpireNow { REMOVED } else { CHANGED };
    reply.array(names.len());
    change.apply_to_key(cx, key, names, |field| {
        let code = match field {
            None => NO_FIELD,
            Some(field) if conditions.allow(field.deadline_ms, deadline_ms) => success,
            Some(_) => UNCHANGED,
        };
        reply.integer(code);
        code == success
    })
}

fn read_deadlines(cx: &mut Keys, args: &mut Args, reply: &mut Reply, unit: Unit) -> Result<()> {
    let now_ms = cx.now_ms();
    let hash = LiveHash::read(cx, args.key())?;
    let names = only_fields(args)?;
    reply.array(names.len());
    for name in names {
        match hash.get(name).map(|field| field.deadline_ms) {
            None => reply.integer(NO_FIELD),
            Some(None) => reply.integer(NO_DEADLINE),
            Some(Some(deadline_ms)) => reply.integer(unit.express_rounding_up(deadline_ms, now_ms)),
        }
    }
    Ok(())
}
