//! A stream's log: its entries, and the counters that outlive them.

use std::iter::from_fn;
use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use super::node::Node;
use super::nodes::{Nodes, RemovedNodes};
use super::{COUNT_MAX, Entry, StreamId};
use crate::heap::Mover;
use crate::{Garbage, Limits};

/// How much of its start a stream should lose.
#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    /// Stops at the first node that would have to be cut in two.
    pub whole_nodes_only: bool,
    /// Stops at the first node that could take the number removed past this.
    pub limit: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLen(usize),
    MinId(StreamId),
}

impl Threshold {
    /// Whether the entry `id` should go, from a stream that has `len` entries including it.
    fn excludes(self, id: StreamId, len: usize) -> bool {
        match self {
            Threshold::MaxLen(max_len) => len > max_len,
            Threshold::MinId(min_id) => id < min_id,
        }
    }
}

/// A loader pushes the entries, and then sets the public fields.
#[derive(Clone, Default)]
pub struct Entries {
    nodes: Nodes,
    len: usize,
    first_id: StreamId,
    /// The id that the next entry must exceed. It must not be set below the last entry's.
    pub last_id: StreamId,
    /// The greatest id that was deleted other than by a trim.
    pub max_deleted_id: StreamId,
    /// The number of entries ever added.
    pub added_count: u64,
}

impl Entries {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The first entry's id, or [`StreamId::MIN`] if there is none.
    pub fn first_id(&self) -> StreamId {
        self.first_id
    }

    pub fn first(&self) -> Option<Entry<'_>> {
        self.nodes.first()?.iter().next()
    }

    pub fn last(&self) -> Option<Entry<'_>> {
        self.nodes.last()?.iter().next_back()
    }

    pub fn get(&self, id: StreamId) -> Option<Entry<'_>> {
        self.nodes.floor(id)?.starting_at(id).next().filter(|entry| entry.id == id)
    }

    /// The entries in `ids`, oldest first.
    pub fn range(&self, ids: RangeInclusive<StreamId>) -> impl Iterator<Item = Entry<'_>> {
        let (start, end) = ids.into_inner();
        let first = self.nodes.floor(start).or_else(|| self.nodes.first());
        walk(first, |node| self.nodes.after(node.base_id()))
            .flat_map(move |node| node.starting_at(start))
            .take_while(move |entry| entry.id <= end)
    }

    /// The entries in `ids`, newest first.
    pub fn range_reversed(&self, ids: RangeInclusive<StreamId>) -> impl Iterator<Item = Entry<'_>> {
        let (start, end) = ids.into_inner();
        walk(self.nodes.floor(end), |node| self.nodes.floor(node.base_id().predecessor()?))
            .flat_map(move |node| node.ending_at(end).rev())
            .take_while(move |entry| entry.id >= start)
    }

    /// Appends an entry of names and values, unless `id` is not above the last id.
    #[must_use]
    pub fn push<'a>(
        &mut self,
        id: StreamId,
        fields: impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone,
        limits: &Limits,
    ) -> bool {
        if id <= self.last_id {
            return false;
        }
        self.nodes.push(id, fields, limits);
        if self.is_empty() {
            self.first_id = id;
        }
        self.len += 1;
        self.last_id = id;
        self.added_count = self.added_count.saturating_add(1).min(COUNT_MAX);
        true
    }

    /// Deletes one entry, and says whether it was there.
    pub fn remove(&mut self, id: StreamId, garbage: &mut Garbage) -> bool {
        let Some(node) = self.nodes.floor(id) else { return false };
        let Some((_, span)) = node.starting_at(id).next_span().filter(|found| found.0 == id) else {
            return false;
        };
        let mut removed = RemovedNodes::default();
        self.cut(node.base_id(), node.len(), &[span], &mut removed);
        removed.add_to(garbage);
        self.max_deleted_id = self.max_deleted_id.max(id);
        self.find_first_id();
        true
    }

    /// Removes the oldest entries, and returns how many. If there is a `may_remove`, it is asked
    /// about each in turn, and those that it refuses stay. Otherwise whole nodes go unread.
    pub fn trim(
        &mut self,
        trim: Trim,
        mut may_remove: Option<&mut dyn FnMut(StreamId) -> bool>,
        garbage: &mut Garbage,
    ) -> usize {
        let old_len = self.len;
        let mut removed = RemovedNodes::default();
        // The base of the last node that kept some entries.
        let mut passed = None;
        while let Some(node) = passed.map_or(self.nodes.first(), |id| self.nodes.after(id)) {
            let (base_id, node_len) = (node.base_id(), node.len());
            let is_all_excluded = trim.threshold.excludes(node.top_id(), self.len - node_len + 1);
            if old_len - self.len + node_len > trim.limit
                || trim.whole_nodes_only && !is_all_excluded
            {
                break;
            }
            if is_all_excluded && may_remove.is_none() {
                self.nodes.remove(base_id, &mut removed);
                self.len -= node_len;
                continue;
            }
            let spans = self.spans_to_trim(node, trim.threshold, |id| {
                may_remove.as_mut().is_none_or(|may_remove| may_remove(id))
            });
            self.cut(base_id, node_len, &spans, &mut removed);
            if !is_all_excluded {
                break;
            }
            passed = Some(base_id);
        }
        removed.add_to(garbage);
        if self.len < old_len {
            self.find_first_id();
        }
        old_len - self.len
    }

    fn spans_to_trim(
        &self,
        node: &Node,
        threshold: Threshold,
        mut may_remove: impl FnMut(StreamId) -> bool,
    ) -> SmallVec<[Range<usize>; 4]> {
        let mut spans = SmallVec::new();
        let mut cursor = node.iter();
        while let Some((id, span)) = cursor.next_span()
            && threshold.excludes(id, self.len - spans.len())
        {
            if may_remove(id) {
                spans.push(span);
            }
        }
        spans
    }

    fn cut(
        &mut self,
        base_id: StreamId,
        node_len: usize,
        spans: &[Range<usize>],
        removed: &mut RemovedNodes,
    ) {
        if spans.len() == node_len {
            self.nodes.remove(base_id, removed);
        } else if !spans.is_empty() {
            self.nodes.remove_entries(base_id, spans);
        }
        self.len -= spans.len();
    }

    fn find_first_id(&mut self) {
        self.first_id = self.first().map_or(StreamId::MIN, |entry| entry.id);
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.nodes.heap_bytes()
    }

    pub(super) fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        self.nodes.compact(mover, cursor)
    }

    pub(super) fn drop_cost(&self) -> usize {
        self.nodes.drop_cost()
    }
}

/// Like [`std::iter::successors`], but searches for a node only once it is asked for.
fn walk<'a>(
    first: Option<&'a Node>,
    step: impl Fn(&'a Node) -> Option<&'a Node>,
) -> impl Iterator<Item = &'a Node> {
    let mut current = first;
    first.into_iter().chain(from_fn(move || {
        current = step(current?);
        current
    }))
}
