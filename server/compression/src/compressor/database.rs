//! One shard's part of one database: when it is sampled, and the walk that follows a new model.

use std::sync::{Arc, OnceLock};

use rondo_store::{Keyspace, Slot};

use super::{Conditions, Observer, VALUE_EFFORT, VISIT_EFFORT, next_slots};
use crate::model::Model;
use crate::review::Verdict;
use crate::sample::Sample;
use crate::trainer::{Job, SharedModel};
use crate::value_kind::ValueKind;
use crate::{Mode, is_worthwhile};

/// A sample of this size tells whether a model still fits. Training needs a full one, which has a
/// sixth of the bytes that the database takes.
const SMALL_SAMPLE_BYTES: usize = 128 * 1024;
const FULL_SAMPLE_MAX_BYTES: usize = 4 << 20;
const FULL_SAMPLE_DIVISOR: usize = 6;
/// Reviews are at least this many written bytes apart. That doubles with each one that changes
/// nothing, so data that is settled, or does not compress, costs next to nothing.
const INTERVAL_LEAST_BYTES: usize = 64 * 1024;
const INTERVAL_DOUBLINGS_MAX: u32 = 10;
/// Under [`Mode::Forced`], both the interval and the sample.
const FORCED_BYTES: usize = 2048;

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    Due {
        is_full: bool,
    },
    Sampling(Job),
    Submitted(Arc<OnceLock<Verdict>>),
}

#[derive(Default)]
pub struct Database {
    shared: Option<Arc<SharedModel>>,
    model: Arc<Model>,
    compresses: bool,
    stage: Stage,
    /// What has been written since the last sample, and at how much the next one is due.
    written_bytes: usize,
    due_bytes: usize,
    kept_count: u32,
    /// Where the walk goes on that compresses each value as the model says.
    walk_cursor: Option<u64>,
}

impl Database {
    /// For keys that were there before compression was turned on.
    pub fn of(keyspace: &Keyspace) -> Self {
        Database { written_bytes: plain_bytes(keyspace), ..Database::default() }
    }

    /// Whether the model compresses any kind of value.
    #[inline]
    pub fn compresses(&self) -> bool {
        self.compresses
    }

    pub fn awaits_review(&self) -> bool {
        !matches!(self.stage, Stage::Idle)
    }

    /// Returns whether there may be work to do now.
    #[inline]
    pub fn note_written(&mut self, bytes: usize) -> bool {
        self.written_bytes += bytes;
        self.written_bytes >= self.due_bytes
    }

    /// Starts to follow the model that all shards share, unless it does already.
    pub fn join(&mut self, shared: impl FnOnce() -> Arc<SharedModel>) {
        if self.shared.is_none() {
            self.shared = Some(shared());
            self.follow_review();
        }
    }

    /// Takes in what the trainer has done. Returns whether there may be work to do now.
    pub fn follow_review(&mut self) -> bool {
        let Some(shared) = &self.shared else { return true };
        // The verdict is read first, so the model is no older than it.
        if let Stage::Submitted(verdict) = &self.stage
            && let Some(&verdict) = verdict.get()
        {
            (self.stage, self.kept_count) = match verdict {
                Verdict::Kept => (Stage::Idle, INTERVAL_DOUBLINGS_MAX.min(self.kept_count + 1)),
                Verdict::Changed => (Stage::Idle, 0),
                Verdict::NeedsFullSample => (Stage::Due { is_full: true }, self.kept_count),
            };
            self.due_bytes = 0;
        }
        let old = std::mem::replace(&mut self.model, shared.get());
        self.compresses = self.model.codecs().next().is_some();
        if old.generation != self.model.generation {
            self.walk_cursor = Some(0);
        }
        self.walk_cursor.is_some() || self.due_bytes == 0 || matches!(self.stage, Stage::Due { .. })
    }

    /// Asks for a review after fewer writes than bring one at once. Returns whether one is due.
    pub fn inspect(&mut self, keyspace: &Keyspace) -> bool {
        if !self.awaits_review() && self.written_bytes > plain_bytes(keyspace) / 16 {
            self.stage = Stage::Due { is_full: false };
        }
        matches!(self.stage, Stage::Due { .. })
    }

    /// Goes on until `effort` is spent, and returns whether nothing is left to do for now.
    pub fn advance(
        &mut self,
        db: usize,
        keyspace: &mut Keyspace,
        now: &Conditions,
        rng: &mut fastrand::Rng,
        effort: &mut usize,
        observer: &mut Observer,
    ) -> bool {
        self.plan_review(keyspace, now, rng);
        if let Stage::Sampling(job) = &mut self.stage {
            if !job.sample.advance(keyspace, now.mode, effort) {
                return false;
            }
            let submitted = Stage::Submitted(Arc::clone(&job.verdict));
            match std::mem::replace(&mut self.stage, submitted) {
                Stage::Sampling(job) if now.mode == Mode::Forced => now.trainer.force(job),
                Stage::Sampling(job) => now.trainer.submit(job),
                _ => {}
            }
            self.follow_review();
        }
        while *effort > 0
            && let Some(mut cursor) = self.walk_cursor
        {
            let mut cost = VISIT_EFFORT;
            for slot in next_slots(keyspace, &mut cursor) {
                let is_queued = keyspace.entry(slot).is_queued();
                cost += if is_queued {
                    VISIT_EFFORT
                } else {
                    self.compress(db, keyspace, slot, now, observer)
                };
            }
            *effort = effort.saturating_sub(cost);
            self.walk_cursor = (cursor != 0).then_some(cursor);
        }
        self.walk_cursor.is_none()
    }

    /// Begins a sample if one is due: while the data grows, each time that it has doubled.
    fn plan_review(&mut self, keyspace: &Keyspace, now: &Conditions, rng: &mut fastrand::Rng) {
        let is_forced = now.mode == Mode::Forced;
        if !self.awaits_review() {
            self.due_bytes = match is_forced {
                true if self.compresses => FORCED_BYTES,
                true => 1,
                false => (plain_bytes(keyspace) / 2).max(INTERVAL_LEAST_BYTES << self.kept_count),
            };
            if self.written_bytes < self.due_bytes {
                return;
            }
            self.stage = Stage::Due { is_full: false };
        }
        self.due_bytes = usize::MAX;
        let (&Stage::Due { is_full }, Some(shared)) = (&self.stage, &self.shared) else { return };
        let permit = is_full.then(|| now.trainer.full_sample_permit()).flatten();
        let wanted_bytes = match permit {
            Some(_) => (keyspace.heap_bytes() * now.shard_count / FULL_SAMPLE_DIVISOR)
                .clamp(SMALL_SAMPLE_BYTES, FULL_SAMPLE_MAX_BYTES),
            None if is_full => {
                // The shard that has the permit is likely to mend what this one has found.
                self.stage = Stage::Due { is_full: false };
                return;
            }
            None if is_forced => FORCED_BYTES,
            None => SMALL_SAMPLE_BYTES,
        };
        self.stage = Stage::Sampling(Job {
            model: Arc::downgrade(shared),
            sample: Sample::new(wanted_bytes, rng),
            permit,
            shard_count: now.shard_count,
            written_bytes: std::mem::take(&mut self.written_bytes),
            verdict: Arc::default(),
        });
    }

    /// Puts a value in the form that the model wants, and returns the effort that it took.
    pub fn compress(
        &self,
        db: usize,
        keyspace: &mut Keyspace,
        slot: Slot,
        now: &Conditions,
        observer: &mut Observer,
    ) -> usize {
        let entry = keyspace.entry(slot);
        let is_taken = entry.is_compressed() || now.mode.takes(entry).is_some();
        let Some(plain) = is_taken.then(|| keyspace.plain(entry)).flatten() else {
            return VISIT_EFFORT;
        };
        let old = keyspace.dictionary_of(entry);
        let reading_effort = VISIT_EFFORT + old.map_or(0, |_| plain.len() / 4);
        // A value that is compressed already moves on in any case, so that its dictionary can go.
        let codec = self.model.codec(Some(ValueKind::of(entry, &plain)));
        let codec = codec.or(old.map(|_| &now.trainer.without_dictionary));
        let Some(codec) =
            codec.filter(|it| !old.is_some_and(|old| Arc::ptr_eq(old, it.dictionary())))
        else {
            return reading_effort;
        };
        let (payload, plain_len) = (codec.compress(&plain), plain.len());
        // A string of zeros takes less memory than its length.
        let held_bytes = plain_len.min(entry.memory_bytes());
        if old.is_some() || now.mode == Mode::Forced || is_worthwhile(payload.len(), held_bytes) {
            keyspace.compress(slot, codec.dictionary(), &payload);
            observer(db, slot.hash(), keyspace.entry(slot));
        }
        reading_effort + VALUE_EFFORT + plain_len
    }
}

/// What a keyspace would take with no value compressed.
fn plain_bytes(keyspace: &Keyspace) -> usize {
    let compressed = keyspace.compressed_totals();
    keyspace.heap_bytes() + compressed.plain_bytes - compressed.stored_bytes
}
