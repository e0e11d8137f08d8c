//! Tells the adaptive policy and the hit-rate curve how a shard's keys are used.

use rondo_adaptive::{Learner, Model, Usage};
use rondo_config::{Basis, MemoryConfig, Scope};
use rondo_curve::{Event as CurveEvent, Sampler, Stored};
use rondo_rdb::AccessInfo;
use rondo_store::{CURSOR_BITS, Lines};

use super::{AccessTracker, evictable_count};
use crate::prelude::*;
use crate::{Shard, Shared};

/// A table is not full, so a key takes about this much of it beyond the word in its own size.
const TABLE_SLACK_BYTES: usize = 4;

/// Names a key of any database by its hash, so that it can be known again after it is gone.
#[derive(Clone, Copy)]
pub struct KeyId(u64);

impl KeyId {
    #[inline(always)]
    pub fn new(db: usize, hash: KeyHash) -> Self {
        KeyId(hash.cursor() | (db as u64) << CURSOR_BITS)
    }
}

#[derive(Default)]
pub struct UsageRecorder {
    /// `None` unless the policy is adaptive.
    pub(super) learner: Option<Box<Learner>>,
    /// Whether only keys with a deadline may be evicted.
    is_volatile: bool,
    sampler: Sampler,
    /// The round whose commands are running, or `None` in a script, which sees each reply before
    /// it sends the next command.
    batch: Option<u32>,
}

impl UsageRecorder {
    /// The memory that remembers evicted keys, which counts as data.
    #[inline]
    pub fn data_bytes(&self) -> usize {
        self.learner.as_ref().map_or(0, |learner| learner.heap_bytes())
    }

    /// Starts a part of a round.
    #[inline]
    pub(crate) fn begin(
        &mut self,
        shared: &Shared,
        config: &MemoryConfig,
        round: u64,
        now_ms: u64,
    ) {
        self.batch = Some(round as u32);
        self.sampler.begin(&shared.curve, now_ms, config.limit_bytes as u64);
        if let Some(learner) = &mut self.learner {
            learner.read_clock();
        }
    }

    /// Ends a part of a round.
    #[inline]
    pub(crate) fn end(
        &mut self,
        shared: &Shared,
        databases: &mut Databases,
        rng: &mut fastrand::Rng,
    ) {
        self.sampler.end(&shared.curve);
        self.learn(shared, databases, rng);
    }

    /// A read has found its key, and uses it. Returns the key's new access field.
    #[inline(always)]
    pub fn hit(
        &mut self,
        shared: &Shared,
        access_tracker: &AccessTracker,
        id: KeyId,
        entry: EntryRef,
        rng: &mut fastrand::Rng,
    ) -> u32 {
        self.count_hit(shared, id, entry);
        self.used(access_tracker, entry, rng)
    }

    /// A read has found its key.
    #[inline(always)]
    pub(crate) fn count_hit(&mut self, shared: &Shared, id: KeyId, entry: EntryRef) {
        self.sampler.count_read(true);
        if self.follows(id) {
            self.record_read(shared, id, Some(entry));
        }
    }

    /// A read has not found its key.
    #[inline(always)]
    pub fn miss(&mut self, shared: &Shared, id: KeyId) {
        self.sampler.count_read(false);
        if self.follows(id) {
            self.record_read(shared, id, None);
        }
        self.needed(id);
    }

    /// A command would have used the value of a key that is missing.
    #[inline(always)]
    pub(crate) fn needed(&mut self, id: KeyId) {
        if let Some(learner) = &mut self.learner {
            learner.miss(id.0);
        }
    }

    /// The access field of a key after a command has used its value.
    #[inline(always)]
    pub(crate) fn used(
        &mut self,
        access_tracker: &AccessTracker,
        entry: EntryRef,
        rng: &mut fastrand::Rng,
    ) -> u32 {
        let Some(learner) = &mut self.learner else {
            return access_tracker.used(entry.access(), rng);
        };
        learner.hit(Usage(entry.access()), !self.is_volatile || entry.deadline_ms().is_some()).0
    }

    /// The access field of a key after its value has been replaced.
    #[inline(always)]
    pub(crate) fn overwritten(
        &self,
        access_tracker: &AccessTracker,
        access: u32,
        rng: &mut fastrand::Rng,
    ) -> u32 {
        match &self.learner {
            Some(learner) => learner.overwrite(Usage(access)).0,
            None => access_tracker.used(access, rng),
        }
    }

    /// The access field of a new key.
    #[inline(always)]
    pub(crate) fn inserted(&mut self, access_tracker: &AccessTracker, id: KeyId) -> u32 {
        match &mut self.learner {
            Some(learner) => learner.insert(id.0).0,
            None => access_tracker.fresh(),
        }
    }

    /// The access field of a key that brings its usage along.
    pub(crate) fn restored(&self, access_tracker: &AccessTracker, usage: AccessInfo) -> u32 {
        match (&self.learner, usage) {
            (Some(learner), AccessInfo::Frequency(count)) => learner.restored(count).0,
            (Some(learner), AccessInfo::IdleSeconds(_)) => learner.restored(0).0,
            (None, _) => access_tracker.restored(usage),
        }
    }

    #[inline]
    pub(crate) fn evicted(&mut self, id: KeyId, access: u32) {
        if let Some(learner) = &mut self.learner {
            learner.evict(id.0, Usage(access));
        }
    }

    /// Starts loading what the adaptive policy remembers of these keys.
    #[inline]
    pub fn prefetch(&self, ids: impl Iterator<Item = KeyId>) {
        if let Some(learner) = &self.learner {
            ids.filter_map(|id| learner.address_of(id.0)).for_each(|at| Lines::at(at).prefetch());
        }
    }

    /// Whether the curve needs to hear of a key.
    #[inline(always)]
    pub(crate) fn follows(&self, id: KeyId) -> bool {
        self.sampler.follows(id.0)
    }

    /// Tells the curve what a followed key holds after a use that is not a read.
    pub(crate) fn record_use(&mut self, shared: &Shared, id: KeyId, entry: Option<EntryRef>) {
        let event = entry.map(stored).map_or(CurveEvent::Removal, CurveEvent::Use);
        self.sampler.record(&shared.curve, id.0, event);
    }

    /// Tells the curve that a key takes less room than at its last use.
    #[inline]
    pub(crate) fn record_compression(&mut self, shared: &Shared, id: KeyId, entry: EntryRef) {
        if self.follows(id) {
            let event = CurveEvent::Compression { bytes: stored(entry).bytes };
            self.sampler.record(&shared.curve, id.0, event);
        }
    }

    /// The reads of the rest of this part are not of one batch.
    pub(crate) fn end_batch(&mut self) {
        self.batch = None;
    }

    /// Tells the curve that one database, or all, no longer have the keys that they had.
    pub(crate) fn forget_keys(&mut self, shared: &Shared, only_db: Option<usize>) {
        let is_gone = |id| only_db.is_none_or(|db| id >> CURSOR_BITS == db as u64);
        self.sampler.forget(&shared.curve, is_gone);
    }

    pub(crate) fn flush(&mut self, shared: &Shared) {
        self.sampler.flush(&shared.curve);
    }

    #[cold]
    fn record_read(&mut self, shared: &Shared, id: KeyId, entry: Option<EntryRef>) {
        let event = CurveEvent::Read { found: entry.map(stored), batch: self.batch };
        self.sampler.record(&shared.curve, id.0, event);
    }

    /// Tells the adaptive policy how many keys there are, and shows it a sample when it wants one.
    #[inline]
    pub(crate) fn learn(
        &mut self,
        shared: &Shared,
        databases: &mut Databases,
        rng: &mut fastrand::Rng,
    ) {
        let Some(learner) = &mut self.learner else { return };
        let scope = if self.is_volatile { Scope::Volatile } else { Scope::AllKeys };
        let totals = databases.totals();
        let key_count = evictable_count(scope, totals.key_count, totals.deadline_count);
        if let Some((unneeded, bytes)) = learner.set_key_count(key_count) {
            discard(shared, unneeded, bytes);
        }
        if learner.is_report_due() {
            learner.report(&sample_usages(databases, scope, key_count, rng));
        }
    }
}

/// Has all shards start or stop learning, as the policy in their settings asks. The clock of a new
/// model starts at `first_tick`. Returns the learners that are no longer needed.
pub fn follow_policy<'s>(
    shards: impl Iterator<Item = &'s mut Shard>,
    first_tick: u32,
) -> Vec<Learner> {
    let (mut model, mut unneeded) = (None, Vec::new());
    for Shard { index, settings, recorder, .. } in shards {
        let policy = settings.config.memory.policy;
        recorder.is_volatile = policy.scope == Scope::Volatile;
        if policy.basis != Basis::HitDensity {
            unneeded.extend(recorder.learner.take().map(|learner| *learner));
        } else if recorder.learner.is_none() {
            let model = model.get_or_insert_with(|| Arc::new(Model::new(first_tick)));
            recorder.learner = Some(Box::new(Learner::new(Arc::clone(model), *index as u64)));
        }
    }
    unneeded
}

fn stored(entry: EntryRef) -> Stored {
    let bytes = (entry.memory_bytes() + TABLE_SLACK_BYTES) as u64;
    Stored { bytes, deadline_ms: entry.deadline_ms() }
}

pub(crate) fn discard(shared: &Shared, garbage: impl Send + 'static, bytes: usize) {
    shared.lazyfree().dispose(garbage, bytes / 1024, 0, true);
}

/// Each database gives its share of the sample, rounded up or down by chance.
#[inline(never)]
fn sample_usages(
    databases: &mut Databases,
    scope: Scope,
    key_count: usize,
    rng: &mut fastrand::Rng,
) -> Vec<Usage> {
    let sample_len = key_count.min(Learner::SAMPLE_LEN);
    let shares = databases.iter().filter_map(|(db, keyspace)| {
        let count = evictable_count(scope, keyspace.len(), keyspace.deadline_count());
        let share = (count * sample_len + rng.usize(..key_count.max(1))).checked_div(key_count)?;
        (share > 0).then_some((db, share))
    });
    let mut usages = Vec::with_capacity(2 * sample_len);
    for (db, share) in shares.collect::<Vec<_>>() {
        let note = |entry: EntryRef, _: &dyn Fn() -> KeyHash| usages.push(Usage(entry.access()));
        super::sample_scope(&mut databases[db], scope, share, rng, note);
    }
    usages
}
