//! Extendible hashing: finds the segment for a hash, and splits and merges segments one at a time,
//! so that the table never rehashes as a whole. A table's only segment doubles and halves instead.

use super::minima::{Minima, NEVER};
use super::segment::{BUCKETS_MAX, Segment};
use crate::heap::{DataScope, Mover, vec_bytes};

/// Gives the hash and the due time of the entry at an address.
pub trait Inspect: Fn(usize) -> (u64, Option<u64>) {}

impl<F: Fn(usize) -> (u64, Option<u64>)> Inspect for F {}

#[derive(Default)]
pub struct Directory {
    /// In no order. Empty while the table is.
    pub segments: Vec<Segment>,
    /// For each prefix of `depth` bits, the index of its segment.
    indexes: Vec<u32>,
    depth: u32,
    /// How many segments use all of `depth`. With none, `indexes` can be halved.
    deepest_count: usize,
    /// For each segment, the least of its bounds. Empty until an entry is timed.
    pub bounds: Minima,
    heap_bytes: usize,
}

impl Directory {
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    pub fn recount_bytes(&self) -> usize {
        self.own_bytes() + self.segments.iter().map(Segment::heap_bytes).sum::<usize>()
    }

    /// The part of [`Directory::heap_bytes`] that is there for deadlines.
    pub fn bound_bytes(&self) -> usize {
        let bounds = self.segments.iter().map(|segment| &segment.bounds).chain([&self.bounds]);
        bounds.map(Minima::heap_bytes).sum()
    }

    /// Leaves the segments' own blocks to the caller.
    pub fn compact(&mut self, mover: &mut Mover) {
        mover.vec(&mut self.segments);
        mover.vec(&mut self.indexes);
        self.bounds.compact(mover);
    }

    #[inline]
    pub fn lower_bound(&mut self, index: usize, bucket: u8, bound: u64) {
        let segment = &mut self.segments[index];
        self.heap_bytes += segment.make_timed();
        if segment.bounds.lower(bucket.into(), bound) {
            self.restructure(|directory| directory.refresh_bound(index));
        }
    }

    /// The segment is timed.
    pub fn set_bound(&mut self, index: usize, bucket: u8, bound: u64) {
        let bounds = &mut self.segments[index].bounds;
        bounds.set(bucket.into(), bound);
        self.bounds.set(index, bounds.least());
    }

    /// The segment for `hash`, with its index.
    #[inline]
    pub fn locate(&self, hash: u64) -> Option<(u32, &Segment)> {
        let index = *self.indexes.get(self.prefix(hash))?;
        Some((index, &self.segments[index as usize]))
    }

    /// The index of the segment for `hash`, which has room for one more entry.
    #[inline]
    pub fn make_room(&mut self, hash: u64, inspect: impl Inspect) -> u32 {
        loop {
            match self.locate(hash) {
                Some((index, found)) if found.has_room() => return index,
                _ => self.restructure(|directory| directory.grow(hash, &inspect)),
            }
        }
    }

    /// Gives up buckets around `hash`, for as long as fewer of them would be half empty.
    #[inline]
    pub fn shrink(&mut self, hash: u64, inspect: impl Inspect) {
        while let Some((index, segment)) = self.locate(hash)
            && segment.depth > 0
            && let room = Segment::limit(segment.depth - 1, BUCKETS_MAX) / 2
            && segment.len() <= room
            && let Some((buddy_index, buddy)) = self.locate(hash ^ last_bit(segment.depth))
            && buddy.depth == segment.depth
            && segment.len() + buddy.len() <= room
        {
            let (kept, dropped) = (index.min(buddy_index), index.max(buddy_index));
            self.restructure(|directory| directory.merge(kept, dropped, &inspect));
        }
        if let [only] = &self.segments[..] {
            let half = only.bucket_count() / 2;
            if only.len() == 0 {
                *self = Directory::default();
            } else if half > 0 && only.len() <= Segment::limit(0, half) / 2 {
                self.restructure(|directory| directory.resize_only(half, &inspect));
            }
        }
    }

    /// Runs a change that may reallocate the directory's own arrays.
    #[cold]
    fn restructure(&mut self, change: impl FnOnce(&mut Self)) {
        let _data = DataScope::enter();
        self.heap_bytes -= self.own_bytes();
        change(self);
        self.heap_bytes += self.own_bytes();
    }

    fn own_bytes(&self) -> usize {
        vec_bytes(&self.segments) + vec_bytes(&self.indexes) + self.bounds.heap_bytes()
    }

    fn grow(&mut self, hash: u64, inspect: impl Inspect) {
        match self.locate(hash) {
            Some((index, full)) if full.bucket_count() == BUCKETS_MAX => self.split(index, inspect),
            Some((_, full)) => self.resize_only(2 * full.bucket_count(), inspect),
            None => {
                (self.segments, self.indexes) = (vec![Segment::new(0, 0, 1)], vec![0]);
                self.heap_bytes += self.segments[0].heap_bytes();
            }
        }
    }

    fn resize_only(&mut self, bucket_count: usize, inspect: impl Inspect) {
        let mut new = Segment::new(0, 0, bucket_count);
        self.segments[0].addresses().for_each(|address| new.adopt(address, inspect(address)));
        self.replace(0, new);
    }

    fn replace(&mut self, index: u32, new: Segment) {
        self.heap_bytes += new.heap_bytes();
        self.heap_bytes -= std::mem::replace(&mut self.segments[index as usize], new).heap_bytes();
        self.refresh_bound(index as usize);
    }

    /// Follows a change to the least bound of the segment at `index`, or its removal.
    fn refresh_bound(&mut self, index: usize) {
        let least = self.segments.get(index).map_or(NEVER, |segment| segment.bounds.least());
        if index < self.bounds.len() {
            self.bounds.set(index, least);
        } else if least != NEVER {
            self.rebuild_bounds();
        }
    }

    fn rebuild_bounds(&mut self) {
        self.bounds = Minima::new(self.segments.len().next_power_of_two());
        for (index, segment) in self.segments.iter().enumerate() {
            self.bounds.lower(index, segment.bounds.least());
        }
    }

    fn split(&mut self, index: u32, inspect: impl Inspect) {
        let old = &self.segments[index as usize];
        let depth = old.depth + 1;
        let mut low = Segment::new(old.first_hash, depth, BUCKETS_MAX);
        let mut high = Segment::new(old.first_hash | last_bit(depth), depth, BUCKETS_MAX);
        old.addresses().for_each(|address| {
            let facts @ (hash, _) = inspect(address);
            let half = if hash & last_bit(depth) == 0 { &mut low } else { &mut high };
            half.adopt(address, facts);
        });
        if depth > self.depth {
            self.indexes = self.indexes.iter().flat_map(|&index| [index; 2]).collect();
            (self.depth, self.deepest_count) = (depth, 0);
        }
        if depth == self.depth {
            self.deepest_count += 2;
        }
        self.replace(index, low);
        self.heap_bytes += high.heap_bytes();
        self.segments.push(high);
        self.refresh_bound(self.segments.len() - 1);
        self.point_at(self.segments.len() as u32 - 1);
    }

    /// `kept` is less than `dropped`.
    fn merge(&mut self, kept: u32, dropped: u32, inspect: impl Inspect) {
        let buddy = self.segments.swap_remove(dropped as usize);
        self.heap_bytes -= buddy.heap_bytes();
        self.refresh_bound(dropped as usize);
        self.refresh_bound(self.segments.len());
        let segment = &self.segments[kept as usize];
        let first_hash = segment.first_hash.min(buddy.first_hash);
        let mut merged = Segment::new(first_hash, buddy.depth - 1, BUCKETS_MAX);
        let addresses = segment.addresses().chain(buddy.addresses());
        addresses.for_each(|address| merged.adopt(address, inspect(address)));
        self.replace(kept, merged);
        self.point_at(kept);
        if (dropped as usize) < self.segments.len() {
            self.point_at(dropped);
        }
        if buddy.depth == self.depth {
            self.deepest_count -= 2;
            if self.deepest_count == 0 {
                self.halve();
            }
        }
    }

    fn halve(&mut self) {
        self.depth -= 1;
        self.indexes = self.indexes.iter().step_by(2).copied().collect();
        self.segments.shrink_to(self.indexes.len());
        if self.bounds.len() > self.indexes.len() {
            self.rebuild_bounds();
        }
        self.deepest_count =
            self.segments.iter().filter(|segment| segment.depth == self.depth).count();
    }

    /// Sends all of a segment's prefixes to it.
    fn point_at(&mut self, index: u32) {
        let segment = &self.segments[index as usize];
        let first = self.prefix(segment.first_hash);
        self.indexes[first..][..1 << (self.depth - segment.depth)].fill(index);
    }

    #[inline]
    fn prefix(&self, hash: u64) -> usize {
        // Two shifts, because one of 64 bits would overflow at depth 0.
        (hash >> 1 >> (u64::BITS - 1 - self.depth)) as usize
    }
}

/// The last bit of a prefix of `depth` bits, which tells buddies apart.
fn last_bit(depth: u32) -> u64 {
    1 << (u64::BITS - depth)
}
