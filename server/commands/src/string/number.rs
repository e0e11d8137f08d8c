//! Strings as counters.

use rondo_model::error::StringError;
use rondo_resp::number::{LongDouble, parse_i64};
use rondo_shard::keys::Deadline;
use rondo_store::rope::CHUNK_BYTES;
use rondo_store::{Contents, Text};

use crate::prelude::*;

pub const INCRBY: Event = Event::new(EventClasses::STRING, "incrby");
pub const INCRBYFLOAT: Event = Event::new(EventClasses::STRING, "incrbyfloat");

pub fn incr(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    add(cx, args.key(), 1, reply)
}

pub fn decr(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    add(cx, args.key(), -1, reply)
}

pub fn incrby(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    add(cx, args.key(), args.integer()?, reply)
}

pub fn decrby(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    add(cx, args.key(), args.integer()?.checked_neg().ok_or(StringError::Decrement)?, reply)
}

fn add(cx: &mut Keys, key: &[u8], increment: i64, reply: &mut Reply) -> Result<()> {
    let old = cx.existing_text(key)?.map_or(Some(0), |text| parse_with(parse_i64, text));
    let sum = old.ok_or(Error::NotInteger)?.checked_add(increment).ok_or(Error::Overflow)?;
    let mut digits = itoa::Buffer::new();
    cx.put(key, Contents::Bytes(digits.format(sum).as_bytes()), Deadline::Keep, INCRBY);
    reply.integer(sum);
    Ok(())
}

pub fn incrbyfloat(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    let old = cx.existing_text(key)?;
    let old = old.map_or(Some(LongDouble::ZERO), |text| parse_with(LongDouble::parse, text));
    let (old, increment) = old.zip(LongDouble::parse(args.bytes())).ok_or(Error::NotFloat)?;
    let sum = old + increment;
    if !sum.is_finite() {
        return Err(Error::NotFinite);
    }
    let sum = sum.to_string();
    cx.put(key, Contents::Bytes(sum.as_bytes()), Deadline::Keep, INCRBYFLOAT);
    cx.effect(|effect| _ = effect.arg("SET").arg(key).arg(&sum).arg("KEEPTTL"));
    reply.bulk(sum);
    Ok(())
}

/// No number is longer than a chunk, so a long string is refused without being copied.
#[inline]
pub fn parse_with<T>(parse: impl FnOnce(&[u8]) -> Option<T>, text: Text) -> Option<T> {
    if text.len() > CHUNK_BYTES { None } else { parse(&text.contiguous()) }
}
