//! A leaf of the tree: a bounded run of entries, packed in order into one buffer.

use std::ops::Range;
use std::sync::Arc;

use super::Entry;
use super::score::{EncodedScore, split_score};
use crate::heap::{Mover, roomy_bytes, shared_bytes, vec_bytes};

/// One entry for each bit of [`Leaf::long_mask`].
pub(super) const LEAF_CAPACITY: usize = 64;

/// Longer members are kept out of the buffer, so that changing a neighbour never moves them.
const MAX_INLINE_BYTES: usize = 128;

#[derive(Clone)]
pub(super) struct Leaf {
    /// Each entry's score, followed by its member unless that is long.
    bytes: Vec<u8>,
    len: usize,
    /// Bit `i` is set if the member of entry `i` is long.
    long_mask: u64,
    long_members: Vec<Arc<[u8]>>,
    long_bytes: usize,
    /// Entry `i` lies between offsets `i` and `i + 1`.
    offsets: [u16; LEAF_CAPACITY + 1],
}

impl Default for Leaf {
    fn default() -> Self {
        let offsets = [0; LEAF_CAPACITY + 1];
        Leaf {
            bytes: Vec::new(),
            len: 0,
            long_mask: 0,
            long_members: Vec::new(),
            long_bytes: 0,
            offsets,
        }
    }
}

impl Leaf {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, index: usize) -> Entry<'_> {
        let (score, member) = split_score(&self.bytes[self.span(index..index + 1)]);
        if self.long_mask >> index & 1 == 0 {
            (member, score)
        } else {
            (&self.long_members[self.long_count_before(index)], score)
        }
    }

    /// The number of leading entries for which `is_before` holds.
    #[inline]
    pub fn partition_point(&self, is_before: impl Fn(Entry) -> bool) -> usize {
        let (mut low, mut high) = (0, self.len);
        while low < high {
            let middle = (low + high) / 2;
            if is_before(self.get(middle)) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The leaf must have room.
    pub fn insert(&mut self, index: usize, (member, score): Entry) {
        let is_long = member.len() > MAX_INLINE_BYTES;
        if is_long {
            self.long_bytes += shared_bytes(member.len());
            self.long_members.insert(self.long_count_before(index), member.into());
        }
        let later_bits = self.long_mask & !bits_below(index);
        self.long_mask ^= later_bits ^ later_bits << 1 ^ u64::from(is_long) << index;

        let score = EncodedScore::new(score);
        let (score, inline) = (score.as_bytes(), if is_long { &[] } else { member });
        let (start, size) = (usize::from(self.offsets[index]), score.len() + inline.len());
        let old_end = self.bytes.len();
        self.reserve(size);
        self.bytes.resize(old_end + size, 0);
        self.bytes.copy_within(start..old_end, start + size);
        self.bytes[start..][..score.len()].copy_from_slice(score);
        self.bytes[start + score.len()..start + size].copy_from_slice(inline);

        self.offsets.copy_within(index..=self.len, index + 1);
        self.len += 1;
        self.offsets[index + 1..=self.len].iter_mut().for_each(|offset| *offset += size as u16);
    }

    /// Removes some entries, and gives their long members to `discard`.
    pub fn remove(&mut self, indexes: Range<usize>, discard: impl FnMut(Arc<[u8]>)) {
        let Range { start, end } = indexes;
        if self.long_mask != 0 {
            let long = self.long_count_before(start)..self.long_count_before(end);
            self.long_bytes -= self.bytes_of_long(long.clone());
            self.long_members.drain(long).for_each(discard);
            let later_bits = self.long_mask.unbounded_shr(end as u32).unbounded_shl(start as u32);
            self.long_mask = self.long_mask & bits_below(start) | later_bits;
        }

        let span = self.span(indexes);
        let size = span.len() as u16;
        self.bytes.drain(span);
        if self.bytes.len() < self.bytes.capacity() / 3 {
            self.bytes.shrink_to_fit();
        }

        self.offsets.copy_within(end..=self.len, start);
        self.len -= end - start;
        self.offsets[start..=self.len].iter_mut().for_each(|offset| *offset -= size);
    }

    /// Copies some entries of `other` to the end of this leaf, which must have room.
    pub fn extend_from(&mut self, other: &Leaf, indexes: Range<usize>) {
        let Range { start, end } = indexes;
        let long = other.long_count_before(start)..other.long_count_before(end);
        self.long_bytes += other.bytes_of_long(long.clone());
        self.long_members.extend_from_slice(&other.long_members[long]);
        self.long_mask |= (other.long_mask & bits_below(end)) >> start << self.len;

        let span = other.span(indexes);
        self.reserve(span.len());
        self.bytes.extend_from_slice(&other.bytes[span]);

        let base = self.offsets[self.len];
        for offset in &other.offsets[start + 1..=end] {
            self.len += 1;
            self.offsets[self.len] = base + offset - other.offsets[start];
        }
    }

    /// Moves the upper half of the entries to a new leaf.
    pub fn split(&mut self) -> Leaf {
        let (mut lower, mut upper) = (Leaf::default(), Leaf::default());
        lower.extend_from(self, 0..self.len / 2);
        upper.extend_from(self, self.len / 2..self.len);
        *self = lower;
        upper
    }

    pub fn heap_bytes(&self) -> usize {
        vec_bytes(&self.bytes) + vec_bytes(&self.long_members) + self.long_bytes
    }

    pub fn compact(&mut self, mover: &mut Mover) {
        mover.vec(&mut self.bytes);
        mover.vec(&mut self.long_members);
        self.long_members.iter_mut().for_each(|member| mover.shared_bytes(member));
    }

    fn bytes_of_long(&self, indexes: Range<usize>) -> usize {
        self.long_members[indexes].iter().map(|member| shared_bytes(member.len())).sum()
    }

    /// A vector's own doubling would leave a third of a large set's memory unused.
    fn reserve(&mut self, additional: usize) {
        let needed = self.bytes.len() + additional;
        if needed > self.bytes.capacity() {
            let capacity = roomy_bytes(needed.next_multiple_of(64));
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
    }

    #[inline]
    fn span(&self, indexes: Range<usize>) -> Range<usize> {
        self.offsets[indexes.start].into()..self.offsets[indexes.end].into()
    }

    fn long_count_before(&self, index: usize) -> usize {
        (self.long_mask & bits_below(index)).count_ones() as usize
    }
}

fn bits_below(index: usize) -> u64 {
    !u64::MAX.unbounded_shl(index as u32)
}
