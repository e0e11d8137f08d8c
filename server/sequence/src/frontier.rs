//! Work that follows the frontier, such as merging the effects of complete rounds into one stream.
//!
//! No thread owns that work. A core that waits for it does it, unless another already is. It then
//! watches the frontier and sleeps, because the other core wakes the watchers when it has finished.

use crate::atomic::{AtomicU64, Ordering};
use crate::{AtomicBox, Scheduler};

/// A `T` that takes in every complete round once, in order, on whichever thread finds it free.
pub struct FrontierReader<T> {
    cell: AtomicBox<T>,
    /// All rounds before this one have been taken in.
    next_round: AtomicU64,
    /// Neither this round nor any later one is ever taken in.
    end: AtomicU64,
}

impl<T: Default> Default for FrontierReader<T> {
    fn default() -> Self {
        let cell = AtomicBox::from(Box::default());
        FrontierReader { cell, next_round: AtomicU64::new(0), end: AtomicU64::new(u64::MAX) }
    }
}

impl<T> FrontierReader<T> {
    /// The first round that has not been taken in.
    pub fn next_round(&self) -> u64 {
        self.next_round.load(Ordering::Acquire)
    }

    /// Whether the `T` is free and has complete rounds to take in.
    pub fn has_work<R, S>(&self, scheduler: &Scheduler<R, S>) -> bool {
        let next_round = self.next_round();
        self.cell.is_full() && self.frontier(scheduler, next_round) > next_round
    }

    /// Takes the `T` if it has work, with the frontier up to which the caller must bring it.
    pub fn take<R, S>(&self, scheduler: &Scheduler<R, S>) -> Option<(Box<T>, u64)> {
        let reader = if self.has_work(scheduler) { self.cell.take()? } else { return None };
        Some((reader, self.frontier(scheduler, self.next_round())))
    }

    /// Returns what [`FrontierReader::take`] gave, and wakes those who found it taken.
    pub fn put_back<R, S>(&self, scheduler: &Scheduler<R, S>, reader: Box<T>, frontier: u64) {
        debug_assert!(frontier >= self.next_round(), "no round may be taken in twice");
        self.next_round.store(frontier, Ordering::Release);
        self.cell.put(reader);
        scheduler.wake_watchers();
    }

    /// Keeps a round that is still running, and all later ones, from ever being taken in.
    pub fn end_before(&self, round: u64) {
        self.end.fetch_min(round, Ordering::AcqRel);
    }

    fn frontier<R, S>(&self, scheduler: &Scheduler<R, S>, known: u64) -> u64 {
        scheduler.sequence().frontier(known).min(self.end.load(Ordering::Acquire))
    }
}
