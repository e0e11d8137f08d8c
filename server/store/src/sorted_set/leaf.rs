//! A leaf of the tree: a bounded run of entries, whose members are packed in order into one buffer.

use std::ops::Range;
use std::sync::Arc;

use super::Entry;
use super::boundary::{self, Boundary, MemberTest};
use crate::heap::{Mover, roomy_bytes, shared_bytes, vec_bytes};

/// One entry for each bit of [`Leaf::long_mask`].
pub(super) const LEAF_CAPACITY: usize = 64;

/// Longer members are kept out of the buffer, so that changing a neighbour never moves them.
const MAX_INLINE_BYTES: usize = 128;

#[derive(Clone)]
pub(super) struct Leaf {
    /// The members that are not long.
    bytes: Vec<u8>,
    len: usize,
    /// Bit `i` is set if the member of entry `i` is long.
    long_mask: u64,
    long_members: Vec<Arc<[u8]>>,
    long_bytes: usize,
    /// Entry `i` lies between offsets `i` and `i + 1`.
    offsets: [u16; LEAF_CAPACITY + 1],
    /// Those past the last entry are infinite.
    scores: [f64; LEAF_CAPACITY],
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
            scores: [f64::INFINITY; LEAF_CAPACITY],
        }
    }
}

impl Leaf {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Entry<'_> {
        let member = if self.long_mask >> index & 1 == 0 {
            &self.bytes[self.span(index..index + 1)]
        } else {
            &*self.long_members[self.long_count_before(index)]
        };
        (member, self.scores[index])
    }

    /// The number of entries before `boundary`.
    #[inline]
    pub fn rank_of(&self, boundary: Boundary<impl MemberTest>) -> usize {
        let (mut low, mut high) = (0, self.len);
        if let Some(score) = boundary.score {
            low = self.count_scores(|other| other < score);
            if self.scores.get(low) != Some(&score) {
                return low;
            }
            high = high.min(self.count_scores(|other| other <= score));
        }
        while low < high {
            let middle = (low + high) / 2;
            if (boundary.follows)(self.get(middle).0) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The index of an entry that is here. If no other has its score, no member is read.
    #[inline]
    pub fn index_of(&self, entry @ (_, score): Entry) -> usize {
        let first = self.count_scores(|other| other < score);
        let is_alone = self.scores.get(first + 1) != Some(&score);
        if is_alone { first } else { self.rank_of(boundary::before(entry)) }
    }

    /// The number of leading scores that are `low`. It takes two steps whose loads overlap, where a
    /// binary search would wait for six cache misses in turn.
    #[inline(always)]
    fn count_scores(&self, is_low: impl Fn(f64) -> bool) -> usize {
        const GROUP_LEN: usize = 8;
        let (groups, _) = self.scores.as_chunks::<GROUP_LEN>();
        let earlier = groups[..groups.len() - 1].iter();
        let group = earlier.filter(|group| is_low(group[GROUP_LEN - 1])).count();
        group * GROUP_LEN + groups[group].iter().filter(|score| is_low(**score)).count()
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

        let inline = if is_long { &[] } else { member };
        let (start, size, old_end) = (self.offsets[index].into(), inline.len(), self.bytes.len());
        self.reserve(size);
        self.bytes.extend_from_slice(inline);
        if start < old_end {
            self.bytes.copy_within(start..old_end, start + size);
            self.bytes[start..][..size].copy_from_slice(inline);
        }

        self.scores.copy_within(index..self.len, index + 1);
        self.scores[index] = score;
        self.offsets.copy_within(index..=self.len, index + 1);
        self.len += 1;
        self.shift_offsets(index, size as u16);
    }

    /// Adds to the offsets after the one at `index`. Going over all of them takes a few vector
    /// instructions and no branch.
    #[inline]
    fn shift_offsets(&mut self, index: usize, change: u16) {
        for (offset, place) in self.offsets[1..].iter_mut().zip(0i16..) {
            *offset = offset.wrapping_add(if place >= index as i16 { change } else { 0 });
        }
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

        let len = self.len - (end - start);
        self.scores.copy_within(end..self.len, start);
        self.scores[len..self.len].fill(f64::INFINITY);
        self.offsets.copy_within(end + 1..=self.len, start + 1);
        self.shift_offsets(start, size.wrapping_neg());
        self.len = len;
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

        self.scores[self.len..][..end - start].copy_from_slice(&other.scores[start..end]);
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
