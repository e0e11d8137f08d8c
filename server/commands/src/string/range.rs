//! `STRLEN`, `GETRANGE`, `SETRANGE` and `APPEND`.

use std::ops::Range;

use rondo_model::error::StringError;
use rondo_shard::keys::Deadline;
use rondo_store::{Contents, Rope, Text};

use crate::prelude::*;

const APPEND: Event = Event::new(EventClasses::STRING, "append");
const SETRANGE: Event = Event::new(EventClasses::STRING, "setrange");

/// The indexes from `first` to `last`, which count from the end if they are negative.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: i64,
    pub last: i64,
}

impl Span {
    pub const WHOLE: Span = Span { first: 0, last: -1 };

    /// Whether both indexes are negative and in the wrong order. Redis then finds nothing, although
    /// [`Span::within`] could clamp both to the first element.
    pub fn is_backwards(self) -> bool {
        self.last < self.first && self.first < 0
    }

    /// As in Redis, an index that lies before the start means the first element.
    pub fn within(self, len: usize) -> Range<usize> {
        let resolve = |index: i64| match usize::try_from(index) {
            Ok(index) => index,
            Err(_) => len.saturating_sub(index.unsigned_abs() as usize),
        };
        let end = len.min(resolve(self.last) + 1);
        resolve(self.first).min(end)..end
    }
}

pub fn strlen(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.read_text(args.key())?.map_or(0, Text::len));
    Ok(())
}

pub fn getrange(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, span) = (args.key(), Span { first: args.integer()?, last: args.integer()? });
    let text = cx.read_text(key)?.unwrap_or_default();
    text.reply_range(if span.is_backwards() { 0..0 } else { span.within(text.len()) }, reply);
    Ok(())
}

pub fn append(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, suffix) = (args.key(), args.bytes());
    let max_len = cx.string_max_bytes();
    if let Some(mut rope) = cx.write::<Rope>(key)? {
        check_len(rope.len() + suffix.len(), max_len)?;
        rope.append(suffix);
        rope.changed(APPEND);
        reply.integer(rope.len());
        return Ok(());
    }
    cx.put(key, Contents::Bytes(suffix), Deadline::Never, APPEND);
    reply.integer(suffix.len());
    Ok(())
}

pub fn setrange(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, offset, bytes) = (args.key(), args.integer()?, args.bytes());
    let offset = usize::try_from(offset).map_err(|_| StringError::Offset)?;
    let old_len = cx.existing_text(key)?.map_or(0, Text::len);
    if bytes.is_empty() {
        reply.integer(old_len);
        return Ok(());
    }
    check_len(offset + bytes.len(), cx.string_max_bytes())?;
    let mut rope = cx.write_or_create::<Rope>(key)?;
    rope.write_at(offset, bytes);
    rope.changed(SETRANGE);
    reply.integer(rope.len());
    Ok(())
}

fn check_len(len: usize, max_len: usize) -> Result<()> {
    if len > max_len { Err(Error::StringTooLong) } else { Ok(()) }
}
