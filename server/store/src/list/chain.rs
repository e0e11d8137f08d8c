//! The large form of a list: a deque of nodes that clones share copy-on-write.
//!
//! Each node is filed under the position of its first element, on a scale that extends both ways.
//! A push or a pop at an end therefore renumbers nothing, and an index is found by binary search.
//! To change the middle, nodes are taken off at an end and put back. That renumbers them, merges
//! those that now fit together, and costs no more than the search that led there.

use std::collections::{VecDeque, vec_deque};
use std::sync::Arc;

use super::element::Element;
use super::fill::Fill;
use super::node::Node;
use super::{End, Iter};
use crate::Garbage;
use crate::cow_box::CowBox;
use crate::heap::{DataScope, Mover, arc_bytes, block_bytes};

#[derive(Clone, Default)]
pub struct Chain {
    /// No node is empty.
    links: VecDeque<Link>,
    len: usize,
    /// The memory of what the nodes hold.
    bytes: usize,
}

#[derive(Clone)]
pub struct Link {
    position: isize,
    pub node: Arc<Node>,
}

pub type Links<'a> = vec_deque::Iter<'a, Link>;

impl Chain {
    pub fn new(node: Node) -> Self {
        let mut chain = Chain::default();
        if node.len() > 0 {
            chain.attach(End::Back, Arc::new(node));
        }
        chain
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        CowBox::<Self>::block_bytes()
            + block_bytes(self.links.capacity() * size_of::<Link>())
            + self.links.len() * arc_bytes::<Node>()
            + self.bytes
    }

    pub fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        mover.deque(&mut self.links);
        mover.each(cursor, self.links.len(), |mover, index| {
            if let Some(node) = mover.arc(&mut self.links[index].node) {
                node.compact(mover);
            }
        })
    }

    pub fn drop_cost(&self) -> usize {
        2 * self.links.len() + self.bytes / 4096
    }

    /// All the elements as one node, if they are few enough for the small form.
    #[inline]
    pub fn take_if_small(&mut self, fill: Fill) -> Option<Node> {
        let is_small =
            self.links.len() <= 1 && self.links.iter().all(|link| fill.is_half_empty(&link.node));
        let _data = DataScope::enter();
        is_small.then(|| self.detach(End::Back).map(Arc::unwrap_or_clone).unwrap_or_default())
    }

    /// Walks `count` elements away from `from`, starting at the gap before `index`.
    #[inline]
    pub fn walk(&self, from: End, index: usize, count: usize) -> Iter<'_> {
        let (link, offset) = self.locate(index);
        let links = match from {
            End::Front => self.links.range(link + 1..),
            End::Back => self.links.range(..link),
        };
        Iter { reader: self.links[link].node.seek(offset), links, from, remaining: count }
    }

    #[inline]
    pub fn push(&mut self, end: End, element: Element, fill: Fill) {
        let _data = DataScope::enter();
        match self.end_node(end) {
            Some(node) if fill.allows(node.len() + 1, node.size() + element.size()) => {
                self.edit_end(end, |node| node.push(end, element));
            }
            _ => self.attach(end, lone(element)),
        }
    }

    /// Removes `count` elements at `end`. There must be that many.
    #[inline]
    pub fn remove_end(&mut self, end: End, mut count: usize, garbage: &mut Garbage) {
        let _data = DataScope::enter();
        let cost_before = self.drop_cost();
        let mut nodes = Vec::new();
        while let Some(node) = self.end_node(end)
            && node.len() <= count
        {
            count -= node.len();
            nodes.extend(self.detach(end));
        }
        if !nodes.is_empty() {
            garbage.add(nodes, cost_before - self.drop_cost());
            self.release_spine();
        }
        if count > 0 {
            self.edit_end(end, |node| node.remove_end(end, count));
        }
    }

    /// Puts `element` in place of `count` elements, none or one, at `index`.
    pub fn replace(&mut self, index: usize, count: usize, element: Element, fill: Fill) {
        let _data = DataScope::enter();
        let (link, offset) = self.locate(index);
        let node = &self.links[link].node;
        let old_size = node.seek(offset).next(End::Front).map_or(0, Element::size) * count;
        let fits = fill.allows(node.len() + 1 - count, node.size() + element.size() - old_size);
        if fits && count == 1 && node.len() > 1 {
            let node = Arc::make_mut(&mut self.links[link].node);
            self.bytes -= node.heap_bytes();
            node.replace(offset..offset + 1, Some(element));
            self.bytes += node.heap_bytes();
            return;
        }

        let after = self.links.len() - 1 - link;
        let (end, depth) = if link < after { (End::Front, link) } else { (End::Back, after) };
        let mut taken: Vec<_> = std::iter::from_fn(|| self.detach(end)).take(depth + 1).collect();
        let Some(mut node) = taken.pop() else { return };
        if fits && count == 0 {
            Arc::make_mut(&mut node).replace(offset..offset, Some(element));
            taken.push(node);
        } else {
            let before = part(&node, End::Front, offset);
            let after = part(&node, End::Back, node.len() - offset - count);
            let mut pieces = [before, Some(lone(element)), after];
            if end == End::Back {
                pieces.reverse();
            }
            taken.extend(pieces.into_iter().flatten());
        }
        self.put_back(end, taken, fill);
    }

    /// Removes the first `max_count` elements that equal `needle`, and says how many there were.
    pub fn remove_equal(
        &mut self,
        needle: Element,
        from: End,
        max_count: usize,
        fill: Fill,
    ) -> usize {
        let _data = DataScope::enter();
        let mut taken = Vec::new();
        let mut count = 0;
        while count < max_count
            && let Some(mut node) = self.detach(from)
        {
            if node.contains(needle, from) {
                count += Arc::make_mut(&mut node).remove_equal(needle, from, max_count - count);
            }
            if node.len() > 0 {
                taken.push(node);
            }
        }
        self.put_back(from, taken, fill);
        self.release_spine();
        count
    }

    /// The link that holds the element at `index`, and the element's place in it. The length
    /// itself maps to the end of the last link.
    #[inline]
    fn locate(&self, index: usize) -> (usize, usize) {
        let position = self.links[0].position + index as isize;
        let last = self.links.len() - 1;
        let link = if position >= self.links[last].position {
            last
        } else if position < self.links[1].position {
            0
        } else {
            self.links.partition_point(|link| link.position <= position) - 1
        };
        (link, (position - self.links[link].position) as usize)
    }

    #[inline]
    fn end_node(&self, end: End) -> Option<&Node> {
        let link = if end == End::Front { self.links.front() } else { self.links.back() };
        link.map(|link| &*link.node)
    }

    #[inline]
    fn edit_end(&mut self, end: End, edit: impl FnOnce(&mut Node)) {
        let link = if end == End::Front { self.links.front_mut() } else { self.links.back_mut() };
        let Some(link) = link else { return };
        let node = Arc::make_mut(&mut link.node);
        let (old_len, old_bytes) = (node.len(), node.heap_bytes());
        edit(node);
        self.len = self.len + node.len() - old_len;
        self.bytes = self.bytes + node.heap_bytes() - old_bytes;
        if end == End::Front {
            link.position += old_len as isize - node.len() as isize;
        }
    }

    fn attach(&mut self, end: End, node: Arc<Node>) {
        let (len, bytes) = (node.len(), node.heap_bytes());
        let start = self.links.front().map_or(0, |link| link.position);
        if self.links.len() == self.links.capacity() {
            self.links.reserve_exact(self.links.len() / 2 + 1);
        }
        match end {
            End::Front => self.links.push_front(Link { position: start - len as isize, node }),
            End::Back => self.links.push_back(Link { position: start + self.len as isize, node }),
        }
        self.len += len;
        self.bytes += bytes;
    }

    fn detach(&mut self, end: End) -> Option<Arc<Node>> {
        let link = if end == End::Front { self.links.pop_front() } else { self.links.pop_back() }?;
        self.len -= link.node.len();
        self.bytes -= link.node.heap_bytes();
        Some(link.node)
    }

    /// Attaches `taken`, last first, and joins the neighbours that fit in one node.
    fn put_back(&mut self, end: End, taken: Vec<Arc<Node>>, fill: Fill) {
        for mut node in taken.into_iter().rev() {
            let fits =
                |inner: &Node| fill.allows(inner.len() + node.len(), inner.joined_size(&node));
            if self.end_node(end).is_some_and(fits)
                && let Some(mut other) = self.detach(end)
            {
                if end == End::Back {
                    std::mem::swap(&mut node, &mut other);
                }
                Arc::make_mut(&mut node).append(&other);
            }
            self.attach(end, node);
        }
    }

    fn release_spine(&mut self) {
        if self.links.len() < self.links.capacity() / 8 {
            self.links.shrink_to(self.links.len() * 2);
        }
    }
}

fn lone(element: Element) -> Arc<Node> {
    let mut node = Node::default();
    node.push(End::Back, element);
    Arc::new(node)
}

/// The `count` elements at `end` of `node`, if any. The whole of a node is not copied, since it
/// may be one huge element.
fn part(node: &Arc<Node>, end: End, count: usize) -> Option<Arc<Node>> {
    let mut part = (count > 0).then(|| Arc::clone(node))?;
    if count < node.len() {
        Arc::make_mut(&mut part).remove_end(end.opposite(), node.len() - count);
    }
    Some(part)
}
