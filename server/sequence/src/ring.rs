//! The sequence: a bounded ring that any core publishes to and every shard reads in order.
//!
//! A slot holds its time and its shard set by value, so a shard with no part in a round passes
//! it without touching the round. A slot is free again once every cursor has passed it. The ring only
//! carries each round's address: `round.rs` decides how long a round lives.

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use crossbeam::utils::CachePadded;

use crate::atomic::{AtomicPtr, AtomicU64, Ordering};
use crate::shard_set::{MAX_SHARDS, ShardSet, WORDS};

#[repr(align(64))]
struct RingSlot<R> {
    /// One more than the number of the round whose fields are written.
    written: AtomicU64,
    /// One more than the number of the latest round in this slot that is complete.
    completed: AtomicU64,
    clock_us: AtomicU64,
    round: AtomicPtr<R>,
    shards: [AtomicU64; WORDS],
}

pub struct Sequence<R> {
    /// The number of the next round. Rounds are ordered by which publisher increments it first.
    head: CachePadded<AtomicU64>,
    /// No cursor is below this. It spares publishers from reading every cursor.
    floor: CachePadded<AtomicU64>,
    slots: Box<[RingSlot<R>]>,
    /// For each slot, one more than the number of its latest barrier. Few rounds write here.
    barriers: Box<[AtomicU64]>,
    cursors: Box<[CachePadded<AtomicU64>]>,
    owns: PhantomData<Arc<R>>,
}

/// The ring has no free slot, because these shards have yet to pass its oldest round.
#[derive(Debug, PartialEq, Eq)]
pub struct Full {
    pub laggards: ShardSet,
}

/// A round as a shard meets it.
pub(crate) struct Visit<R> {
    pub number: u64,
    pub time_us: u64,
    pub round: *const R,
}

impl<R> Sequence<R> {
    /// Makes a ring of `capacity` slots, a power of two, and the one cursor of each shard.
    pub(crate) fn new(capacity: usize, shard_count: usize) -> (Arc<Self>, Vec<Cursor<R>>) {
        assert!(capacity.is_power_of_two() && (1..=MAX_SHARDS).contains(&shard_count));
        let slot = |_| RingSlot {
            written: AtomicU64::new(0),
            completed: AtomicU64::new(0),
            clock_us: AtomicU64::new(0),
            round: AtomicPtr::new(ptr::null_mut()),
            shards: std::array::from_fn(|_| AtomicU64::new(0)),
        };
        let sequence = Arc::new(Sequence {
            head: CachePadded::new(AtomicU64::new(0)),
            floor: CachePadded::new(AtomicU64::new(0)),
            slots: (0..capacity).map(slot).collect(),
            barriers: (0..capacity).map(|_| AtomicU64::new(0)).collect(),
            cursors: (0..shard_count).map(|_| CachePadded::new(AtomicU64::new(0))).collect(),
            owns: PhantomData,
        });
        let cursor = |shard| Cursor { sequence: Arc::clone(&sequence), shard, next: 0, time_us: 0 };
        let cursors = (0..shard_count).map(cursor).collect();
        (sequence, cursors)
    }

    /// Gives `round` the next number and shows it to `shards`. This never waits.
    ///
    /// No shard can pass a slot that is claimed and not yet written, so only the slot's own stores
    /// lie between the two.
    pub(crate) fn publish(
        &self,
        round: *const R,
        shards: ShardSet,
        clock_us: u64,
        is_barrier: bool,
    ) -> Result<u64, Full> {
        debug_assert!(!shards.is_empty(), "a round without shards would never complete");
        let mut number = self.head();
        loop {
            self.check_room(number)?;
            let next = number + 1;
            match self.head.compare_exchange(number, next, Ordering::AcqRel, Ordering::Acquire) {
                Ok(_) => break,
                Err(head) => number = head,
            }
        }
        let slot = self.slot(number);
        slot.round.store(round.cast_mut(), Ordering::Relaxed);
        slot.clock_us.store(clock_us, Ordering::Relaxed);
        for (word, bits) in slot.shards.iter().zip(shards.0).take(self.cursors.len().div_ceil(64)) {
            word.store(bits, Ordering::Relaxed);
        }
        if is_barrier {
            self.barrier(number).store(number + 1, Ordering::Release);
        }
        slot.written.store(number + 1, Ordering::Release);
        Ok(number)
    }

    fn check_room(&self, number: u64) -> Result<(), Full> {
        let capacity = self.slots.len() as u64;
        if number < self.floor.load(Ordering::Acquire) + capacity {
            return Ok(());
        }
        let (mut floor, mut laggards) = (number, ShardSet::default());
        for (shard, cursor) in self.cursors.iter().enumerate() {
            let cursor = cursor.load(Ordering::Acquire);
            floor = floor.min(cursor);
            if cursor + capacity <= number {
                laggards.insert(shard);
            }
        }
        self.floor.store(floor, Ordering::Release);
        if laggards.is_empty() { Ok(()) } else { Err(Full { laggards }) }
    }

    #[inline]
    pub fn head(&self) -> u64 {
        self.head.load(Ordering::Acquire)
    }

    /// Whether a round is claimed that `shard` has not passed.
    #[inline]
    pub fn is_behind(&self, shard: usize) -> bool {
        self.cursors[shard].load(Ordering::Acquire) < self.head()
    }

    /// Records that a round's last part is done. The caller holds a shard that has not yet passed
    /// the round, so the slot cannot have been reused.
    #[inline]
    pub(crate) fn mark_complete(&self, number: u64) {
        debug_assert_eq!(self.slot(number).written.load(Ordering::Relaxed), number + 1);
        self.slot(number).completed.store(number + 1, Ordering::Release);
    }

    #[inline]
    pub fn is_complete(&self, number: u64) -> bool {
        self.slot(number).completed.load(Ordering::Acquire) > number
    }

    /// The first round that is not complete, given that all before `known` are.
    pub fn frontier(&self, known: u64) -> u64 {
        let mut number = known.max(self.floor.load(Ordering::Acquire));
        while self.is_complete(number) {
            number += 1;
        }
        number
    }

    /// The complete rounds from `start` on, up to the first barrier that is not complete.
    pub fn complete_before_barrier(&self, start: u64) -> impl Iterator<Item = u64> {
        let may_be_passed = |number| {
            self.slot(number).written.load(Ordering::Acquire) > number
                && self.barrier(number).load(Ordering::Acquire) <= number
        };
        (start..self.head())
            .map(|number| (number, self.is_complete(number)))
            .take_while(move |&(number, is_complete)| is_complete || may_be_passed(number))
            .filter_map(|(number, is_complete)| is_complete.then_some(number))
    }

    /// The rounds that were published and are not complete.
    pub(crate) fn incomplete_rounds(&self) -> impl Iterator<Item = *const R> {
        let is_incomplete = |slot: &&RingSlot<R>| {
            slot.written.load(Ordering::Acquire) > slot.completed.load(Ordering::Acquire)
        };
        let slots = self.slots.iter().filter(is_incomplete);
        slots.map(|slot| slot.round.load(Ordering::Relaxed).cast_const())
    }

    #[inline]
    fn slot(&self, number: u64) -> &RingSlot<R> {
        &self.slots[number as usize & (self.slots.len() - 1)]
    }

    #[inline]
    fn barrier(&self, number: u64) -> &AtomicU64 {
        &self.barriers[number as usize & (self.barriers.len() - 1)]
    }
}

/// One shard's place in the sequence.
pub(crate) struct Cursor<R> {
    sequence: Arc<Sequence<R>>,
    shard: usize,
    next: u64,
    time_us: u64,
}

impl<R> Cursor<R> {
    pub fn shard(&self) -> usize {
        self.shard
    }

    /// Moves past the round returned last, and returns the next that has a part for this shard. Its
    /// slot stays taken until the next [`Cursor::release`].
    #[inline]
    pub fn advance(&mut self) -> Option<Visit<R>> {
        let slots = &*self.sequence.slots;
        let (word, bit) = (self.shard / 64 % WORDS, 1 << (self.shard % 64));
        let (mut number, mut time_us) = (self.next, self.time_us);
        let slot = loop {
            let slot = &slots[number as usize & (slots.len() - 1)];
            if slot.written.load(Ordering::Acquire) != number + 1 {
                break None;
            }
            time_us = time_us.max(slot.clock_us.load(Ordering::Relaxed));
            if slot.shards[word].load(Ordering::Relaxed) & bit != 0 {
                break Some(slot);
            }
            number += 1;
        };
        (self.next, self.time_us) = (number, time_us);
        let round = slot?.round.load(Ordering::Relaxed).cast_const();
        self.release();
        self.next += 1;
        Some(Visit { number, time_us, round })
    }

    /// Passes all rounds returned so far, which frees their slots.
    #[inline]
    pub fn release(&self) {
        self.sequence.cursors[self.shard].store(self.next, Ordering::Release);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_full_ring_names_its_laggards_even_if_they_have_no_part() {
        let (sequence, mut cursors) = Sequence::new(2, 70);
        for number in 0..2 {
            assert_eq!(sequence.publish(&(), ShardSet::of(69), 0, false), Ok(number));
        }
        for cursor in &mut cursors[1..] {
            while cursor.advance().is_some() {}
            cursor.release();
        }
        let full = Full { laggards: ShardSet::of(0) };
        assert_eq!(sequence.publish(&(), ShardSet::of(69), 0, false), Err(full));
        assert!(cursors[0].advance().is_none());
        cursors[0].release();
        assert_eq!(sequence.publish(&(), ShardSet::of(69), 0, false), Ok(2));
    }

    #[test]
    fn time_never_goes_back_even_across_rounds_of_other_shards() {
        let (sequence, mut cursors) = Sequence::new(4, 2);
        sequence.publish(&(), ShardSet::of(0), 50, false).unwrap();
        sequence.publish(&(), ShardSet::of(1), 40, false).unwrap();
        assert_eq!(cursors[1].advance().unwrap().time_us, 50);
    }

    #[test]
    fn the_frontier_stops_at_the_first_incomplete_round() {
        let (sequence, _cursors) = Sequence::new(4, 1);
        for _ in 0..3 {
            sequence.publish(&(), ShardSet::of(0), 0, false).unwrap();
        }
        sequence.mark_complete(0);
        sequence.mark_complete(2);
        assert_eq!(sequence.frontier(0), 1);
        sequence.mark_complete(1);
        assert_eq!(sequence.frontier(1), 3);
    }

    #[test]
    fn only_an_incomplete_barrier_hides_the_complete_rounds_after_it() {
        let (sequence, _cursors) = Sequence::new(8, 1);
        for is_barrier in [false, true, false, true, false] {
            sequence.publish(&(), ShardSet::of(0), 0, is_barrier).unwrap();
        }
        [1, 2, 4].into_iter().for_each(|number| sequence.mark_complete(number));
        assert!(sequence.complete_before_barrier(0).eq([1, 2]));
        sequence.mark_complete(3);
        assert!(sequence.complete_before_barrier(0).eq([1, 2, 3, 4]));
    }
}
