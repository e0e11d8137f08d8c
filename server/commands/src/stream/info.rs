//! `XINFO`.

use std::ops::RangeInclusive;

use rondo_model::error::StreamError;
use rondo_store::Stream;
use rondo_store::stream::{Consumer, Entries, Group, StreamId};

use super::replies;
use crate::prelude::*;

const ALL_IDS: RangeInclusive<StreamId> = StreamId::MIN..=StreamId::MAX;
const DEFAULT_FULL_COUNT: usize = 10;

const COMMON_FIELD_COUNT: usize = 13;

pub fn stream(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (now_ms, budget) = (cx.now_ms(), cx.budget());
    let stream = cx.read::<Stream>(args.key())?.ok_or(Error::NoSuchKey)?;
    if args.is_empty() {
        describe_briefly(stream, now_ms, reply);
        return Ok(());
    }
    let count = match (args.flag("FULL"), args.len()) {
        (true, 0) => DEFAULT_FULL_COUNT,
        (true, 2) if args.flag("COUNT") => match args.integer()? {
            ..0 => DEFAULT_FULL_COUNT,
            count => replies::count_or_all(count),
        },
        _ => return Err(args.wrong_subcommand()),
    };
    let len = stream.entries().len();
    let groups = stream.groups().iter();
    let item_count: usize =
        groups.map(|(_, group)| 1 + group.pending_len() + group.consumer_count()).sum();
    let entries_ns = work::of_elements(stream, len, count.min(len), work::BUILD_NS);
    budget.spend(entries_ns + item_count * work::BUILD_NS)?;
    describe_fully(stream, now_ms, count, reply);
    Ok(())
}

pub fn groups(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (budget, stream) = (cx.budget(), cx.read::<Stream>(args.key())?.ok_or(Error::NoSuchKey)?);
    budget.spend(stream.groups().len() * work::BUILD_NS)?;
    reply.array(stream.groups().len());
    for (name, group) in stream.groups().iter() {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").integer(group.consumer_count());
        field(reply, "pending").integer(group.pending_len());
        progress_fields(group, stream.entries(), reply);
    }
    Ok(())
}

pub fn consumers(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name, now_ms) = (args.key(), args.bytes(), cx.now_ms());
    let (budget, stream) = (cx.budget(), cx.read::<Stream>(key)?.ok_or(Error::NoSuchKey)?);
    let group = stream.groups().get(name).ok_or_else(|| StreamError::no_group(key, name))?;
    budget.spend(group.consumer_count() * work::BUILD_NS)?;
    reply.array(group.consumer_count());
    for (name, consumer) in group.consumers() {
        reply.map(4);
        field(reply, "name").bulk(name);
        field(reply, "pending").integer(consumer.pending_len());
        field(reply, "idle").integer(now_ms.saturating_sub(consumer.seen_ms));
        let inactive_ms = consumer.active_ms.map(|active_ms| now_ms.saturating_sub(active_ms));
        field(reply, "inactive").integer(inactive_ms.map_or(-1, i128::from));
    }
    Ok(())
}

fn describe_briefly(stream: &Stream, now_ms: u64, reply: &mut Reply) {
    let entries = stream.entries();
    reply.map(COMMON_FIELD_COUNT + 3);
    common_fields(stream, now_ms, reply);
    field(reply, "groups").integer(stream.groups().len());
    for (name, entry) in [("first-entry", entries.first()), ("last-entry", entries.last())] {
        match entry {
            Some(entry) => replies::entry(field(reply, name), entry),
            None => field(reply, name).null(),
        }
    }
}

/// Lists up to `count` entries of the stream, and of each pending list.
fn describe_fully(stream: &Stream, now_ms: u64, count: usize, reply: &mut Reply) {
    let entries = stream.entries();
    reply.map(COMMON_FIELD_COUNT + 2);
    common_fields(stream, now_ms, reply);
    let budget = &mut { Budget::UNLIMITED };
    replies::entries(field(reply, "entries"), stream, budget, |all| all.range(ALL_IDS).take(count));
    field(reply, "groups").array(stream.groups().len());
    for (name, group) in stream.groups().iter() {
        reply.map(8);
        field(reply, "name").bulk(name);
        progress_fields(group, entries, reply);
        field(reply, "pel-count").integer(group.pending_len());
        field(reply, "nacked-count").integer(group.released().count());
        field(reply, "pending").array(group.pending_len().min(count));
        for (id, delivery) in group.pending(ALL_IDS).take(count) {
            reply.array(4);
            reply.bulk(id.text());
            reply.bulk(delivery.consumer.as_deref().unwrap_or_default());
            reply.integer(delivery.time_ms);
            reply.integer(delivery.count);
        }
        field(reply, "consumers").array(group.consumer_count());
        for (name, consumer) in group.consumers() {
            describe_consumer(group, name, consumer, count, reply);
        }
    }
}

fn describe_consumer(
    group: &Group,
    name: &[u8],
    consumer: &Consumer,
    count: usize,
    reply: &mut Reply,
) {
    reply.map(5);
    field(reply, "name").bulk(name);
    field(reply, "seen-time").integer(consumer.seen_ms);
    field(reply, "active-time").integer(consumer.active_ms.map_or(-1, i128::from));
    field(reply, "pel-count").integer(consumer.pending_len());
    field(reply, "pending").array(consumer.pending_len().min(count));
    for (id, delivery) in group.pending_of(consumer, ALL_IDS).take(count) {
        reply.array(3);
        reply.bulk(id.text());
        reply.integer(delivery.time_ms);
        reply.integer(delivery.count);
    }
}

fn common_fields(stream: &Stream, now_ms: u64, reply: &mut Reply) {
    let entries = stream.entries();
    field(reply, "length").integer(entries.len());
    field(reply, "radix-tree-keys").integer(entries.node_count());
    // Rondo's index is not a radix tree, so this reports one node for each block of entries, and a
    // root.
    field(reply, "radix-tree-nodes").integer(entries.node_count() + 1);
    field(reply, "last-generated-id").bulk(entries.last_id.text());
    field(reply, "max-deleted-entry-id").bulk(entries.max_deleted_id.text());
    field(reply, "entries-added").integer(entries.added_count);
    field(reply, "recorded-first-entry-id").bulk(entries.first_id().text());
    let mut producers = stream.producers().cloned().unwrap_or_default();
    producers.forget_expired(now_ms, usize::MAX);
    field(reply, "idmp-duration").integer(producers.retention().duration_s);
    field(reply, "idmp-maxsize").integer(producers.retention().max_len);
    field(reply, "pids-tracked").integer(producers.iter().len());
    field(reply, "iids-tracked").integer(producers.iid_count());
    field(reply, "iids-added").integer(producers.added_count);
    field(reply, "iids-duplicates").integer(producers.duplicate_count);
}

fn progress_fields(group: &Group, entries: &Entries, reply: &mut Reply) {
    let progress = group.progress;
    field(reply, "last-delivered-id").bulk(progress.last_id.text());
    let read_count = progress.read_count.map(i128::from);
    for (name, count) in
        [("entries-read", read_count), ("lag", progress.lag(entries).map(i128::from))]
    {
        match count {
            Some(count) => field(reply, name).integer(count),
            None => field(reply, name).null(),
        }
    }
}

/// Writes the name of a field, whose value is to follow.
fn field<'r, 'a>(reply: &'r mut Reply<'a>, name: &str) -> &'r mut Reply<'a> {
    reply.bulk(name);
    reply
}
