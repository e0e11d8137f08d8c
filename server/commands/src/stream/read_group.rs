//! `XREADGROUP`.

use rondo_model::error::StreamError;
use rondo_shard::keys::Wait;
use rondo_store::stream::{Entry, StreamId};
use rondo_store::{Kind, Stream};
use smallvec::SmallVec;

use super::delivery::{GroupConsumer, ReadPass};
use super::groups::has_group;
use super::ids::{self, Ids};
use super::read::ReadOptions;
use super::replies;
use crate::prelude::*;

pub fn xreadgroup(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let now_ms = cx.now_ms();
    let options = ReadOptions::parse(args, now_ms, true)?;
    let (group, consumer) = options.names.ok_or(StreamError::GroupOptionMissing)?;
    let mut history_starts = SmallVec::<[_; 4]>::new();
    for (key, id) in options.keys.clone().zip(options.ids.clone()) {
        if !has_group(cx, key, group)? {
            return Err(StreamError::no_group_to_read(key, group).into());
        }
        history_starts.push(history_start(id)?);
    }

    let mut retry_ms = None;
    let streams = options.keys.clone().zip(history_starts);
    let has_entries = replies::streams(reply, streams, |reply, key, history_start| {
        let may_take = cx.may_take(key);
        let Some(mut stream) = cx.write::<Stream>(key)? else { return Ok(false) };
        GroupConsumer { key, group, consumer }.serve(&mut stream, now_ms, |pass| {
            if let Some(start) = history_start {
                reply_history(pass, start, options.count, reply);
                return true;
            }
            let has_entries = may_take && deliver(pass, &options, reply);
            pass.change_count += usize::from(has_entries);
            if may_take && !has_entries {
                retry_ms = retry_ms.into_iter().chain(next_claim_ms(pass, &options)).min();
            }
            has_entries
        })
    })?;
    if !has_entries && options.blocks {
        // The loss of the key or the group ends the wait too, with an error.
        let wait = Wait::new(options.keys, Kind::Stream, options.deadline_ms);
        cx.block(Wait { kind: None, retry_ms, ..wait }, reply);
    } else if !has_entries {
        reply.null_array();
    }
    Ok(())
}

/// Where to start among the consumer's pending entries, or `None` for `>`, which asks for new ones.
fn history_start(id: &[u8]) -> Result<Option<StreamId>> {
    match id {
        b">" => Ok(None),
        [mark @ (b'$' | b'+')] => Err(StreamError::IdMeaninglessInGroup(char::from(*mark)).into()),
        _ => Ok(ids::parse(id)?.successor()),
    }
}

fn reply_history(pass: &mut ReadPass, start: StreamId, count: usize, reply: &mut Reply) {
    let consumer = pass.group.consumer(pass.consumer).into_iter();
    let held = consumer.flat_map(|consumer| consumer.pending_ids(start..=StreamId::MAX));
    let ids: Ids = held.take(count).collect();
    reply.array(ids.len());
    for id in ids {
        if let Some(entry) = pass.entries.get(id) {
            replies::entry(reply, entry);
            pass.repeat(id);
        } else {
            reply.array(2);
            reply.bulk(id.text());
            reply.null_array();
        }
    }
}

/// Gives the consumer the idle entries that it may claim, then new ones. Tells if there were any.
fn deliver(pass: &mut ReadPass, options: &ReadOptions, reply: &mut Reply) -> bool {
    let (mark, entries) = (reply.mark(), pass.entries);
    let mut len = options.claim_idle_ms.map_or(0, |ms| claim(pass, ms, options.count, reply));
    let start = pass.group.progress.last_id.successor();
    let unread = start.into_iter().flat_map(|start| entries.range(start..=StreamId::MAX));
    for entry in unread.take(options.count - len) {
        pass.group.progress.advance(entry.id, entries);
        if !options.skips_pending_list {
            pass.assign(entry.id, pass.now_ms, 1);
        }
        match options.claim_idle_ms {
            Some(_) => reply_with_history(reply, entry, 0, 0),
            None => replies::entry(reply, entry),
        }
        len += 1;
    }
    if len > 0 {
        reply.prepend(mark, |reply| reply.array(len));
    }
    len > 0
}

fn claim(pass: &mut ReadPass, min_idle_ms: u64, count: usize, reply: &mut Reply) -> usize {
    let (entries, now_ms) = (pass.entries, pass.now_ms);
    let idle: Vec<_> = (pass.group.pending_by_time())
        .map(|(id, time_ms)| (id, now_ms.saturating_sub(time_ms)))
        .take_while(|(_, idle_ms)| *idle_ms >= min_idle_ms)
        .filter_map(|(id, idle_ms)| Some((entries.get(id)?, idle_ms)))
        .take(count)
        .collect();
    let len = idle.len();
    for (entry, idle_ms) in idle {
        let delivery_count = pass.delivery_count(entry.id);
        pass.assign(entry.id, now_ms, delivery_count.saturating_add(1));
        reply_with_history(reply, entry, idle_ms, delivery_count);
    }
    len
}

/// When the next pending entry will have been idle for long enough to claim.
fn next_claim_ms(pass: &ReadPass, options: &ReadOptions) -> Option<u64> {
    let min_idle_ms = options.claim_idle_ms.filter(|_| options.blocks)?;
    let mut pending = pass.group.pending_by_time();
    let (_, time_ms) = pending.find(|(id, _)| pass.entries.get(*id).is_some())?;
    Some(time_ms.saturating_add(min_idle_ms))
}

fn reply_with_history(reply: &mut Reply, entry: Entry, idle_ms: u64, delivery_count: u64) {
    reply.array(4);
    reply.bulk(entry.id.text());
    replies::fields(reply, entry.fields);
    reply.integer(idle_ms);
    reply.integer(delivery_count);
}
