//! The shards' side of a load: taking in a snapshot's keys, and running a stream's commands.

use rondo_rdb::{Decoder, Record};
use rondo_shard::keys::{FreeReason, KeyLocation};

use crate::prelude::*;
use crate::{
    LoadError, LoadOptions, RecordBatch, RecordError, RecordErrorKind, RecordedCall,
    ReplayObserver, ShardKeys,
};
use rondo_engine::Context;

/// Enough lookups to overlap their cache misses.
const PREFETCHED_KEYS: usize = 32;

pub(crate) fn load_keys(cx: &mut Context, shard_keys: &ShardKeys) -> Result<(), LoadError> {
    let local_index = cx.local_index(shard_keys.shard).expect("the task has its shard");
    let mut decoder = Decoder::new(cx.limits());
    cx.nested(|cx| {
        for indexes in shard_keys.indexes.chunks(PREFETCHED_KEYS) {
            let records = indexes.iter().map(|&index| shard_keys.batch.record(index));
            let mut hashes = [KeyHash::default(); PREFETCHED_KEYS];
            for (record, hash) in records.clone().zip(&mut hashes) {
                let db = database_of(cx, &record)?;
                let table = cx.shards[local_index].database(db);
                *hash = table.hash(record.key);
                table.bucket_lines(*hash).prefetch();
            }
            let mut loaded_count = 0;
            for (record, hash) in records.zip(hashes) {
                let place = KeyLocation { key: record.key, local_index, hash };
                if load_key(cx, place, record, &mut decoder, shard_keys.options)? {
                    loaded_count += 1;
                }
            }
            shard_keys.counts.loaded.add(loaded_count);
            shard_keys.counts.expired.add(indexes.len() - loaded_count);
        }
        Ok(())
    })
}

#[inline]
fn database_of(cx: &Context, record: &Record) -> Result<usize, LoadError> {
    let (db, count) = (record.db, cx.config().databases);
    if db < count as u64 { Ok(db as usize) } else { Err(LoadError::NoSuchDatabase { db, count }) }
}

/// Returns whether the key was stored, which it is not if it is empty or has expired.
#[inline]
fn load_key(
    cx: &mut Context,
    place: KeyLocation,
    record: Record,
    decoder: &mut Decoder,
    options: LoadOptions,
) -> Result<bool, LoadError> {
    let is_expired = record.deadline_ms.is_some_and(|deadline_ms| deadline_ms < cx.now_ms);
    let contents = record.decode(decoder)?.filter(|_| options.keeps_expired || !is_expired);
    let Some(contents) = contents else { return Ok(false) };
    cx.db = record.db as usize;
    if let Some(slot) = cx.keyspace(place).find(place.hash, place.key) {
        if !options.merges {
            return Err(record.duplicate_error().into());
        }
        cx.erase(place, slot, FreeReason::Replacement);
    }
    let slot = cx.insert(place, contents, record.deadline_ms);
    cx.note_loaded(place, slot, record.usage);
    let due_ms = cx.keyspace(place).entry(slot).due_ms();
    cx.shards[place.local_index].note_due(due_ms);
    cx.tell_observers(place, false);
    Ok(true)
}

/// Runs some calls of a record batch, which has a round of its own if anything is propagated.
pub(crate) fn run_calls(
    cx: &mut Context,
    batch: &RecordBatch,
    indexes: &[usize],
    is_tail: bool,
    targets: Targets,
    observer: &dyn ReplayObserver,
) {
    let expiry_clock_ms = std::mem::take(&mut cx.expiry_clock_ms);
    let mut replies = Output::default();
    for (number, &index) in indexes.iter().enumerate() {
        let call = &batch.calls[index];
        if number % PREFETCHED_KEYS == 0 {
            let ahead = indexes[number..].iter().map(|&index| &batch.calls[index]);
            let key = |call: &RecordedCall| batch.request(call).get(call.command.first_key?);
            cx.nested(|cx| {
                cx.select(call.db);
                cx.prefetch(ahead.map(|call| key(call).unwrap_or_default()));
            });
        }
        if !targets.is_empty() {
            cx.position.index = call.record | if is_tail { Position::TAIL } else { 0 };
            cx.position.piece = index as u32 + 1;
        }
        replay_call(cx, batch, call, targets, &mut replies);
        if error_in(&replies).is_some()
            && !batch.is_from_master
            && remove_expired_keys(cx, batch, call)
        {
            replies.clear();
            replay_call(cx, batch, call, targets, &mut replies);
        }
        if let Some(error) = error_in(&replies) {
            let kind = RecordErrorKind::Failed { command: call.command.name, error };
            observer.note_failure(RecordError { offset: call.offset, kind });
            break;
        }
        replies.clear();
    }
    cx.expiry_clock_ms = expiry_clock_ms;
}

/// A writable replica may have recorded a write over an expired key of another type, with no
/// `DEL` before it. Returns whether the call has such keys.
#[cold]
fn remove_expired_keys(cx: &mut Context, batch: &RecordBatch, call: &RecordedCall) -> bool {
    let mut has_removed = false;
    cx.nested(|cx| {
        cx.select(call.db);
        call.command.for_each_key(batch.request(call), |key, _| {
            let deadline_ms = cx.inspect(key).and_then(|entry| entry.deadline_ms());
            if deadline_ms.is_some_and(|deadline_ms| deadline_ms < cx.now_ms) {
                has_removed |= cx.remove(key, FreeReason::Expiry);
            }
        });
    });
    has_removed
}

fn replay_call(
    cx: &mut Context,
    batch: &RecordBatch,
    call: &RecordedCall,
    targets: Targets,
    replies: &mut Output,
) {
    cx.notice_returning_slot(call.command, batch.request(call));
    let mut arguments = batch.request(call);
    arguments.split_front(call.command.depth);
    let reply = &mut Reply::new(replies, Protocol::Resp2);
    cx.nested(|cx| {
        (cx.db, cx.targets) = (call.db, targets);
        cx.invoke(call.command, || None, arguments, true, reply);
    });
}

/// The text of a reply that is an error, fit for one line of a log.
#[inline]
fn error_in(reply: &Output) -> Option<String> {
    let error = reply.slices().next()?.strip_prefix(b"-")?;
    Some(String::from_utf8_lossy(error.trim_ascii_end()).replace(char::is_control, " "))
}
