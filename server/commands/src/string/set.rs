//! Storing whole strings.

use rondo_model::error::StringError;
use rondo_shard::keys::Deadline;
use rondo_store::{Contents, INLINE_MAX, Rope, Text};

use super::get::reply_string;
use super::options::{Options, OptionsOf};
use crate::common::deadline::{self, Time, Unit};
use crate::prelude::*;

pub const SET: Event = Event::new(EventClasses::STRING, "set");

/// A string to store. The chunks of a long one are shared with its effect.
pub enum NewString<'a> {
    Short(&'a [u8]),
    Long(Rope),
}

impl<'a> NewString<'a> {
    #[inline(always)]
    fn next(args: &mut Args<'a>) -> Self {
        match args.chunks() {
            Some(chunks) => NewString::Long(Rope::sharing(chunks)),
            None => args.bytes().into(),
        }
    }
}

impl<'a> From<&'a [u8]> for NewString<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        if bytes.len() > INLINE_MAX {
            NewString::Long(bytes.into())
        } else {
            NewString::Short(bytes)
        }
    }
}

pub fn set(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    match (args.key(), NewString::next(args)) {
        (key, NewString::Short(value)) if args.is_empty() => store(cx, key, value),
        (key, value) => return set_with_options(cx, key, value, args, reply),
    }
    reply.ok();
    Ok(())
}

#[inline(never)]
fn set_with_options(
    cx: &mut Keys,
    key: &[u8],
    value: NewString,
    args: &mut Args,
    reply: &mut Reply,
) -> Result<()> {
    let options = Options::parse(cx, args, OptionsOf::Set)?;
    let deadline = options.deadline(cx, args)?.unwrap_or(Deadline::Never);
    if options.gets {
        reply_string(cx, key, reply)?;
    }
    let is_allowed = allows(cx, key, &options)?;
    if is_allowed {
        store_until(cx, key, value, deadline);
    }
    match (options.gets, is_allowed) {
        (true, _) => {}
        (false, true) => reply.ok(),
        (false, false) => reply.null(),
    }
    Ok(())
}

pub fn setnx(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, value) = (args.key(), args.bytes());
    let is_missing = cx.existing(key).is_none();
    if is_missing {
        store(cx, key, value);
    }
    reply.integer(is_missing);
    Ok(())
}

pub fn setex(cx: &mut Keys, args: &mut Args, reply: &mut Reply, unit: Unit) -> Result<()> {
    let (key, time) = (args.key(), Time { unit, amount: args.bytes() });
    let deadline_ms = time.positive_deadline_ms(cx, args)?;
    store_until(cx, key, NewString::next(args), Deadline::AtMs(deadline_ms));
    reply.ok();
    Ok(())
}

pub fn getset(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, value) = (args.key(), args.bytes());
    reply_string(cx, key, reply)?;
    store_until(cx, key, value, Deadline::Never);
    Ok(())
}

pub fn mset(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let pairs = args.pairs()?;
    cx.prefetch(pairs.clone().map(|(key, _)| key));
    pairs.for_each(|(key, value)| store(cx, key, value));
    reply.ok();
    Ok(())
}

pub fn msetnx(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let pairs = args.pairs()?;
    let are_missing = pairs.clone().all(|(key, _)| cx.existing(key).is_none());
    if are_missing {
        pairs.for_each(|(key, value)| store(cx, key, value));
    }
    reply.integer(are_missing);
    Ok(())
}

pub fn msetex(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key_count = match args.integer_or::<i32>(StringError::KeyCount)? {
        ..=0 => Err(StringError::KeyCount),
        count if count as usize > args.len() / 2 => Err(StringError::PairCount),
        count => Ok(count as usize),
    }?;
    let pairs = Args::new(args.command(), args.split(key_count * 2)).pairs()?;
    let options = Options::parse(cx, args, OptionsOf::Msetex)?;
    let deadline = options.deadline(cx, args)?.unwrap_or(Deadline::Never);
    let is_allowed = options.must_exist.is_none_or(|must_exist| {
        pairs.clone().all(|(key, _)| cx.existing(key).is_some() == must_exist)
    });
    if is_allowed {
        // As in Redis, and unlike `SET`, this stores the keys even if the deadline has passed, and
        // publishes `expire` before `set`.
        for (key, value) in pairs {
            if let Deadline::AtMs(_) = deadline {
                cx.overwrite(key, Contents::Bytes(value), deadline, Event::EXPIRE);
                cx.notify(key, SET);
            } else {
                cx.overwrite(key, Contents::Bytes(value), deadline, SET);
            }
            propagate(cx, key, value.into(), deadline);
        }
    }
    reply.integer(is_allowed);
    Ok(())
}

fn allows(cx: &mut Keys, key: &[u8], options: &Options) -> Result<bool> {
    if options.must_exist.is_some_and(|must_exist| cx.existing(key).is_some() != must_exist) {
        return Ok(false);
    }
    match options.comparison {
        Some(comparison) if cx.existing(key).is_none() => comparison.holds(None),
        Some(comparison) => comparison.holds(cx.read_text(key)?),
        None => Ok(true),
    }
}

#[inline]
fn store(cx: &mut Keys, key: &[u8], value: &[u8]) {
    cx.overwrite(key, Contents::Bytes(value), Deadline::Never, SET);
}

pub fn store_until<'a>(
    cx: &mut Keys,
    key: &[u8],
    value: impl Into<NewString<'a>>,
    deadline: Deadline,
) {
    if matches!(deadline, Deadline::AtMs(deadline_ms) if deadline::has_passed(cx, deadline_ms)) {
        cx.count_expired(key);
        return deadline::expire_now(cx, key);
    }
    let value = value.into();
    let (contents, text) = match &value {
        NewString::Short(bytes) => (Contents::Bytes(bytes), Text::Bytes(bytes)),
        NewString::Long(rope) => (Contents::Value(rope.clone().into()), rope.text()),
    };
    cx.overwrite(key, contents, deadline, SET);
    if let Deadline::AtMs(_) = deadline {
        cx.notify(key, Event::EXPIRE);
    }
    propagate(cx, key, text, deadline);
}

/// Propagates a `SET` with no condition and an absolute deadline, whatever the command was.
pub fn propagate(cx: &mut Keys, key: &[u8], value: Text, deadline: Deadline) {
    cx.effect(|effect| {
        effect.arg("SET").arg(key).text(value);
        match deadline {
            Deadline::Never => {}
            Deadline::Keep => _ = effect.arg("KEEPTTL"),
            Deadline::AtMs(deadline_ms) => _ = effect.arg("PXAT").integer(deadline_ms),
        }
    });
}
