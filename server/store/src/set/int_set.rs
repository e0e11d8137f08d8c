//! Sorted integers of one width in one allocation: the small form of a set of numbers.

use crate::heap::{DataScope, Mover, block_bytes};

/// The first byte is the width, 2, 4 or 8, and little-endian integers follow.
#[derive(Clone, Default)]
pub struct IntSet(Box<[u8]>);

fn width_of(value: i64) -> usize {
    if i16::try_from(value).is_ok() {
        2
    } else if i32::try_from(value).is_ok() {
        4
    } else {
        8
    }
}

impl IntSet {
    #[inline]
    pub fn block(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    fn width(&self) -> usize {
        self.0.first().map_or(2, |&width| width.into())
    }

    #[inline]
    fn body(&self) -> &[u8] {
        self.0.get(1..).unwrap_or_default()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.body().len() >> self.width().trailing_zeros()
    }

    pub fn heap_bytes(&self) -> usize {
        block_bytes(self.0.len())
    }

    pub fn compact(&mut self, mover: &mut Mover) {
        mover.slice(&mut self.0);
    }

    #[inline]
    pub fn get(&self, index: usize) -> i64 {
        let body = self.body();
        match self.width() {
            2 => i16::from_le_bytes(body.as_chunks().0[index]).into(),
            4 => i32::from_le_bytes(body.as_chunks().0[index]).into(),
            _ => i64::from_le_bytes(body.as_chunks().0[index]),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = i64> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The index of `value`, or else the index that it would get.
    #[inline]
    pub fn search(&self, value: i64) -> Result<usize, usize> {
        fn among<const WIDTH: usize, T: Into<i64>>(
            body: &[u8],
            read: impl Fn([u8; WIDTH]) -> T,
            value: i64,
        ) -> Result<usize, usize> {
            body.as_chunks().0.binary_search_by_key(&value, |bytes| read(*bytes).into())
        }
        match self.width() {
            2 => among(self.body(), i16::from_le_bytes, value),
            4 => among(self.body(), i32::from_le_bytes, value),
            _ => among(self.body(), i64::from_le_bytes, value),
        }
    }

    /// Adds `value`, and tells whether it is new.
    pub fn insert(&mut self, value: i64) -> bool {
        let _data = DataScope::enter();
        let Err(index) = self.search(value) else { return false };
        let width = self.width().max(width_of(value));
        let mut bytes = Vec::with_capacity(1 + (self.len() + 1) * width);
        bytes.push(width as u8);
        if width == self.width() {
            bytes.extend_from_slice(self.body());
        } else {
            self.iter().for_each(|old| bytes.extend_from_slice(&old.to_le_bytes()[..width]));
        }
        let start = 1 + index * width;
        bytes.splice(start..start, value.to_le_bytes()[..width].iter().copied());
        self.0 = bytes.into();
        true
    }

    pub fn remove_at(&mut self, index: usize) {
        let _data = DataScope::enter();
        let (before, after) = self.0.split_at(1 + index * self.width());
        self.0 = [before, &after[self.width()..]].concat().into();
    }
}
