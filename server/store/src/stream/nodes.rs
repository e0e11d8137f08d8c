//! A stream's nodes in id order, shared copy-on-write.

use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use imbl::OrdMap;

use super::node::{NewFields, Node};
use super::{LEAF_ITEMS, StreamId, tree_bytes};
use crate::heap::{DataScope, Mover};
use crate::{Garbage, Limits};

/// What it takes to find a node in the tree, in the units of a [`Mover`].
const SEARCH_EFFORT: usize = 8;

/// No node is empty. The newest stays out of the tree: appends and up-to-date readers need no
/// search, and a short stream needs no tree.
#[derive(Clone, Default)]
pub struct Nodes {
    older: OrdMap<StreamId, Arc<Node>>,
    newest: Option<Arc<Node>>,
    node_bytes: usize,
    /// The last of the older nodes that compaction has been to, which no cursor is wide enough for.
    compacted_id: StreamId,
}

impl Nodes {
    pub fn len(&self) -> usize {
        self.older.len() + usize::from(self.newest.is_some())
    }

    pub fn first(&self) -> Option<&Node> {
        self.older.get_min().map(|(_, node)| &**node).or(self.last())
    }

    pub fn last(&self) -> Option<&Node> {
        self.newest.as_deref()
    }

    /// The last node whose base is at or before `id`: the only one that can hold it.
    pub fn floor(&self, id: StreamId) -> Option<&Node> {
        let newest = self.last().filter(|newest| newest.base_id() <= id);
        newest.or_else(|| self.older.get_prev(&id).map(|(_, node)| &**node))
    }

    /// The first node whose base is after `id`.
    pub fn after(&self, id: StreamId) -> Option<&Node> {
        let newest = self.last().filter(|newest| newest.base_id() > id)?;
        let older = self.older.range((Excluded(id), Unbounded)).next();
        Some(older.map_or(newest, |(_, node)| node))
    }

    pub fn push<'a>(&mut self, id: StreamId, fields: impl NewFields<'a>, limits: &Limits) {
        if let Some(node) = &mut self.newest
            && node.has_room(fields.clone(), limits)
        {
            return edit(node, &mut self.node_bytes, |node| node.push(id, fields));
        }
        let mut capacity = 0;
        if let Some(mut full) = self.newest.take() {
            // Entries tend to be alike, so the new node will probably end up the size of this one.
            capacity = full.used_bytes().min(Limits::default().stream_node_max_bytes);
            edit(&mut full, &mut self.node_bytes, Node::shrink);
            self.older.insert(full.base_id(), full);
        }
        let _data = DataScope::enter();
        let node = Node::new(id, fields, capacity);
        self.node_bytes += node.heap_bytes();
        self.newest = Some(Arc::new(node));
    }

    /// Removes some, but not all, of the entries of the node at `base_id`.
    pub fn remove_entries(&mut self, base_id: StreamId, spans: &[Range<usize>]) {
        let newest = self.newest.as_mut().filter(|newest| newest.base_id() == base_id);
        if let Some(node) = newest.or_else(|| self.older.get_mut(&base_id)) {
            edit(node, &mut self.node_bytes, |node| node.remove(spans));
        }
    }

    /// Moves the node at `base_id` to `removed`.
    pub fn remove(&mut self, base_id: StreamId, removed: &mut RemovedNodes) {
        let node = self.older.remove(&base_id).or_else(|| {
            let previous = self.older.get_max().map(|(id, _)| *id);
            std::mem::replace(&mut self.newest, previous.and_then(|id| self.older.remove(&id)))
        });
        if let Some(node) = node {
            self.node_bytes -= node.heap_bytes();
            removed.node_bytes += node.heap_bytes();
            removed.nodes.push(node);
        }
    }

    pub fn heap_bytes(&self) -> usize {
        tree_bytes::<(StreamId, Arc<Node>)>(self.older.len()) + self.node_bytes
    }

    /// Any cursor but 0 goes on where the last call ended.
    pub fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        let mut start = if cursor == 0 { Unbounded } else { Excluded(self.compacted_id) };
        while let Some((&id, _)) = self.older.range((start, Unbounded)).next() {
            compact(self.older.get_mut(&id), mover);
            (self.compacted_id, start) = (id, Excluded(id));
            mover.spend(SEARCH_EFFORT);
            if mover.is_spent() {
                return Some(1);
            }
        }
        compact(self.newest.as_mut(), mover);
        None
    }

    pub fn drop_cost(&self) -> usize {
        drop_cost(self.len(), self.node_bytes) + self.older.len() / LEAF_ITEMS
    }
}

/// Changes a node, and has the sum of all nodes' bytes follow.
fn edit(node: &mut Arc<Node>, sum_bytes: &mut usize, change: impl FnOnce(&mut Node)) {
    let _data = DataScope::enter();
    *sum_bytes -= node.heap_bytes();
    change(Arc::make_mut(node));
    *sum_bytes += node.heap_bytes();
}

fn compact(node: Option<&mut Arc<Node>>, mover: &mut Mover) {
    if let Some(node) = node.and_then(|node| mover.arc(node)) {
        node.compact(mover);
    }
}

/// Nodes on their way to becoming one piece of [`Garbage`].
#[derive(Default)]
pub struct RemovedNodes {
    nodes: Vec<Arc<Node>>,
    node_bytes: usize,
}

impl RemovedNodes {
    pub fn add_to(self, garbage: &mut Garbage) {
        if !self.nodes.is_empty() {
            let cost = drop_cost(self.nodes.len(), self.node_bytes);
            garbage.add(self.nodes, cost);
        }
    }
}

fn drop_cost(node_count: usize, node_bytes: usize) -> usize {
    2 * node_count + node_bytes / 4096
}
