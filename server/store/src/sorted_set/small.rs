//! A small sorted set: one packed element for each entry, its score followed by its member.

use std::ops::Range;

use smallvec::SmallVec;

use super::score::{EncodedScore, split_score};
use super::{Entry, precedes};
use crate::heap::Mover;
use crate::packed::{self, Packed};

#[derive(Clone, Default)]
pub(super) struct Small(Packed);

impl Small {
    #[inline]
    pub fn block(&self) -> &[u8] {
        self.0.block()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    pub fn compact(&mut self, mover: &mut Mover) {
        self.0.compact(mover);
    }

    #[inline]
    pub fn iter(&self) -> SmallIter<'_> {
        self.range(0..self.len())
    }

    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> SmallIter<'_> {
        SmallIter { elements: self.0.iter_from(self.0.skip(0, ranks.start)), len: ranks.len() }
    }

    /// The rank and the score of a member.
    pub fn find(&self, member: &[u8]) -> Option<(usize, f64)> {
        self.0.iter().enumerate().find_map(|(rank, element)| {
            // The last byte rules out most members before their scores are decoded.
            if member.last().is_some_and(|last| element.last() != Some(last)) {
                return None;
            }
            let (other, score) = decode(element);
            (other == member).then_some((rank, score))
        })
    }

    /// The set must not hold the member.
    pub fn insert(&mut self, entry: Entry) {
        let mut elements = self.0.iter();
        let mut offset = 0;
        while elements.next().is_some_and(|element| precedes(decode(element), entry)) {
            offset = elements.offset();
        }
        self.0.insert(offset, &[&encode(entry)]);
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        self.find(member).inspect(|(rank, _)| self.remove_range(*rank..rank + 1)).is_some()
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        self.0.remove(self.0.skip(0, ranks.start), ranks.len());
    }
}

impl<'a> FromIterator<Entry<'a>> for Small {
    /// The entries must come in order.
    fn from_iter<I: IntoIterator<Item = Entry<'a>>>(entries: I) -> Small {
        Small(entries.into_iter().map(encode).collect())
    }
}

fn encode((member, score): Entry) -> SmallVec<[u8; 96]> {
    // Adding zero turns -0 into 0, as Redis's listpacks do.
    let mut element = SmallVec::from_slice(EncodedScore::new(score + 0.0).as_bytes());
    element.extend_from_slice(member);
    element
}

#[inline]
fn decode(element: &[u8]) -> Entry<'_> {
    let (score, member) = split_score(element);
    (member, score)
}

#[derive(Clone)]
pub(super) struct SmallIter<'a> {
    elements: packed::Iter<'a>,
    len: usize,
}

impl<'a> Iterator for SmallIter<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        self.len = self.len.checked_sub(1)?;
        self.elements.next().map(decode)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}
