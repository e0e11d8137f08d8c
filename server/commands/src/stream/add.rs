//! Appending entries, and setting the id that the next must exceed.

use rondo_model::error::StreamError;
use rondo_shard::effects::Effect;
use rondo_store::Stream;
use rondo_store::stream::{COUNT_MAX, Producers, StreamId};

use super::idempotence::{Idempotence, Message, forget_expired};
use super::trim::{TrimOptions, Trimming};
use super::{event, ids};
use crate::prelude::*;

/// Redis has this bound, because an RDB file holds an entry in one listpack, whose size has 32
/// bits.
const ENTRY_MAX_BYTES: usize = 1 << 30;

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

/// What stands between the key and the fields.
struct Options<'a> {
    may_create: bool,
    idempotence: Option<Idempotence<'a>>,
    trimming: Option<Trimming>,
    new_id: NewId,
}

impl<'a> Options<'a> {
    #[inline]
    fn parse(cx: &Keys, args: &mut Args<'a>) -> Result<Self> {
        let (mut trim, mut may_create, mut idempotence) = (TrimOptions::default(), true, None);
        let new_id = loop {
            if args.flag("NOMKSTREAM") {
                may_create = false;
            } else if !trim.take(args)? && !Idempotence::take_once(args, &mut idempotence)? {
                break args.optional().map(NewId::parse).transpose()?;
            }
        };
        let is_chosen = new_id.is_some_and(|new_id| new_id != NewId::Automatic);
        if idempotence.is_some() && is_chosen && !cx.is_replayed() {
            return Err(StreamError::IdempotenceWithId.into());
        }
        let trimming = trim.finish(cx)?;
        let new_id = new_id.filter(|_| !args.is_empty()).ok_or_else(|| args.wrong_arity())?;
        Ok(Options { may_create, idempotence, trimming, new_id })
    }
}

pub fn xadd(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, limits, now_ms, is_replayed) =
        (args.key(), cx.limits(), cx.now_ms(), cx.is_replayed());
    let Options { may_create, idempotence, trimming, new_id } = Options::parse(cx, args)?;
    let (fields, retention) = (args.pairs()?, cx.config().stream_idmp);
    if new_id == NewId::Exact(StreamId::MIN) && idempotence.is_none() {
        return Err(StreamError::ZeroId.into());
    }
    let byte_count: usize = fields.clone().map(|(name, value)| name.len() + value.len()).sum();
    if byte_count > ENTRY_MAX_BYTES && !is_replayed {
        return Err(StreamError::EntryTooLarge.into());
    }
    let stream = if may_create { Some(cx.write_or_create::<Stream>(key)?) } else { cx.write(key)? };
    let Some(mut stream) = stream else {
        reply.null();
        return Ok(());
    };
    if stream.is_new() {
        stream.configure(retention);
    }
    let message = idempotence.map(|idempotence| idempotence.message(fields.clone()));
    forget_expired(&mut stream, message.as_ref(), now_ms);
    if let Some(message) = &message
        && let Some(id) = duplicated_id(&stream, message, new_id, is_replayed)
    {
        message.count_duplicate(&mut stream, key, id);
        reply.bulk(id.text());
        return Ok(());
    }
    let id = new_id.resolve(stream.entries().last_id, now_ms)?;
    if !stream.entries_mut().push(id, fields.clone(), &limits) {
        return Err(StreamError::IdTooSmall.into());
    }
    stream.changed(event("xadd"));
    let write_entry = |effect: &mut Effect| {
        effect.arg(id.text()).args(fields.flat_map(|(name, value)| [name, value]));
    };
    if let Some(message) = message {
        // `XIDMPRECORD` fails if its entry is gone, so the trim is propagated separately, after it.
        stream.effect(|effect| write_entry(effect.arg("XADD").arg(key)));
        message.record(&mut stream, key, id);
        let trimmed = trimming.and_then(|trimming| trimming.apply(&mut stream, key));
        trimmed.iter().for_each(|trimmed| trimmed.propagate(&mut stream, key));
    } else {
        let trimmed = trimming.and_then(|trimming| trimming.apply(&mut stream, key));
        stream.effect(|effect| {
            effect.arg("XADD").arg(key);
            trimmed.iter().for_each(|trimmed| trimmed.write_options(effect));
            write_entry(effect);
        });
        trimmed.iter().for_each(|trimmed| trimmed.propagate_holes(&mut stream, key));
    }
    reply.bulk(id.text());
    Ok(())
}

/// The id of the entry that `message` duplicates, if any. In a replay the master has already
/// decided that by its own clock. It sends a new entry with a new id, and a duplicate with `*` or
/// with an id that is already taken.
fn duplicated_id(
    stream: &Stream,
    message: &Message,
    new_id: NewId,
    is_replayed: bool,
) -> Option<StreamId> {
    let last_id = stream.entries().last_id;
    let has_forgotten =
        |producers: &Producers| producers.added_count > producers.iid_count() as u64;
    match new_id {
        NewId::Exact(id) => (id <= last_id).then_some(id),
        _ if is_replayed && stream.producers().is_some_and(has_forgotten) => Some(last_id),
        _ => message.earlier_id(stream),
    }
}

pub fn xsetid(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, last_id) = (args.key(), ids::parse(args.bytes())?);
    let (mut added_count, mut deleted_id) = (None, StreamId::MIN);
    while !args.is_empty() {
        if args.flag("ENTRIESADDED") {
            // Redis may propagate a count that has overflowed to a negative one, so a replay
            // accepts it.
            let count = args.integer()?.try_into().ok().or(cx.is_replayed().then_some(COUNT_MAX));
            added_count = Some(count.ok_or(StreamError::AddedCountNegative)?);
        } else if args.flag("MAXDELETEDID") {
            deleted_id = ids::parse(args.value()?)?;
            if last_id < deleted_id {
                return Err(StreamError::BelowGivenDeletedId.into());
            }
        } else {
            return Err(Error::Syntax);
        }
    }

    // Redis 7.0 does not compare the new id with the stream's greatest deleted id, so a replay does
    // not.
    let checks_deleted_id = !cx.is_replayed();
    let mut stream = cx.write::<Stream>(key)?.ok_or(Error::NoSuchKey)?;
    let entries = stream.entries_mut();
    if checks_deleted_id && last_id < entries.max_deleted_id {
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
    stream.changed_unnoticed(1);
    stream.notify(event("xsetid"));
    reply.ok();
    Ok(())
}
