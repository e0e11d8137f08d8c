//! A short sequence of byte strings in one allocation: the small form of every collection.
//!
//! The layout is a flag byte, a 32-bit count, and each element behind its length as a varint.
//! There is no spare capacity, because there may be millions of these and the allocator's size
//! classes already absorb most growth. An *offset* is the place of an element's first byte,
//! counted from the first element; it holds until something before it changes.

use std::ops::Range;

use crate::heap::{DataScope, Mover, block_bytes};
use crate::varint;

const HEADER_BYTES: usize = 5;
/// The bounds on a collection that stays packed although Redis would make it a hash table for the
/// length of an element. Within them a search or a change takes well under a microsecond.
const LONG_MAX_LEN: usize = 128;
const LONG_MAX_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Packed(Box<[u8]>);

impl Packed {
    /// `bytes` came from [`Packed::as_bytes`].
    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        let _data = DataScope::enter();
        Packed(bytes.into())
    }

    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        match self.0.first_chunk::<HEADER_BYTES>() {
            Some([_flags, count @ ..]) => u32::from_le_bytes(*count) as usize,
            None => 0,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The offset just past the last element.
    #[inline]
    pub fn end(&self) -> usize {
        self.body().len()
    }

    #[inline]
    pub fn block(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        block_bytes(self.0.len())
    }

    #[inline]
    pub fn compact(&mut self, mover: &mut Mover) {
        mover.slice(&mut self.0);
    }

    /// Whether a collection with long elements can stay packed, if it takes one more item of
    /// `stride` elements and `added_bytes`.
    #[inline]
    pub fn has_room_for_long(&self, stride: usize, added_bytes: usize) -> bool {
        self.len() < LONG_MAX_LEN * stride && self.end() + added_bytes <= LONG_MAX_BYTES
    }

    /// A byte whose meaning is up to the owner; zero at first.
    #[inline]
    pub fn flags(&self) -> u8 {
        self.0.first().copied().unwrap_or(0)
    }

    pub fn set_flags(&mut self, flags: u8) {
        let _data = DataScope::enter();
        match self.0.first_mut() {
            Some(byte) => *byte = flags,
            None if flags == 0 => {}
            None => self.0 = Box::new([flags, 0, 0, 0, 0]),
        }
    }

    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        self.iter_from(0)
    }

    #[inline]
    pub fn iter_from(&self, offset: usize) -> Iter<'_> {
        let body = self.body();
        Iter { rest: &body[offset..], end: body.len() }
    }

    /// The offset of the element `count` places after the one at `offset`, or the end.
    #[inline]
    pub fn skip(&self, offset: usize, count: usize) -> usize {
        let mut iter = self.iter_from(offset);
        iter.by_ref().take(count).for_each(drop);
        iter.offset()
    }

    /// Looks for `needle` among the elements 0, `stride`, 2 × `stride` and so on. Returns its
    /// offset, and an iterator over the elements after it.
    #[inline]
    pub fn find(&self, needle: &[u8], stride: usize) -> Option<(usize, Iter<'_>)> {
        let mut iter = self.iter();
        loop {
            let offset = iter.offset();
            let element = iter.next()?;
            // Names in one collection tend to share a length and a prefix, so the last byte
            // rules most of them out without a call to `memcmp`.
            if element.last() == needle.last() && element == needle {
                return Some((offset, iter));
            }
            for _ in 1..stride {
                iter.next()?;
            }
        }
    }

    /// Appends `elements`.
    pub fn push(&mut self, elements: &[&[u8]]) {
        self.insert(self.end(), elements);
    }

    /// Puts `elements` before the element at `offset`.
    pub fn insert(&mut self, offset: usize, elements: &[&[u8]]) {
        self.replace(offset, 0, elements);
    }

    /// Removes `count` elements from `offset` on. There must be that many.
    pub fn remove(&mut self, offset: usize, count: usize) {
        self.replace(offset, count, &[]);
    }

    /// Puts `elements` in place of the `count` elements from `offset` on. There must be that many.
    pub fn replace(&mut self, offset: usize, count: usize, elements: &[&[u8]]) {
        let len = self.len() - count + elements.len();
        let old = offset..self.skip(offset, count);
        let new_bytes = elements.iter().map(|element| varint::string_size(element)).sum();
        let mut gap = self.resize_span(old, new_bytes);
        for element in elements {
            let written = varint::write_string(gap, element);
            gap = &mut gap[written..];
        }
        self.set_len(len);
    }

    /// Keeps the groups of `stride` elements that `keep` accepts, in one pass. It is given an
    /// iterator over each group.
    pub fn retain(&mut self, stride: usize, mut keep: impl FnMut(Iter<'_>) -> bool) {
        let (mut read, mut write, mut len) = (0, 0, 0);
        while read < self.end() {
            let end = self.skip(read, stride);
            if keep(Iter { rest: &self.body()[read..end], end }) {
                self.0[HEADER_BYTES..].copy_within(read..end, write);
                write += end - read;
                len += stride;
            }
            read = end;
        }
        self.resize_span(write..read, 0);
        self.set_len(len);
    }

    #[inline]
    fn body(&self) -> &[u8] {
        self.0.get(HEADER_BYTES..).unwrap_or_default()
    }

    fn set_len(&mut self, len: usize) {
        if len == 0 && self.flags() == 0 {
            self.0 = Box::default();
        } else {
            self.0[1..HEADER_BYTES].copy_from_slice(&(len as u32).to_le_bytes());
        }
    }

    /// Makes the bytes at `span` into `new_bytes` bytes of any value, and returns those.
    fn resize_span(&mut self, span: Range<usize>, new_bytes: usize) -> &mut [u8] {
        let _data = DataScope::enter();
        let start = HEADER_BYTES + span.start;
        if span.len() != new_bytes || self.0.is_empty() {
            let tail = HEADER_BYTES + span.end..HEADER_BYTES + self.end();
            let total = start + new_bytes + tail.len();
            let mut bytes = Vec::from(std::mem::take(&mut self.0));
            if total > bytes.len() {
                bytes.reserve_exact(total - bytes.len());
                bytes.resize(total, 0);
            }
            bytes.copy_within(tail, start + new_bytes);
            bytes.truncate(total);
            self.0 = bytes.into_boxed_slice();
        }
        &mut self.0[start..][..new_bytes]
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Packed {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        let mut bytes = vec![0; HEADER_BYTES];
        let mut len = 0;
        for element in elements {
            varint::push(&mut bytes, element.as_ref().len() as u64);
            bytes.extend_from_slice(element.as_ref());
            len += 1;
        }
        let _data = DataScope::enter();
        let mut packed = Packed(bytes[..].into());
        packed.set_len(len);
        packed
    }
}

/// The elements of a [`Packed`], first to last.
#[derive(Clone, Default)]
pub struct Iter<'a> {
    rest: &'a [u8],
    end: usize,
}

impl Iter<'_> {
    /// The offset of the element that comes next.
    #[inline]
    pub fn offset(&self) -> usize {
        self.end - self.rest.len()
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        (!self.rest.is_empty()).then(|| varint::take_string(&mut self.rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_looks_only_at_every_nth_element() {
        let packed: Packed = ["a", "b", "b", "c"].into_iter().collect();
        let (offset, mut rest) = packed.find(b"b", 2).unwrap();
        assert_eq!((offset, rest.offset(), rest.next()), (4, 6, Some(&b"c"[..])));
        assert!(packed.find(b"c", 2).is_none());
    }

    #[test]
    fn retain_drops_whole_groups() {
        let mut packed: Packed = ["a", "1", "b", "2", "c", "1"].into_iter().collect();
        packed.retain(2, |mut pair| pair.nth(1) == Some(b"1"));
        assert_eq!(packed, ["a", "1", "c", "1"].into_iter().collect());
        packed.retain(2, |_| false);
        assert_eq!(packed.heap_bytes(), 0);
    }

    #[test]
    fn flags_outlive_the_elements() {
        let mut packed = Packed::default();
        packed.set_flags(7);
        packed.push(&[b"a"]);
        packed.remove(0, 1);
        assert_eq!((packed.flags(), packed.len()), (7, 0));
    }

    #[test]
    fn edits_match_a_vector() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut packed = Packed::default();
        let mut model: Vec<Vec<u8>> = Vec::new();
        for _ in 0..2_000 {
            let index = random.usize(..=model.len());
            let count = random.usize(..=(model.len() - index).min(3));
            let new: Vec<_> =
                (0..random.usize(..4)).map(|_| vec![random.u8(..); random.usize(..200)]).collect();
            let slices: Vec<_> = new.iter().map(Vec::as_slice).collect();
            packed.replace(packed.skip(0, index), count, &slices);
            model.splice(index..index + count, new);
            assert_eq!(packed.len(), model.len());
            assert!(packed.iter().eq(&model));
        }
    }
}
