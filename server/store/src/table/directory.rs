//! Extendible hashing: finds the segment for a hash, and splits and merges segments one at a time,
//! so that the table never rehashes as a whole.

use super::segment::Segment;

#[derive(Default)]
pub struct Directory {
    /// In no order. Empty until the first insert.
    pub segments: Vec<Segment>,
    /// For each prefix of `depth` bits, the index of its segment.
    indexes: Vec<u32>,
    depth: u32,
    /// How many segments use all of `depth`. With none, `indexes` can be halved.
    deepest_count: usize,
}

impl Directory {
    pub fn heap_bytes(&self) -> usize {
        self.segments.len() * Segment::HEAP_BYTES
            + self.segments.capacity() * size_of::<Segment>()
            + self.indexes.capacity() * size_of::<u32>()
    }

    /// The segment for `hash`, with its index.
    #[inline]
    pub fn locate(&self, hash: u64) -> Option<(u32, &Segment)> {
        let index = *self.indexes.get(self.prefix(hash))?;
        Some((index, &self.segments[index as usize]))
    }

    /// The index of the segment for `hash`, which has room for one more entry.
    #[inline]
    pub fn make_room(&mut self, hash: u64, hash_at: impl Fn(usize) -> u64) -> u32 {
        loop {
            match self.locate(hash) {
                Some((index, found)) if found.len() < Segment::limit(found.depth) => return index,
                Some((index, _)) => self.split(index, &hash_at),
                None => {
                    self.segments.push(Segment::new(0, 0));
                    self.indexes.push(0);
                }
            }
        }
    }

    /// Merges the segment for `hash` with its buddy, for as long as they would be half empty.
    #[inline]
    pub fn compact(&mut self, hash: u64, hash_at: impl Fn(usize) -> u64) {
        while let Some((index, segment)) = self.locate(hash)
            && segment.depth > 0
            && let room = Segment::limit(segment.depth - 1) / 2
            && segment.len() <= room
            && let Some((buddy_index, buddy)) = self.locate(hash ^ last_bit(segment.depth))
            && buddy.depth == segment.depth
            && segment.len() + buddy.len() <= room
        {
            self.merge(index.min(buddy_index), index.max(buddy_index), &hash_at);
        }
    }

    #[cold]
    fn split(&mut self, index: u32, hash_at: impl Fn(usize) -> u64) {
        let old = &self.segments[index as usize];
        let depth = old.depth + 1;
        let mut low = Segment::new(old.first_hash, depth);
        let mut high = Segment::new(old.first_hash | last_bit(depth), depth);
        old.addresses().for_each(|address| {
            let hash = hash_at(address);
            let half = if hash & last_bit(depth) == 0 { &mut low } else { &mut high };
            half.insert(hash, address);
        });
        if depth > self.depth {
            self.indexes = self.indexes.iter().flat_map(|&index| [index; 2]).collect();
            (self.depth, self.deepest_count) = (depth, 0);
        }
        if depth == self.depth {
            self.deepest_count += 2;
        }
        self.segments[index as usize] = low;
        self.segments.push(high);
        self.point_at(self.segments.len() as u32 - 1);
    }

    /// `kept` is less than `dropped`.
    #[cold]
    fn merge(&mut self, kept: u32, dropped: u32, hash_at: impl Fn(usize) -> u64) {
        let buddy = self.segments.swap_remove(dropped as usize);
        let segment = &mut self.segments[kept as usize];
        let mut merged = Segment::new(segment.first_hash.min(buddy.first_hash), buddy.depth - 1);
        segment.addresses().chain(buddy.addresses()).for_each(|address| {
            merged.insert(hash_at(address), address);
        });
        *segment = merged;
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
