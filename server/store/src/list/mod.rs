//! Lists: one node while small, and a chain of nodes when large.
//!
//! The two forms are Redis's `listpack` and `quicklist`, and convert at the same sizes. Lists have
//! a node format of their own because they are read and written at both ends.

mod chain;
mod element;
mod fill;
mod node;
#[cfg(test)]
mod tests;

use std::ops::Range;

use chain::{Chain, Links};
pub use element::Element;
use fill::Fill;
use node::{MAX_NODE_BYTES, Node, Reader};

use crate::cow_box::CowBox;
use crate::heap::{DataScope, Mover};
use crate::{Garbage, Limits, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    pub fn opposite(self) -> End {
        if self == End::Front { End::Back } else { End::Front }
    }

    /// The indexes of the `count` elements at this end of `len`.
    #[inline]
    fn span(self, count: usize, len: usize) -> Range<usize> {
        if self == End::Front { 0..count } else { len - count..len }
    }
}

#[derive(Clone)]
pub struct List(Form);

#[derive(Clone)]
enum Form {
    Small(Node),
    Large(CowBox<Chain>),
}

impl Default for List {
    fn default() -> Self {
        List(Form::Small(Node::default()))
    }
}

impl List {
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Small(node) => node.len(),
            Form::Large(chain) => chain.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, index: usize) -> Option<Element<'_>> {
        self.range(index..index.saturating_add(1)).next()
    }

    /// All elements, front to back.
    pub fn iter(&self) -> Iter<'_> {
        self.walk(End::Front, 0, usize::MAX)
    }

    /// The elements at those indexes of `range` that exist.
    #[inline]
    pub fn range(&self, range: Range<usize>) -> Iter<'_> {
        self.walk(End::Front, range.start, range.len())
    }

    /// Up to `count` elements on the way from `from` to the other end, after the first `skip`.
    #[inline]
    pub fn walk(&self, from: End, skip: usize, count: usize) -> Iter<'_> {
        let rest = self.len().saturating_sub(skip);
        let index = if from == End::Front { self.len() - rest } else { rest };
        let remaining = count.min(rest);
        match &self.0 {
            Form::Small(node) => {
                Iter { reader: node.seek(index), links: Links::default(), from, remaining }
            }
            Form::Large(chain) => chain.walk(from, index, remaining),
        }
    }

    #[inline]
    pub fn push(&mut self, end: End, bytes: &[u8], limits: &Limits) {
        self.extend(end, std::iter::once(bytes), limits);
    }

    /// Pushes each of `elements` in turn.
    #[inline]
    pub fn extend<'a>(
        &mut self,
        end: End,
        elements: impl Iterator<Item = &'a [u8]> + Clone,
        limits: &Limits,
    ) {
        let fill = Fill::new(limits);
        self.make_room(elements.clone(), fill);
        let elements = elements.map(Element::new);
        match &mut self.0 {
            Form::Small(node) => elements.for_each(|element| node.push(end, element)),
            Form::Large(chain) => elements.for_each(|element| chain.push(end, element, fill)),
        }
    }

    /// Puts `bytes` before the element at `index`, which may be the length.
    pub fn insert(&mut self, index: usize, bytes: &[u8], limits: &Limits) {
        self.replace(index, 0, bytes, Fill::new(limits));
    }

    /// Overwrites the element at `index`, which must exist.
    pub fn set(&mut self, index: usize, bytes: &[u8], limits: &Limits) {
        self.replace(index, 1, bytes, Fill::new(limits));
        self.shrink(limits);
    }

    /// Removes up to `count` elements at `end`.
    #[inline]
    pub fn remove_end(&mut self, end: End, count: usize, limits: &Limits) -> Garbage {
        self.keep(end.opposite().span(self.len().saturating_sub(count), self.len()), limits)
    }

    /// Removes all elements outside `range`, which must lie within the list.
    #[inline]
    pub fn keep(&mut self, range: Range<usize>, limits: &Limits) -> Garbage {
        let mut garbage = Garbage::default();
        for (end, count) in [(End::Back, self.len() - range.end), (End::Front, range.start)] {
            match &mut self.0 {
                _ if count == 0 => {}
                Form::Small(node) => node.remove_end(end, count),
                Form::Large(chain) => chain.remove_end(end, count, &mut garbage),
            }
        }
        self.shrink(limits);
        garbage
    }

    /// Removes the first `max_count` elements that equal `bytes`, and says how many there were.
    pub fn remove_equal(
        &mut self,
        bytes: &[u8],
        from: End,
        max_count: usize,
        limits: &Limits,
    ) -> usize {
        let needle = Element::new(bytes);
        let count = match &mut self.0 {
            Form::Small(node) => node.remove_equal(needle, from, max_count),
            Form::Large(chain) => chain.remove_equal(needle, from, max_count, Fill::new(limits)),
        };
        self.shrink(limits);
        count
    }

    fn replace(&mut self, index: usize, count: usize, bytes: &[u8], fill: Fill) {
        self.make_room(std::iter::once(bytes), fill);
        let element = Element::new(bytes);
        match &mut self.0 {
            Form::Small(node) => node.replace(index..index + count, Some(element)),
            Form::Large(chain) if chain.len() == 0 => chain.push(End::Back, element, fill),
            Form::Large(chain) => chain.replace(index, count, element, fill),
        }
    }

    /// Changes to the large form unless `elements` fit in the small one. Like Redis, this counts
    /// only the bytes of the new elements, so the small form can end up somewhat over the limit.
    #[inline]
    fn make_room<'a>(&mut self, elements: impl Iterator<Item = &'a [u8]>, fill: Fill) {
        /// The most that an element which fits in a node takes beyond its own bytes.
        const MAX_OVERHEAD_BYTES: usize = 5;
        let Form::Small(node) = &mut self.0 else { return };
        let (count, bytes) =
            elements.fold((0, 0), |(count, bytes), new| (count + 1, bytes + new.len()));
        if !fill.allows(node.len() + count, node.listpack_bytes() + bytes)
            || node.size() + bytes + count * MAX_OVERHEAD_BYTES > MAX_NODE_BYTES
        {
            let _data = DataScope::enter();
            self.0 = Form::Large(CowBox::new(Chain::new(std::mem::take(node))));
        }
    }

    #[inline]
    fn shrink(&mut self, limits: &Limits) {
        if let Form::Large(chain) = &mut self.0
            && let Some(node) = chain.take_if_small(Fill::new(limits))
        {
            self.0 = Form::Small(node);
        }
    }
}

impl Object for List {
    #[inline]
    fn first_block(&self) -> &[u8] {
        if let Form::Small(node) = &self.0 { node.block() } else { &[] }
    }

    fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Small(_) => "listpack",
            Form::Large(_) => "quicklist",
        }
    }

    #[inline]
    fn is_spent(&self) -> bool {
        self.is_empty()
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Small(node) => node.heap_bytes(),
            Form::Large(chain) => chain.heap_bytes(),
        }
    }

    fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        match &mut self.0 {
            Form::Small(node) => node.compact(mover),
            Form::Large(chain) => return chain.relocate(mover)?.compact(mover, cursor),
        }
        None
    }

    fn drop_cost(&self) -> usize {
        match &self.0 {
            Form::Small(node) => 1 + node.heap_bytes() / 4096,
            Form::Large(chain) => chain.drop_cost(),
        }
    }
}

/// Consecutive elements of a [`List`].
#[derive(Clone)]
pub struct Iter<'a> {
    reader: Reader<'a>,
    /// The nodes that come after the reader's.
    links: Links<'a>,
    from: End,
    remaining: usize,
}

impl<'a> Iterator for Iter<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        self.remaining = self.remaining.checked_sub(1)?;
        loop {
            if let Some(element) = self.reader.next(self.from) {
                return Some(element);
            }
            let link =
                if self.from == End::Front { self.links.next() } else { self.links.next_back() };
            self.reader = link?.node.reader(self.from);
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Iter<'_> {}
