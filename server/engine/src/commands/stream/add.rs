//! Appending entries, and setting the id that the next must exceed.

use rondo_store::Stream;
use rondo_store::stream::StreamId;

use super::trim::TrimOptions;
use super::{event, ids};
use crate::commands::prelude::*;
use crate::error::StreamError;

/// How much of a new entry's id the client has chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NewId {
    Automatic,
    InMillisecond(u64),
    Exact(StreamId),
}

impl NewId {
    fn parse(text: &[u8]) -> Result<NewId> {
        Ok(match text {
            b"*" => NewId::Automatic,
            [ms @ .., b'-', b'*'] if !ms.contains(&b'-') => {
                NewId::InMillisecond(ids::parse(ms)?.ms)
            }
            _ => NewId::Exact(ids::parse(text)?),
        })
    }

    fn resolve(self, last_id: StreamId, now_ms: u64) -> Result<StreamId> {
        let next_id = last_id.successor().ok_or(StreamError::IdsExhausted)?;
        Ok(match self {
            NewId::Automatic => next_id.max(StreamId::new(now_ms, 0)),
            NewId::InMillisecond(ms) if ms == next_id.ms => next_id,
            NewId::InMillisecond(ms) => StreamId::new(ms, 0),
            NewId::Exact(id) => id,
        })
    }
}

pub fn xadd(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, limits, now_ms) = (args.key(), cx.limits(), cx.now_ms());
    let (mut options, mut may_create) = (TrimOptions::default(), true);
    let new_id = loop {
        if args.flag("NOMKSTREAM") {
            may_create = false;
        } else if args.flag("IDMP") || args.flag("IDMPAUTO") {
            return Err(StreamError::Idempotent.into());
        } else if !options.take(args)? {
            break args.optional().map(NewId::parse).transpose()?;
        }
    };
    let trimming = options.finish(cx)?;
    let new_id = new_id.filter(|_| !args.is_empty()).ok_or_else(|| args.wrong_arity())?;
    let fields = args.pairs()?;
    if new_id == NewId::Exact(StreamId::MIN) {
        return Err(StreamError::ZeroId.into());
    }

    let stream = if may_create { Some(cx.write_or_create::<Stream>(key)?) } else { cx.write(key)? };
    let Some(mut stream) = stream else {
        reply.null();
        return Ok(());
    };
    let id = new_id.resolve(stream.entries().last_id, now_ms)?;
    if !stream.entries_mut().push(id, fields.clone(), &limits) {
        return Err(StreamError::IdTooSmall.into());
    }
    stream.changed(event("xadd"));
    let trimmed = trimming.and_then(|trimming| trimming.apply(&mut stream, key));
    stream.effect(|effect| {
        effect.arg("XADD").arg(key);
        trimmed.iter().for_each(|trimmed| trimmed.write_options(effect));
        effect.arg(id.text()).args(fields.flat_map(|(name, value)| [name, value]));
    });
    trimmed.iter().for_each(|trimmed| trimmed.propagate_holes(&mut stream, key));
    reply.bulk(id.text());
    Ok(())
}

pub fn xsetid(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, last_id) = (args.key(), ids::parse(args.bytes())?);
    let (mut added_count, mut deleted_id) = (None, StreamId::MIN);
    while !args.is_empty() {
        if args.flag("ENTRIESADDED") {
            let count = u64::try_from(args.integer()?);
            added_count = Some(count.map_err(|_| StreamError::AddedCountNegative)?);
        } else if args.flag("MAXDELETEDID") {
            deleted_id = ids::parse(args.value()?)?;
            if last_id < deleted_id {
                return Err(StreamError::BelowGivenDeletedId.into());
            }
        } else {
            return Err(Error::Syntax);
        }
    }

    // Redis 7.0 does not look at the deleted id that the stream has.
    let minds_deleted_id = !cx.is_replayed();
    let mut stream = cx.write::<Stream>(key)?.ok_or(Error::NoSuchKey)?;
    let entries = stream.entries_mut();
    if minds_deleted_id && last_id < entries.max_deleted_id {
        return Err(StreamError::BelowDeletedId.into());
    }
    if entries.last().is_some_and(|last| last_id < last.id) {
        return Err(StreamError::BelowLastEntry.into());
    }
    if added_count.is_some_and(|count| count < entries.len() as u64) {
        return Err(StreamError::AddedCountTooSmall.into());
    }
    entries.last_id = last_id;
    entries.added_count = added_count.unwrap_or(entries.added_count);
    if deleted_id != StreamId::MIN {
        entries.max_deleted_id = deleted_id;
    }
    stream.changed_unnoticed();
    stream.notify(event("xsetid"));
    reply.ok();
    Ok(())
}
