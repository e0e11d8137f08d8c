//! The shards' side of a load: taking in a snapshot's keys, and running a stream's commands.

use rondo_rdb::{Decoder, Record};
use rondo_shard::keys::{FreeReason, KeyLocation};

use super::{
    LoadError, LoadOptions, RecordBatch, RecordError, RecordErrorKind, RecordedCall,
    ReplayObserver, ShardKeys,
};
use crate::prelude::*;
use crate::scripts::HasPrograms;
use crate::{AllShards, Context};

/// Enough lookups to overlap their cache misses.
const PREFETCHED_KEYS: usize = 32;

impl AllShards<'_, '_> {
    /// Lets `load` fill the shards, after emptying them of keys and functions if it `flushes`.
    /// None of it is propagated.
    pub fn reloading<T>(&mut self, flushes: bool, load: impl FnOnce(&mut Self) -> T) -> T {
        let call = self.call;
        if flushes {
            let is_lazy = self.settings().is_replica().then_some(self.config().replica_lazy_flush);
            self.flush(None, is_lazy);
            self.forget_migrations();
            self.change_settings(|settings| settings.programs_mut().libraries.flush());
        }
        let outcome = load(self);
        self.call = call;
        outcome
    }

    pub(crate) fn load_library(&mut self, source: &[u8], replaces: bool) -> Result<()> {
        let library = self.compile_library(source)?;
        let libraries = self.settings().programs().libraries.with(&library, replaces)?;
        self.change_settings(|settings| settings.programs_mut().libraries = libraries);
        Ok(())
    }
}

impl Context<'_> {
    pub(crate) fn load_keys(&mut self, shard_keys: &ShardKeys) -> Result<(), LoadError> {
        let local_index = self.local_index(shard_keys.shard).expect("the task has its shard");
        let mut decoder = Decoder::new(self.limits());
        self.nested(|cx| {
            for indexes in shard_keys.indexes.chunks(PREFETCHED_KEYS) {
                let records = indexes.iter().map(|&index| shard_keys.batch.record(index));
                let mut hashes = [KeyHash::default(); PREFETCHED_KEYS];
                for (record, hash) in records.clone().zip(&mut hashes) {
                    let db = cx.database_of(&record)?;
                    let table = cx.shards[local_index].database(db);
                    *hash = table.hash(record.key);
                    table.bucket_lines(*hash).prefetch();
                }
                let mut loaded_count = 0;
                for (record, hash) in records.zip(hashes) {
                    let place = KeyLocation { key: record.key, local_index, hash };
                    if cx.load_key(place, record, &mut decoder, shard_keys.options)? {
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
    fn database_of(&self, record: &Record) -> Result<usize, LoadError> {
        let (db, count) = (record.db, self.config().databases);
        if db < count as u64 {
            Ok(db as usize)
        } else {
            Err(LoadError::NoSuchDatabase { db, count })
        }
    }

    /// Returns whether the key was stored, which it is not if it is empty or has expired.
    #[inline]
    fn load_key(
        &mut self,
        place: KeyLocation,
        record: Record,
        decoder: &mut Decoder,
        options: LoadOptions,
    ) -> Result<bool, LoadError> {
        let is_expired = record.deadline_ms.is_some_and(|deadline_ms| deadline_ms < self.now_ms);
        let contents = record.decode(decoder)?.filter(|_| options.keeps_expired || !is_expired);
        let Some(contents) = contents else { return Ok(false) };
        self.db = record.db as usize;
        if let Some(slot) = self.keyspace(place).find(place.hash, place.key) {
            if !options.merges {
                return Err(record.duplicate_error().into());
            }
            self.erase(place, slot, FreeReason::Replacement);
        }
        let slot = self.insert(place, contents, record.deadline_ms);
        self.note_loaded(place, slot, record.usage);
        let due_ms = self.keyspace(place).entry(slot).due_ms();
        self.shards[place.local_index].note_due(due_ms);
        self.tell_observers(place, false);
        Ok(true)
    }

    /// Runs some calls of a record batch, which has a round of its own if anything is propagated.
    pub(crate) fn replay(
        &mut self,
        batch: &RecordBatch,
        indexes: &[usize],
        is_tail: bool,
        targets: Targets,
        observer: &dyn ReplayObserver,
    ) {
        let expiry_clock_ms = std::mem::take(&mut self.expiry_clock_ms);
        let mut replies = Output::default();
        for (number, &index) in indexes.iter().enumerate() {
            let call = &batch.calls[index];
            if number % PREFETCHED_KEYS == 0 {
                let ahead = indexes[number..].iter().map(|&index| &batch.calls[index]);
                let key = |call: &RecordedCall| batch.request(call).get(call.command.first_key?);
                self.nested(|cx| {
                    cx.select(call.db);
                    cx.prefetch(ahead.map(|call| key(call).unwrap_or_default()));
                });
            }
            if !targets.is_empty() {
                self.position.index = call.record | if is_tail { Position::TAIL } else { 0 };
                self.position.piece = index as u32 + 1;
            }
            self.replay_call(batch, call, targets, &mut replies);
            if error_in(&replies).is_some()
                && !batch.is_from_master
                && self.remove_expired_keys(batch, call)
            {
                replies.clear();
                self.replay_call(batch, call, targets, &mut replies);
            }
            if let Some(error) = error_in(&replies) {
                let kind = RecordErrorKind::Failed { command: call.command.name, error };
                observer.note_failure(RecordError { offset: call.offset, kind });
                break;
            }
            replies.clear();
        }
        self.expiry_clock_ms = expiry_clock_ms;
    }

    /// A writable replica may have recorded a write over an expired key of another type, with no
    /// `DEL` before it. Returns whether the call has such keys.
    #[cold]
    fn remove_expired_keys(&mut self, batch: &RecordBatch, call: &RecordedCall) -> bool {
        let mut has_removed = false;
        self.nested(|cx| {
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
        &mut self,
        batch: &RecordBatch,
        call: &RecordedCall,
        targets: Targets,
        replies: &mut Output,
    ) {
        self.notice_returning_slot(call.command, batch.request(call));
        let mut arguments = batch.request(call);
        arguments.split_front(call.command.depth);
        let reply = &mut Reply::new(replies, Protocol::Resp2);
        self.nested(|cx| {
            (cx.db, cx.targets) = (call.db, targets);
            cx.invoke(call.command, || None, arguments, true, reply);
        });
    }
}

/// The text of a reply that is an error, fit for one line of a log.
#[inline]
fn error_in(reply: &Output) -> Option<String> {
    let error = reply.slices().next()?.strip_prefix(b"-")?;
    Some(String::from_utf8_lossy(error.trim_ascii_end()).replace(char::is_control, " "))
}
