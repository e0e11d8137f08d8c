//! One shard's part: which of its values are plain, and when the others are compressed.
//!
//! A value that is written waits in a short queue. If it is used meanwhile it moves to the queue of
//! hot values, and stays there for as long as it is used on each pass. A compressed value joins the
//! hot ones when its reads have cost a few times what compressing it again will.
//!
//! Work is measured as *effort*, in bytes that go through the compressor. Each write owes some, so
//! compression keeps up with any rate of writes.

mod database;
mod expansion;

use std::collections::{BTreeMap, BTreeSet};

use rondo_store::{Databases, EntryRef, KeyHash, Keyspace, Slot};
use smallvec::SmallVec;

use crate::identities::Identities;
use crate::queue::{Queue, Queued};
use crate::{Mode, Trainer};
use database::Database;
use expansion::{Expansion, compressed_dbs};

const NEVER: u64 = u64::MAX;
const PROMOTING_READS: u8 = 16;
/// A write pays for compressing its own value, and for twice as much of a walk or a sample.
const EFFORT_PER_WRITTEN_BYTE: usize = 3;
/// The effort of a visit to an entry, and what compressing a value takes besides its bytes.
const VISIT_EFFORT: usize = 16;
const VALUE_EFFORT: usize = 256;
/// Some milliseconds. What a very long command owes beyond this is left to slices.
const OWED_MAX_EFFORT: usize = 2 << 20;
/// How long after a change the databases are looked over.
const INSPECTION_DELAY_MS: u64 = 1000;

/// Is shown each entry that has just been compressed, with its database and its hash.
type Observer<'a> = dyn FnMut(usize, KeyHash, EntryRef) + 'a;

/// How things stand outside the shard.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub trainer: &'a Trainer,
    pub mode: Mode,
    pub now_ms: u64,
    pub shard_count: usize,
    /// `maxmemory`, and what counts against it.
    pub limit_bytes: usize,
    pub counted_bytes: usize,
    /// Nothing is hot during a load.
    pub is_loading: bool,
}

impl Conditions<'_> {
    /// What is left of `maxmemory` when `1 / divisor` of it is set aside.
    fn room_bytes(&self, divisor: usize) -> usize {
        match self.limit_bytes {
            0 => usize::MAX,
            limit => (limit - limit / divisor).saturating_sub(self.counted_bytes),
        }
    }

    /// The most bytes that a shard with `data_bytes` keeps plain: of new values, and of hot ones.
    fn plain_max_bytes(&self, data_bytes: usize) -> (usize, usize) {
        if self.mode != Mode::On || self.is_loading {
            return (0, 0);
        }
        // Far from the limit, plain values displace nothing.
        let (spare_bytes, least_bytes) =
            (self.room_bytes(4) / 4 / self.shard_count, (1 << 20) / self.shard_count);
        let written_bytes = spare_bytes.min(least_bytes).max(data_bytes / 512);
        (written_bytes, spare_bytes.min(least_bytes.max(data_bytes / 8)).max(data_bytes / 32))
    }
}

#[derive(Default)]
pub struct Compressor {
    mode: Mode,
    /// Whether it is on, or has yet to undo what it did.
    is_active: bool,
    due_ms: u64,
    owed_effort: usize,
    written: Queue<1000>,
    /// New values whose prefixes cannot afford to keep them plain.
    urgent: Queue<0>,
    /// Some policies record a use only every eight seconds.
    hot: Queue<10_000>,
    databases: BTreeMap<usize, Database>,
    /// The databases that have work to do.
    busy: BTreeSet<usize>,
    identities: Identities,
    seen_review_count: u64,
    inspection_ms: Option<u64>,
    /// The number of keys and the limit at the last inspection.
    inspected: (usize, usize),
    expansion: Expansion,
    shard_count: usize,
    rng: fastrand::Rng,
}

impl Compressor {
    pub fn new(mode: Mode, shard_count: usize, seed: u64) -> Self {
        let (is_active, rng) = (mode != Mode::Off, fastrand::Rng::with_seed(seed));
        Compressor { mode, is_active, due_ms: NEVER, shard_count, rng, ..Compressor::default() }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.mode != Mode::Off
    }

    /// Whether [`Compressor::advance`] is to be called after each run of commands.
    #[inline(always)]
    pub fn is_active(&self) -> bool {
        self.is_active
    }

    /// When [`Compressor::advance`] has a slice of work.
    #[inline(always)]
    pub fn due_ms(&self) -> u64 {
        self.due_ms
    }

    /// Has the next [`Compressor::advance`] take on the mode in its conditions.
    pub fn note_mode(&mut self, mode: Mode) {
        if mode != self.mode {
            (self.is_active, self.due_ms) = (true, 0);
        }
    }

    /// Whether it is short of what its models allow, or waits for a review.
    pub fn is_behind(&self) -> bool {
        self.due_ms == 0 || self.databases.values().any(Database::awaits_review)
    }

    /// Must follow each change to a string or a hash, while it is on.
    #[inline(never)]
    pub fn note_written(&mut self, db: usize, keyspace: &mut Keyspace, slot: Slot, now_ms: u64) {
        let entry = keyspace.entry(slot);
        let Some(len) = self.mode.takes(entry).filter(|_| !entry.is_queued()) else { return };
        let database = self.databases.entry(db).or_default();
        let bytes = if self.mode == Mode::Forced { len + VALUE_EFFORT } else { len };
        if database.note_written(bytes) {
            self.busy.insert(db);
        }
        self.owed_effort += EFFORT_PER_WRITTEN_BYTE * len + VALUE_EFFORT;
        if !database.compresses() {
            return;
        }
        if self.written.admits(keyspace, slot, self.shard_count) {
            self.written.push(db, keyspace, slot, now_ms);
        } else {
            self.urgent.push(db, keyspace, slot, now_ms);
        }
    }

    /// Counts a read of a compressed value, and makes that plain if it is hot.
    pub fn note_read(&mut self, db: usize, keyspace: &mut Keyspace, slot: Slot, now_ms: u64) {
        if keyspace.count_read(slot) >= PROMOTING_READS
            && self.is_on()
            && self.hot.admits(keyspace, slot, self.shard_count)
        {
            keyspace.decompress(slot);
            self.hot.push(db, keyspace, slot, now_ms);
            self.owed_effort += 2 * keyspace.entry(slot).memory_bytes() + VALUE_EFFORT;
        }
    }

    /// Must follow each flush, whether it is on or not.
    pub fn note_flush(&mut self, only_db: Option<usize>) {
        self.identities.flush(only_db);
        self.databases.retain(|&db, _| only_db.is_some_and(|flushed| flushed != db));
        if only_db.is_none() {
            (self.written, self.urgent, self.hot) = Default::default();
        }
    }

    /// Must follow each swap of two databases, whether it is on or not.
    pub fn note_swap(&mut self, first: usize, second: usize) {
        self.identities.swap(first, second);
        self.written.swap_databases(first, second);
        self.urgent.swap_databases(first, second);
        self.hot.swap_databases(first, second);
        let moved =
            [(first, self.databases.remove(&second)), (second, self.databases.remove(&first))];
        for (db, database) in moved.into_iter().filter_map(|(db, it)| Some((db, it?))) {
            self.databases.insert(db, database);
            self.busy.insert(db);
        }
    }

    /// Has the databases looked over at once, as they otherwise are a moment after the last write.
    pub fn inspect_now(&mut self) {
        self.inspection_ms = Some(0);
    }

    /// Does the work that recent commands owe, and up to `effort` more. Returns whether there was
    /// any.
    pub fn advance(
        &mut self,
        keyspaces: &mut Databases,
        now: &Conditions,
        effort: usize,
        observer: &mut Observer,
    ) -> bool {
        let (totals, has_written) = (keyspaces.totals(), self.owed_effort > 0);
        let first_effort = effort + std::mem::take(&mut self.owed_effort).min(OWED_MAX_EFFORT);
        let effort = &mut { first_effort };
        if self.mode != now.mode {
            self.change_mode(keyspaces, now.mode);
        }
        let has_news = self.follow_reviews(now.trainer);
        if has_written || has_news || self.inspected != (totals.key_count, now.limit_bytes) {
            self.inspection_ms.get_or_insert(now.now_ms + INSPECTION_DELAY_MS);
        }
        if self.inspection_ms.take_if(|due_ms| *due_ms <= now.now_ms).is_some() {
            self.inspected = (totals.key_count, now.limit_bytes);
            self.inspect(keyspaces);
        }

        let (written_max_bytes, hot_max_bytes) = now.plain_max_bytes(totals.bytes);
        while *effort > 0
            && let Some(queued) = (self.urgent.pop_due(0, now.now_ms))
                .or_else(|| self.hot.pop_due(hot_max_bytes, now.now_ms))
                .or_else(|| self.written.pop_due(written_max_bytes, now.now_ms))
        {
            *effort = effort.saturating_sub(self.dequeue(
                queued,
                keyspaces,
                now,
                hot_max_bytes > 0,
                observer,
            ));
        }
        self.advance_databases(keyspaces, now, effort, observer);
        let is_expanding = !self.is_on() && self.expansion.advance(keyspaces, now, effort);

        let times_ms = [
            self.urgent.due_ms(0),
            self.written.due_ms(written_max_bytes),
            self.hot.due_ms(hot_max_bytes),
            self.inspection_ms,
            (is_expanding || !self.busy.is_empty()).then_some(0),
        ];
        self.due_ms = times_ms.into_iter().flatten().min().unwrap_or(NEVER);
        self.is_active =
            self.is_on() || self.due_ms != NEVER || compressed_dbs(keyspaces).next().is_some();
        *effort < first_effort
    }

    fn change_mode(&mut self, keyspaces: &Databases, mode: Mode) {
        (self.mode, self.expansion) = (mode, Expansion::default());
        self.inspect_now();
        let with_keys = keyspaces.iter().filter(|_| mode != Mode::Off);
        self.databases = with_keys.map(|(db, keyspace)| (db, Database::of(keyspace))).collect();
        self.busy = self.databases.keys().copied().collect();
    }

    /// Returns whether any review has ended since the last call.
    fn follow_reviews(&mut self, trainer: &Trainer) -> bool {
        let count = trainer.review_count();
        if std::mem::replace(&mut self.seen_review_count, count) == count {
            return false;
        }
        for (&db, database) in &mut self.databases {
            if database.follow_review() {
                self.busy.insert(db);
            }
        }
        true
    }

    /// Lets go of the models of empty databases, and reviews those that have changed a little.
    fn inspect(&mut self, keyspaces: &Databases) {
        self.databases.retain(|&db, database| {
            let Some(keyspace) = keyspaces.get(db) else { return false };
            if database.inspect(keyspace) {
                self.busy.insert(db);
            }
            true
        });
    }

    /// Returns the effort that it took.
    fn dequeue(
        &mut self,
        Queued { db, hash, access, .. }: Queued,
        keyspaces: &mut Databases,
        now: &Conditions,
        keeps_hot: bool,
        observer: &mut Observer,
    ) -> usize {
        let db = db as usize;
        let slot = keyspaces[db].find_hashed(hash);
        let Some(slot) = slot.filter(|&slot| keyspaces[db].entry(slot).is_queued()) else {
            return VISIT_EFFORT;
        };
        let keyspace = &mut keyspaces[db];
        let entry = keyspace.entry(slot);
        if keeps_hot
            && entry.access() != access
            && self.mode.takes(entry).is_some()
            && self.hot.admits(keyspace, slot, self.shard_count)
        {
            self.hot.push(db, keyspace, slot, now.now_ms);
            return VISIT_EFFORT;
        }
        keyspace.set_queued(slot, false);
        let database = self.databases.get(&db);
        database
            .map_or(VISIT_EFFORT, |database| database.compress(db, keyspace, slot, now, observer))
    }

    fn advance_databases(
        &mut self,
        keyspaces: &mut Databases,
        now: &Conditions,
        effort: &mut usize,
        observer: &mut Observer,
    ) {
        while *effort > 0
            && let Some(&db) = self.busy.first()
        {
            let is_done = self.databases.get_mut(&db).is_none_or(|database| {
                database.join(|| now.trainer.model_of(self.identities.of(db)));
                database.advance(db, &mut keyspaces[db], now, &mut self.rng, effort, observer)
            });
            if is_done {
                self.busy.remove(&db);
                // One that could not get the permit for a full sample tries again at an inspection.
                if self.databases.get(&db).is_some_and(Database::awaits_review) {
                    self.inspection_ms.get_or_insert(now.now_ms + INSPECTION_DELAY_MS);
                }
            }
        }
    }
}

/// One step of a scan, for a caller that changes the entries.
fn next_slots(keyspace: &Keyspace, cursor: &mut u64) -> SmallVec<[Slot; 16]> {
    let mut slots = SmallVec::new();
    *cursor = keyspace.scan(*cursor, |entry| {
        slots.extend(keyspace.find(keyspace.hash(entry.key()), entry.key()));
    });
    slots
}
