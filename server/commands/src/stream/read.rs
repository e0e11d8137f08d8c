//! Reading entries without a group, and the options that `XREAD` shares with `XREADGROUP`.

use rondo_model::command::EffectiveFlags;
use rondo_model::error::StreamError;
use rondo_resp::{Arguments, Requests};
use rondo_shard::keys::Wait;
use rondo_store::stream::StreamId;
use rondo_store::{Kind, Stream};
use smallvec::SmallVec;

use super::{ids, replies};
use crate::common::rows::READ;
use crate::prelude::*;

pub fn xlen(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.read::<Stream>(args.key())?.map_or(0, |stream| stream.entries().len()));
    Ok(())
}

pub fn xrange(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    range(cx, args, reply, false)
}

pub fn xrevrange(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    range(cx, args, reply, true)
}

fn range(cx: &mut Keys, args: &mut Args, reply: &mut Reply, is_reversed: bool) -> Result<()> {
    let (key, first, second) = (args.key(), args.bytes(), args.bytes());
    let (start, end) = if is_reversed { (second, first) } else { (first, second) };
    let ids = ids::parse_start(start)?..=ids::parse_end(end)?;
    let mut count = usize::MAX;
    while args.flag("COUNT") {
        count = args.integer()?.max(0) as usize;
    }
    args.finish()?;
    let budget = &mut cx.budget();
    match cx.read::<Stream>(key)? {
        None => reply.array(0),
        Some(_) if count == 0 => reply.null_array(),
        Some(stream) if is_reversed => {
            replies::entries(reply, stream, budget, |all| {
                all.range_reversed(ids.clone()).take(count)
            });
        }
        Some(stream) => {
            replies::entries(reply, stream, budget, |all| all.range(ids.clone()).take(count));
        }
    }
    budget.check()
}

#[derive(Default)]
pub struct ReadOptions<'a> {
    pub count: usize,
    pub blocks: bool,
    pub deadline_ms: Option<u64>,
    /// The group and the consumer.
    pub names: Option<(&'a [u8], &'a [u8])>,
    pub skips_pending_list: bool,
    pub claim_idle_ms: Option<u64>,
    pub keys: Arguments<'a>,
    pub ids: Arguments<'a>,
}

impl<'a> ReadOptions<'a> {
    pub fn parse(args: &mut Args<'a>, now_ms: u64, is_for_group: bool) -> Result<Self> {
        let mut options = ReadOptions { count: usize::MAX, ..ReadOptions::default() };
        let group_flag = |args: &mut Args, word, value_count| {
            let is_given = args.len() > value_count && args.flag(word);
            if is_given && !is_for_group {
                return Err(StreamError::OptionNeedsGroup(word));
            }
            Ok(is_given)
        };
        while !(args.len() > 1 && args.flag("STREAMS")) {
            if args.flag("COUNT") {
                options.count = replies::count_or_all(args.integer()?);
            } else if args.flag("BLOCK") {
                (options.blocks, options.deadline_ms) = (true, args.timeout_ms(now_ms)?);
            } else if group_flag(args, "GROUP", 2)? {
                options.names = Some((args.bytes(), args.bytes()));
            } else if group_flag(args, "CLAIM", 1)? {
                let idle_ms = u64::try_from(args.integer_or::<i64>(StreamError::IdleNotInteger)?);
                options.claim_idle_ms = Some(idle_ms.map_err(|_| StreamError::IdleNegative)?);
            } else if group_flag(args, "NOACK", 0)? {
                options.skips_pending_list = true;
            } else {
                return Err(Error::Syntax);
            }
        }
        match args.len() % 2 {
            0 => Ok(ReadOptions { keys: args.split(args.len() / 2), ids: args.rest(), ..options }),
            _ if is_for_group => Err(StreamError::UnbalancedGroupRead.into()),
            _ => Err(StreamError::UnbalancedRead.into()),
        }
    }
}

/// Finds the keys by stepping over each option, since a group or a consumer may be called
/// `STREAMS`.
pub fn find_keys<'a>(mut request: Arguments<'a>, visit: &mut dyn FnMut(&'a [u8], KeyFlags)) {
    const VALUE_COUNTS: [(&[u8], usize); 5] =
        [(b"COUNT", 1), (b"BLOCK", 1), (b"CLAIM", 1), (b"GROUP", 2), (b"NOACK", 0)];
    request.next();
    while let Some(word) = request.next() {
        if word.eq_ignore_ascii_case(b"STREAMS") && request.len().is_multiple_of(2) {
            return request.split_front(request.len() / 2).for_each(|key| visit(key, READ));
        }
        let known = VALUE_COUNTS.iter().find(|(option, _)| word.eq_ignore_ascii_case(option));
        let Some((_, value_count)) = known else { return };
        request.split_front(*value_count);
    }
}

/// A read can block only with `BLOCK`. Without it, the read need not break up a pipeline, and later
/// writes to its keys need no loan. A key that is named `BLOCK` just loses these savings.
pub fn inspect(mut request: Arguments, mut flags: Flags) -> EffectiveFlags {
    flags.set(Flags::BLOCKING, request.any(|word| word.eq_ignore_ascii_case(b"BLOCK")));
    EffectiveFlags { keeps_to_its_keys: true, flags }
}

pub fn xread(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut given = args.clone();
    let options = ReadOptions::parse(args, cx.now_ms(), false)?;
    // For each stream its cursor, and the id after that if there is an entry to read.
    let cursors = (options.keys.clone().zip(options.ids.clone()))
        .map(|(key, id)| {
            let stream = cx.read::<Stream>(key)?;
            let cursor = cursor(stream, id)?;
            let last = stream.and_then(|stream| stream.entries().last());
            Ok((cursor, cursor.successor().filter(|_| last.is_some_and(|last| last.id > cursor))))
        })
        .collect::<Result<SmallVec<[_; 4]>>>()?;

    let ready_count = cursors.iter().filter(|(_, next)| next.is_some()).count();
    if ready_count > 0 {
        replies::stream_count(reply, ready_count);
    }
    let budget = &mut cx.budget();
    for (key, (_, next)) in options.keys.clone().zip(&cursors) {
        if let Some((stream, start)) = cx.read::<Stream>(key)?.zip(*next) {
            replies::stream_name(reply, key);
            let ids = || start..=StreamId::MAX;
            replies::entries(reply, stream, budget, |all| all.range(ids()).take(options.count));
        }
    }
    if ready_count > 0 {
        return budget.check();
    }
    if !options.blocks {
        reply.null_array();
        return Ok(());
    }

    // The command runs again when it is woken, so `$` is replaced with the id that it means now.
    let mut arguments: Requests = given.split(given.len() - cursors.len()).collect();
    for (id, (cursor, _)) in options.ids.zip(cursors) {
        let text = cursor.text();
        arguments.push(if id == b"$" { text.as_ref() } else { id });
    }
    let wait = Wait::new(options.keys, Kind::Stream, options.deadline_ms);
    cx.block(Wait { arguments: Some(arguments), ..wait }, reply);
    Ok(())
}

/// The id after which to read.
fn cursor(stream: Option<&Stream>, id: &[u8]) -> Result<StreamId> {
    let entries = stream.map(Stream::entries);
    match id {
        b"$" => Ok(entries.map(|entries| entries.last_id).unwrap_or_default()),
        b"+" => {
            Ok(entries.and_then(|entries| entries.last()?.id.predecessor()).unwrap_or_default())
        }
        b">" => Err(StreamError::IdNeedsGroup.into()),
        _ => ids::parse(id),
    }
}
