//! Walks a run of a sorted set's entries, in either direction.

use std::iter::Rev;
use std::ops::Range;

use smallvec::SmallVec;

use super::small::SmallIter;
use super::tree::TreeIter;
use super::{Entry, Form};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

#[derive(Clone)]
pub struct Iter<'a>(Walk<'a>);

#[derive(Clone)]
enum Walk<'a> {
    SmallAscending(SmallIter<'a>),
    /// Packed elements can be read only forwards, so they are stacked first.
    SmallDescending(SmallVec<[Entry<'a>; 4]>),
    LargeAscending(TreeIter<'a>),
    LargeDescending(Rev<TreeIter<'a>>),
}

impl<'a> Iter<'a> {
    #[inline]
    pub(super) fn new(form: &'a Form, ranks: Range<usize>, order: Order) -> Self {
        use Order::{Ascending, Descending};
        Iter(match (form, order) {
            (Form::Small(small), Ascending) => Walk::SmallAscending(small.range(ranks)),
            (Form::Small(small), Descending) => Walk::SmallDescending(small.range(ranks).collect()),
            (Form::Large(large), Ascending) => Walk::LargeAscending(large.tree().range(ranks)),
            (Form::Large(large), Descending) => {
                Walk::LargeDescending(large.tree().range(ranks).rev())
            }
        })
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        match &mut self.0 {
            Walk::SmallAscending(entries) => entries.next(),
            Walk::SmallDescending(stack) => stack.pop(),
            Walk::LargeAscending(entries) => entries.next(),
            Walk::LargeDescending(entries) => entries.next(),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match &self.0 {
            Walk::SmallAscending(entries) => entries.size_hint(),
            Walk::SmallDescending(stack) => (stack.len(), Some(stack.len())),
            Walk::LargeAscending(entries) => entries.size_hint(),
            Walk::LargeDescending(entries) => entries.size_hint(),
        }
    }
}

impl ExactSizeIterator for Iter<'_> {}
