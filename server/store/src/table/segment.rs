//! A run of buckets for all hashes with one prefix, probed linearly.

use std::ops::RangeInclusive;

use super::bucket::{Bucket, LANES};
use super::minima::{Minima, NEVER};
use crate::heap::{DataScope, Mover, block_bytes};

/// Every segment has this many buckets, except the only one of a small table.
pub const BUCKETS_MAX: usize = 1 << u8::BITS;

/// A lane of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub bucket: u8,
    pub lane: u8,
}

pub struct Segment {
    /// Their number is a power of two.
    buckets: Box<[Bucket]>,
    /// For each bucket, a time before which none of its entries is due. Empty until one is timed.
    pub bounds: Minima,
    /// The lowest hash that belongs here.
    pub first_hash: u64,
    /// The length in bits of the prefix that the hashes share.
    pub depth: u32,
    len: u16,
    limit: u16,
}

/// The highest bound that stands for a due time.
#[inline]
pub fn bound_of(due_ms: u64) -> u64 {
    due_ms.min(NEVER - 1)
}

impl Segment {
    /// How many entries a segment takes before it grows or splits: 90% of its lanes. The skew of
    /// the hash crowds one end of a shallow segment, so there the limit is lower.
    #[inline]
    pub fn limit(depth: u32, bucket_count: usize) -> usize {
        let full = bucket_count * LANES * 9 / 10;
        (full - (full >> depth) * 2 / 5).max(LANES)
    }

    pub fn new(first_hash: u64, depth: u32, bucket_count: usize) -> Self {
        let _data = DataScope::enter();
        Segment {
            buckets: vec![Bucket::default(); bucket_count].into(),
            bounds: Minima::default(),
            first_hash,
            depth,
            len: 0,
            limit: Segment::limit(depth, bucket_count) as u16,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.len < self.limit
    }

    #[inline]
    pub fn bucket_count(&self) -> usize {
        self.buckets.len()
    }

    #[inline]
    pub fn last_number(&self) -> u8 {
        (self.buckets.len() - 1) as u8
    }

    /// The number of the bucket `steps` after another, round the segment.
    #[inline]
    pub fn after(&self, number: u8, steps: u8) -> u8 {
        number.wrapping_add(steps) & self.last_number()
    }

    pub fn heap_bytes(&self) -> usize {
        block_bytes(size_of_val(&*self.buckets)) + self.bounds.heap_bytes()
    }

    pub fn compact(&mut self, mover: &mut Mover) {
        mover.slice(&mut self.buckets);
        self.bounds.compact(mover);
    }

    /// Gives the segment its bounds, if it has none, and returns the memory that this took.
    #[inline]
    pub fn make_timed(&mut self) -> usize {
        if self.bounds.len() > 0 {
            return 0;
        }
        let _data = DataScope::enter();
        self.bounds = Minima::new(self.bucket_count());
        self.bounds.heap_bytes()
    }

    /// The bucket where the search for a hash starts: the bits after the prefix.
    #[inline]
    pub fn home(&self, hash: u64) -> u8 {
        let top = (hash << self.depth >> (u64::BITS - u8::BITS)) as usize;
        ((top * self.buckets.len()) >> u8::BITS) as u8
    }

    /// The hashes whose home is this bucket.
    pub fn hashes_of(&self, number: u8) -> RangeInclusive<u64> {
        let prefix_bits = self.depth + self.buckets.len().ilog2();
        let first = self.first_hash | u64::from(number).unbounded_shl(u64::BITS - prefix_bits);
        first..=first | u64::MAX >> prefix_bits
    }

    #[inline]
    pub fn bucket(&self, number: u8) -> &Bucket {
        &self.buckets[usize::from(number)]
    }

    /// For a prefetch, which needs no bounds check.
    #[inline]
    pub fn bucket_address(&self, number: u8) -> usize {
        self.buckets.as_ptr().wrapping_add(number.into()).addr()
    }

    #[inline]
    fn bucket_mut(&mut self, number: u8) -> &mut Bucket {
        &mut self.buckets[usize::from(number)]
    }

    /// Shows `inspect` each bucket that may hold an entry from `home`, until it has an answer.
    #[inline(always)]
    pub fn probe<T>(
        &self,
        home: u8,
        mut inspect: impl FnMut(u8, &Bucket) -> Option<T>,
    ) -> Option<T> {
        let mut number = home;
        loop {
            let bucket = self.bucket(number);
            let answer = inspect(number, bucket);
            number = self.after(number, 1);
            if answer.is_some() || !bucket.has_overflowed() || number == home {
                return answer;
            }
        }
    }

    #[inline]
    pub fn is_occupied(&self, place: Place) -> bool {
        self.bucket(place.bucket).is_occupied(place.lane.into())
    }

    /// The address in an occupied place.
    #[inline]
    pub fn address(&self, place: Place) -> usize {
        assert!(self.is_occupied(place), "a slot is stale");
        self.bucket(place.bucket).address(place.lane.into())
    }

    #[inline]
    pub fn set_address(&mut self, place: Place, address: usize) {
        self.bucket_mut(place.bucket).set_address(place.lane.into(), address);
    }

    /// The segment must have room.
    #[inline]
    pub fn insert(&mut self, hash: u64, address: usize) -> Place {
        self.len += 1;
        let mut number = self.home(hash);
        loop {
            let bucket = self.bucket_mut(number);
            if let Some(lane) = bucket.vacant().next() {
                bucket.occupy(lane, hash, address);
                return Place { bucket: number, lane: lane as u8 };
            }
            bucket.add_overflow();
            number = self.after(number, 1);
        }
    }

    /// Like [`Segment::insert`], for an entry from another segment.
    #[inline]
    pub fn adopt(&mut self, address: usize, (hash, due_ms): (u64, Option<u64>)) {
        let place = self.insert(hash, address);
        if let Some(due_ms) = due_ms {
            self.make_timed();
            self.bounds.lower(place.bucket.into(), bound_of(due_ms));
        }
    }

    #[inline]
    pub fn remove(&mut self, hash: u64, place: Place) -> usize {
        let address = self.address(place);
        self.bucket_mut(place.bucket).vacate(place.lane.into());
        self.len -= 1;
        let mut number = self.home(hash);
        while number != place.bucket {
            self.bucket_mut(number).remove_overflow();
            number = self.after(number, 1);
        }
        address
    }

    /// The occupied places.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        (0..=self.last_number()).flat_map(|bucket| self.places_in(bucket))
    }

    #[inline]
    pub fn places_in(&self, bucket: u8) -> impl Iterator<Item = Place> + use<> {
        self.bucket(bucket).occupied().map(move |lane| Place { bucket, lane: lane as u8 })
    }

    /// The address of every entry, each asked for from memory a few buckets ahead of its turn.
    pub fn addresses(&self) -> impl Iterator<Item = usize> {
        const AHEAD: usize = 3;
        self.buckets.iter().enumerate().flat_map(|(number, bucket)| {
            if let Some(ahead) = self.buckets.get(number + AHEAD) {
                ahead
                    .occupied()
                    .for_each(|lane| super::Lines::of_entry(ahead.address(lane)).prefetch());
            }
            bucket.occupied().map(|lane| bucket.address(lane))
        })
    }
}
