//! The walk that shows a table's blocks to a mover.

use smallvec::SmallVec;

use super::bucket::LANES;
use super::segment::Place;
use super::{Lines, Slot, Table};
use crate::heap::Mover;

/// Enough entries to overlap their cache misses.
const BATCH_BUCKETS: u8 = 8;

/// Where a walk goes on. The table may change between two slices: an entry that is then missed or
/// met twice loses nothing.
#[derive(Clone, Copy, Default)]
pub struct CompactionCursor {
    /// The lowest hash of the bucket.
    hash: u64,
    lane: u8,
    /// Within the value in that lane.
    within: u64,
}

impl Table {
    /// Goes on until `mover` is spent, and returns where it stopped unless it is done. Without
    /// `has_values` it reads only the entries that it moves. Slots stay.
    pub fn compact(
        &mut self,
        mover: &mut Mover,
        mut cursor: CompactionCursor,
        has_values: bool,
    ) -> Option<CompactionCursor> {
        self.directory.compact(mover);
        loop {
            cursor = self.compact_batch(mover, cursor, has_values)?;
            if mover.is_spent() {
                return Some(cursor);
            }
        }
    }

    fn compact_batch(
        &mut self,
        mover: &mut Mover,
        cursor: CompactionCursor,
        has_values: bool,
    ) -> Option<CompactionCursor> {
        let (index, _) = self.directory.locate(cursor.hash)?;
        let segment = &mut self.directory.segments[index as usize];
        let first = Place { bucket: segment.home(cursor.hash), lane: cursor.lane };
        if first.bucket == 0 {
            segment.compact(mover);
        }
        let last = first.bucket.saturating_add(BATCH_BUCKETS - 1).min(segment.last_number());
        let next_hash = segment.hashes_of(last).end().checked_add(1);

        let mut places = SmallVec::<[Place; BATCH_BUCKETS as usize * LANES]>::new();
        for number in first.bucket..=last {
            mover.spend(2);
            for place in segment.places_in(number).filter(|&place| place >= first) {
                let address = segment.address(place);
                if has_values || mover.is_sparse(address) {
                    Lines::of_entry(address).prefetch();
                    places.push(place);
                } else {
                    mover.pass_key();
                }
            }
        }
        for place in places {
            let slot = Slot { hash: Default::default(), segment: index, place };
            let moved_count = mover.moved_count();
            let (entry, ()) = self.edit(slot, |entry| entry.compact(mover));
            let within = if place == first { cursor.within } else { 0 };
            let paused = entry.into_value().and_then(|value| value.compact(mover, within));
            if paused.is_none() {
                mover.count_key(mover.moved_count() > moved_count);
            }
            if paused.is_some() || mover.is_spent() {
                let hash = *self.directory.segments[index as usize].hashes_of(place.bucket).start();
                let lane = place.lane + u8::from(paused.is_none());
                return Some(CompactionCursor { hash, lane, within: paused.unwrap_or(0) });
            }
        }
        next_hash.map(|hash| CompactionCursor { hash, ..Default::default() })
    }
}
