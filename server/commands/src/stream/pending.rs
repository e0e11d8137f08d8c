//! Acknowledging and listing a group's pending entries.

use rondo_model::error::StreamError;
use rondo_shard::keys::Edit;
use rondo_store::Stream;
use rondo_store::stream::{Delivery, Group, StreamId};

use super::groups::open_if_grouped;
use super::ids;
use crate::prelude::*;

pub fn xack(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.key(), args.bytes());
    let Some(mut stream) = open_if_grouped(cx, key, name)? else {
        reply.integer(0);
        return Ok(());
    };
    let mut ids = ids::parse_all(args.rest())?;
    if let Some(group) = stream.groups_mut().get_mut(name) {
        ids.retain(|id| group.acknowledge(*id));
    }
    reply.integer(ids.len());
    if !ids.is_empty() {
        stream.changed_unnoticed(ids.len());
    }
    propagate_acknowledgements(&mut stream, key, name, ids.into_iter());
    Ok(())
}

/// Propagates that `ids`, if there are any, have left a group's pending list.
pub fn propagate_acknowledgements(
    stream: &mut Edit<Stream>,
    key: &[u8],
    group: &[u8],
    ids: impl ExactSizeIterator<Item = StreamId>,
) {
    if ids.len() > 0 {
        stream
            .effect(|effect| _ = effect.args([b"XACK", key, group]).args(ids.map(StreamId::text)));
    }
}

/// Which pending entries to list.
struct Selection<'a> {
    min_idle_ms: u64,
    start: StreamId,
    end: StreamId,
    count: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Selection<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self> {
        if !(3..=6).contains(&args.len()) {
            return Err(Error::Syntax);
        }
        let min_idle_ms = if args.flag("IDLE") { args.integer()?.max(0) as u64 } else { 0 };
        let (start, end, count) = (args.value()?, args.value()?, args.integer()?.max(0) as usize);
        let (start, end) = (ids::parse_start(start)?, ids::parse_end(end)?);
        Ok(Selection { min_idle_ms, start, end, count, consumer: args.optional() })
    }

    fn reply(&self, group: &Group, now_ms: u64, budget: &mut Budget, reply: &mut Reply) {
        let from_start = || self.start..=StreamId::MAX;
        let body = |reply: &mut Reply| match self.consumer.map(|name| group.consumer(name)) {
            None => self.list(group.pending(from_start()), now_ms, budget, reply),
            Some(Some(consumer)) => {
                self.list(group.pending_of(consumer, from_start()), now_ms, budget, reply)
            }
            Some(None) => 0,
        };
        reply.with_head(|reply, len| reply.array(len), body);
    }

    /// Returns how many it has written.
    fn list<'g>(
        &self,
        pending: impl Iterator<Item = (StreamId, &'g Delivery)>,
        now_ms: u64,
        budget: &mut Budget,
        reply: &mut Reply,
    ) -> usize {
        let chosen = pending
            .take_while(|(id, _)| *id <= self.end && budget.allows(work::LOOKUP_NS))
            .filter(|(_, delivery)| delivery.has_idled(self.min_idle_ms, now_ms));
        chosen.take(self.count).fold(0, |len, (id, delivery)| {
            reply.array(4);
            reply.bulk(id.text());
            reply.bulk(delivery.consumer.as_deref().unwrap_or_default());
            reply.integer(
                delivery.consumer.as_ref().map_or(-1, |_| delivery.idle_ms(now_ms) as i64),
            );
            reply.integer(delivery.count);
            len + 1
        })
    }
}

pub fn xpending(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name, now_ms) = (args.key(), args.bytes(), cx.now_ms());
    let selection = (!args.is_empty()).then(|| Selection::parse(args)).transpose()?;
    let mut budget = cx.budget();
    let group = cx.read::<Stream>(key)?.and_then(|stream| stream.groups().get(name));
    let group = group.ok_or_else(|| StreamError::no_key_or_group(key, name))?;
    match selection {
        Some(selection) => selection.reply(group, now_ms, &mut budget, reply),
        None => {
            budget.spend(group.consumer_count() * work::LOOKUP_NS)?;
            summarize(group, reply)
        }
    }
    budget.check()
}

fn summarize(group: &Group, reply: &mut Reply) {
    let ids = || group.pending(StreamId::MIN..=StreamId::MAX).map(|(id, _)| id.text());
    reply.array(4);
    reply.integer(group.pending_len());
    reply.bulk_or_null(ids().next());
    reply.bulk_or_null(ids().next_back());
    if group.pending_len() == 0 {
        return reply.null_array();
    }
    let holders = || group.consumers().filter(|(_, consumer)| consumer.pending_len() > 0);
    reply.array(holders().count());
    for (name, consumer) in holders() {
        reply.bulks([&**name, itoa::Buffer::new().format(consumer.pending_len()).as_bytes()]);
    }
}
