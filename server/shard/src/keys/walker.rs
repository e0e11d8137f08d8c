//! Commands that walk the keyspace in slices, between other clients' commands.
//!
//! They are not atomic, and promise what a `SCAN` loop does: a key that is there throughout is met
//! exactly once. The engine gives each slice a position of its own.

use crate::prelude::*;

const SLICE_NS: u64 = 200_000;
/// Bounds a slice where the clock stands still, as in the simulator.
const SLICE_STEPS_MAX: usize = 4096;
/// Whole segments are read at once only while an entry takes less time than this, since a slice
/// cannot end within one.
const QUICK_ENTRY_NS: u64 = 250;

/// What a command has left to do, and what it has found so far.
pub trait Walker: Send {
    /// The shard that the next slice needs, or `None` when the reply is ready.
    fn next_shard(&self) -> Option<usize>;

    /// Does one slice of the work. `cx` has the caller and its database.
    fn advance(&mut self, cx: &mut Keys);

    fn reply(self: Box<Self>, reply: &mut Reply);

    /// Whether the server needs the walk, so that it goes on whatever becomes of the caller.
    fn outlives_caller(&self) -> bool {
        false
    }
}

/// A place in a walk over one shard after another.
pub struct WalkCursor {
    shard: usize,
    shard_count: usize,
    /// `None` for all databases.
    only_db: Option<usize>,
    /// The shard's databases that are left, last first. Empty before its first slice.
    pending_dbs: Vec<usize>,
    within: u64,
    is_quick: bool,
}

impl WalkCursor {
    pub fn new(cx: &Keys, only_db: Option<usize>) -> Self {
        let (shard_count, pending_dbs) = (cx.shared.shard_count(), Vec::new());
        WalkCursor { shard: 0, shard_count, only_db, pending_dbs, within: 0, is_quick: false }
    }

    /// Starts at a cursor into one shard's table.
    #[must_use]
    pub fn starting_at(self, shard: usize, within: u64) -> Self {
        WalkCursor { shard, within, ..self }
    }

    /// `None` at the end of the walk.
    pub fn shard(&self) -> Option<usize> {
        (self.shard < self.shard_count).then_some(self.shard)
    }

    /// The cursor into the table of [`WalkCursor::shard`].
    pub fn within(&self) -> u64 {
        self.within
    }
}

impl Keys<'_> {
    /// Leaves the command's reply to `walker`. A transaction or a script runs it in place.
    /// Otherwise the caller waits, so the command must end its batch, as `SESSION` makes it do.
    pub fn walk(&mut self, walker: impl Walker + 'static, reply: &mut Reply) {
        if self.is_nested || self.is_replayed() {
            self.walk_in_place(walker, reply);
        } else {
            self.wait_for_no_key();
            self.waiting.walker = Some(Box::new(walker));
        }
    }

    /// Runs all slices at once. The caller holds all shards.
    pub fn walk_in_place(&mut self, mut walker: impl Walker, reply: &mut Reply) {
        while walker.next_shard().is_some() {
            walker.advance(self);
        }
        Box::new(walker).reply(reply);
    }

    /// Gives a slice's later effects a record of their own, so that none spans two slots. A walk
    /// that runs in place stays one record.
    pub fn end_record_of_slice(&mut self) {
        self.position.index += u32::from(!(self.is_nested || self.is_replayed()));
    }

    /// Calls `step` until it returns false or the slice is over, and returns the time taken.
    pub(super) fn repeat_for_slice(shared: &crate::Shared, mut step: impl FnMut() -> bool) -> u64 {
        let started_ns = shared.platform.monotonic_ns();
        let elapsed_ns = || shared.platform.monotonic_ns().saturating_sub(started_ns);
        for _ in 0..SLICE_STEPS_MAX {
            if !step() || elapsed_ns() >= SLICE_NS {
                break;
            }
        }
        elapsed_ns()
    }

    /// Shows `visit` one slice of the live entries at `cursor`, each with its database. It stops
    /// soon after `most_count` entries, live or not, and returns how many it has passed.
    pub fn scan_slice(
        &self,
        cursor: &mut WalkCursor,
        most_count: usize,
        mut visit: impl FnMut(usize, EntryRef),
    ) -> usize {
        let local_index = self.local_index(cursor.shard).expect("a slice holds its shard");
        let databases = &self.shards[local_index].databases;
        if cursor.pending_dbs.is_empty() {
            cursor.pending_dbs = cursor.only_db.map_or_else(|| databases.numbers(), |db| vec![db]);
        }
        let (most_count, mut count) = (most_count.min(16 * Keyspace::SEGMENT_LEN_MAX), 0);
        let elapsed_ns = Keys::repeat_for_slice(self.shared, || {
            let Some(&db) = cursor.pending_dbs.last() else { return false };
            let takes_segment = cursor.is_quick && count + Keyspace::SEGMENT_LEN_MAX <= most_count;
            let visit = |entry: EntryRef| {
                count += 1;
                if self.is_listed(entry) {
                    visit(db, entry);
                }
            };
            cursor.within = if takes_segment {
                databases[db].scan_segment(cursor.within, visit)
            } else {
                databases[db].scan(cursor.within, visit)
            };
            cursor.pending_dbs.pop_if(|_| cursor.within == 0);
            count < most_count
        });
        cursor.is_quick = elapsed_ns < count as u64 * QUICK_ENTRY_NS;
        cursor.shard += usize::from(cursor.pending_dbs.is_empty());
        count
    }
}
