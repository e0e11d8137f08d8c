//! `XGROUP`: creating and removing groups and consumers.

use rondo_model::error::StreamError;
use rondo_shard::keys::Edit;
use rondo_store::stream::{Entries, Group, Progress, StreamId};
use rondo_store::{Garbage, Stream};

use super::{event, ids};
use crate::prelude::*;

pub const CONSUMER_CREATED: Event = event("xgroup-createconsumer");

/// Opens a stream that has the group `name`. As in Redis, the lookup counts as a read.
pub fn open_if_grouped<'e, 'a>(
    cx: &'e mut Keys<'a>,
    key: &'e [u8],
    name: &[u8],
) -> Result<Option<Edit<'e, 'a, Stream>>> {
    if has_group(cx, key, name)? { cx.write(key) } else { Ok(None) }
}

pub fn has_group(cx: &mut Keys, key: &[u8], name: &[u8]) -> Result<bool> {
    Ok(cx.read::<Stream>(key)?.is_some_and(|stream| stream.groups().get(name).is_some()))
}

/// The options that follow the id in `CREATE` and `SETID`.
#[derive(Default)]
struct Options {
    makes_stream: bool,
    read_count: Option<u64>,
}

impl Options {
    fn parse(cx: &Keys, args: &mut Args, allows_mkstream: bool) -> Result<Options> {
        let mut options = Options::default();
        while !args.is_empty() {
            if allows_mkstream && args.flag("MKSTREAM") {
                options.makes_stream = true;
            } else if args.len() > 1 && args.flag("ENTRIESREAD") {
                options.read_count = match args.integer()? {
                    // Redis may propagate a count that has overflowed, so a replay accepts it.
                    ..-1 if !cx.is_replayed() => return Err(StreamError::ReadCountNegative.into()),
                    count => count.try_into().ok(),
                };
            } else {
                return Err(args.wrong_subcommand());
            }
        }
        Ok(options)
    }

    fn progress(&self, last_id: StreamId, entries: &Entries) -> Progress {
        let read_count = self.read_count.map(|count| count.min(entries.added_count));
        Progress { last_id, read_count }
    }
}

pub fn create(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name, id, option_count) = (args.key(), args.bytes(), args.bytes(), args.len());
    let options = Options::parse(cx, args, true)?;
    let retention = cx.config().stream_idmp;
    let mut stream = if options.makes_stream { cx.write_or_create(key)? } else { open(cx, key)? };
    if option_count > 3 {
        return Err(args.wrong_subcommand());
    }
    let (entries, groups) = stream.parts_mut();
    let last_id = if id == b"$" { entries.last_id } else { ids::parse(id)? };
    groups.create(name, options.progress(last_id, entries)).ok_or(StreamError::GroupExists)?;
    let created = event("xgroup-create");
    if stream.is_new() {
        stream.configure(retention);
        stream.changed(created);
    } else {
        stream.changed_unnoticed(1);
        stream.notify(created);
    }
    reply.ok();
    Ok(())
}

pub fn set_id(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name, id, option_count) = (args.key(), args.bytes(), args.bytes(), args.len());
    let options = Options::parse(cx, args, false)?;
    let mut stream = open(cx, key)?;
    let (entries, groups) = stream.parts_mut();
    let group = groups.get_mut(name).ok_or_else(|| StreamError::no_group(key, name))?;
    if option_count > 2 {
        return Err(args.wrong_subcommand());
    }
    let last_id = if id == b"$" { entries.last_id } else { ids::parse_or_extreme(id, 0)? };
    group.progress = options.progress(last_id, entries);
    stream.changed_quietly(1);
    stream.notify(event("xgroup-setid"));
    reply.ok();
    Ok(())
}

pub fn destroy(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut stream = open(cx, args.key())?;
    let garbage = stream.groups_mut().destroy(args.bytes());
    reply.integer(garbage.is_some());
    if let Some(garbage) = garbage {
        stream.discard(garbage);
        stream.changed_quietly(1);
        stream.notify(event("xgroup-destroy"));
    }
    Ok(())
}

pub fn create_consumer(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name, now_ms) = (args.key(), args.bytes(), cx.now_ms());
    let mut stream = open(cx, key)?;
    let is_new = group_mut(&mut stream, key, name)?.create_consumer(args.bytes(), now_ms);
    if is_new {
        stream.changed_unnoticed(1);
        stream.notify(CONSUMER_CREATED);
    }
    reply.integer(is_new);
    Ok(())
}

pub fn delete_consumer(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name, mut garbage) = (args.key(), args.bytes(), Garbage::default());
    let mut stream = open(cx, key)?;
    let held_count = group_mut(&mut stream, key, name)?.remove_consumer(args.bytes(), &mut garbage);
    if held_count.is_some() {
        stream.discard(garbage);
        // No blocked read is woken, since running the consumer's own again would recreate it.
        stream.changed_unnoticed(1);
        stream.notify(event("xgroup-delconsumer"));
    }
    reply.integer(held_count.unwrap_or(0));
    Ok(())
}

fn open<'e, 'a>(cx: &'e mut Keys<'a>, key: &'e [u8]) -> Result<Edit<'e, 'a, Stream>> {
    Ok(cx.write(key)?.ok_or(StreamError::GroupNeedsKey)?)
}

fn group_mut<'s>(stream: &'s mut Stream, key: &[u8], name: &[u8]) -> Result<&'s mut Group> {
    Ok(stream.groups_mut().get_mut(name).ok_or_else(|| StreamError::no_group(key, name))?)
}
