//! Finds the entries that are due.
//!
//! Each bucket has a lower bound on its entries' due times, and each segment the least of those. A
//! bound is lowered at once, but raised only when it has become the least of all. So extending or
//! removing a deadline touches nothing, and no entry is found late.

use smallvec::SmallVec;

use super::minima::NEVER;
use super::segment::{Place, bound_of};
use super::{Lines, Slot, Table};
use crate::EntryRef;

impl Table {
    /// Follows a change that may have made an entry due earlier.
    #[inline]
    pub fn note_due(&mut self, slot: Slot, due_ms: u64) {
        self.directory.lower_bound(slot.segment as usize, slot.place.bucket, bound_of(due_ms));
    }

    /// No entry is due before this.
    #[inline]
    pub fn due_bound_ms(&self) -> Option<u64> {
        Some(self.directory.bounds.least()).filter(|&bound| bound != NEVER)
    }

    /// The entry that is due first. Each bound that must be raised on the way takes one of
    /// `effort`, and the search gives up when there is none left.
    pub fn first_due(&mut self, effort: &mut usize) -> Option<Slot> {
        loop {
            let index = self.directory.bounds.earliest()?;
            let number = self.directory.segments[index].bounds.earliest()? as u8;
            let (bound, lane) = self.true_bound(index, number);
            if bound == self.directory.bounds.least() {
                return Some(self.slot_at(index, Place { bucket: number, lane }));
            }
            self.directory.set_bound(index, number, bound);
            *effort = effort.saturating_sub(1);
            if *effort == 0 {
                return None;
            }
        }
    }

    /// Visits the `count` entries that are due first, and their neighbours that are due at all.
    /// It visits fewer if it runs out of `effort`.
    pub fn visit_first_due(
        &mut self,
        count: usize,
        mut effort: usize,
        mut visit: impl FnMut(Slot, EntryRef),
    ) {
        let mut hidden = SmallVec::<[_; 16]>::new();
        while hidden.len() < count
            && let Some(Slot { segment, place, .. }) = self.first_due(&mut effort)
        {
            let (index, number) = (segment as usize, place.bucket);
            self.visit_due_in(index, number, &mut visit);
            hidden.push((index, number, self.directory.bounds.least()));
            self.directory.set_bound(index, number, NEVER);
        }
        for (index, number, bound) in hidden {
            self.directory.lower_bound(index, number, bound);
        }
    }

    /// Visits the entries that are due at all, in one random bucket of those that may have any.
    pub fn visit_random_due(
        &mut self,
        rng: &mut fastrand::Rng,
        visit: impl FnMut(Slot, EntryRef),
    ) -> Option<()> {
        let index = self.directory.bounds.random(rng)?;
        let number = self.directory.segments[index].bounds.random(rng)? as u8;
        self.directory.set_bound(index, number, self.true_bound(index, number).0);
        self.visit_due_in(index, number, visit);
        Some(())
    }

    fn visit_due_in(&self, index: usize, number: u8, mut visit: impl FnMut(Slot, EntryRef)) {
        let segment = &self.directory.segments[index];
        for place in segment.places_in(number) {
            let entry = self.entry_in(segment, place);
            if entry.due_ms().is_some() {
                visit(self.slot_at(index, place), entry);
            }
        }
    }

    /// The highest bound that a bucket could have, and the lane of the entry that sets it.
    fn true_bound(&self, index: usize, number: u8) -> (u64, u8) {
        let segment = &self.directory.segments[index];
        let places = || segment.places_in(number);
        places().for_each(|place| Lines::of_entry(segment.address(place)).prefetch());
        let bounds = places().filter_map(|place| {
            Some((bound_of(self.entry_in(segment, place).due_ms()?), place.lane))
        });
        bounds.min().unwrap_or((NEVER, 0))
    }
}
