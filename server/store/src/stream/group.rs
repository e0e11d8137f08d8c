//! A consumer group: how far it has read, its consumers, and which of them holds each entry.

use std::ops::RangeInclusive;

use imbl::{OrdMap, OrdSet};

use super::pending::{Delivery, Pending};
use super::{LEAF_ITEMS, Name, Progress, StreamId, tree_bytes};
use crate::Garbage;
use crate::heap::shared_bytes;

#[derive(Clone)]
pub struct Consumer {
    /// When it last tried to read or claim.
    pub seen_ms: u64,
    /// When it last got an entry.
    pub active_ms: Option<u64>,
    pending: OrdSet<StreamId>,
}

impl Consumer {
    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    pub fn pending_ids(&self, ids: RangeInclusive<StreamId>) -> impl Iterator<Item = StreamId> {
        self.pending.range(ids).copied()
    }
}

/// A loader creates the consumers, and then assigns the pending entries.
#[derive(Clone)]
pub struct Group {
    pub progress: Progress,
    consumers: OrdMap<Name, Consumer>,
    /// The memory of the consumers' names.
    name_bytes: usize,
    pending: Pending,
}

impl Group {
    pub(super) fn new(progress: Progress) -> Self {
        Group { progress, consumers: OrdMap::new(), name_bytes: 0, pending: Pending::default() }
    }

    /// The consumers, in order of name.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = (&Name, &Consumer)> {
        self.consumers.iter()
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    pub fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name)
    }

    /// Adds a consumer, unless there is one of that name.
    pub fn create_consumer(&mut self, name: &[u8], seen_ms: u64) -> bool {
        let is_new = !self.consumers.contains_key(name);
        if is_new {
            let consumer = Consumer { seen_ms, active_ms: None, pending: OrdSet::new() };
            self.consumers.insert(name.into(), consumer);
            self.name_bytes += shared_bytes(name.len());
        }
        is_new
    }

    /// Removes a consumer with its pending entries, and returns how many those were.
    ///
    /// They are mixed with the other consumers' in the group's list. Either they are picked out of
    /// it or the others are copied to a new one, whichever is less work.
    pub fn remove_consumer(&mut self, name: &[u8], garbage: &mut Garbage) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        self.name_bytes -= shared_bytes(name.len());
        let len = consumer.pending_len();
        if len > self.pending.len() - len + self.consumers.len() {
            let others = self.consumers.values().flat_map(|other| other.pending.iter().copied());
            let others = others.chain(self.pending.released());
            let kept = self.pending.subset(others);
            let cost = self.pending.drop_cost();
            garbage.add(std::mem::replace(&mut self.pending, kept), cost);
        } else {
            for id in &consumer.pending {
                self.pending.remove(*id);
            }
        }
        garbage.add(consumer, len.div_ceil(LEAF_ITEMS));
        Some(len)
    }

    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    pub fn delivery(&self, id: StreamId) -> Option<&Delivery> {
        self.pending.get(id)
    }

    /// The pending entries in `ids`, in order.
    pub fn pending(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl DoubleEndedIterator<Item = (StreamId, &Delivery)> {
        self.pending.range(ids)
    }

    /// The pending entries in `ids` that one of this group's consumers holds, in order.
    pub fn pending_of(
        &self,
        consumer: &Consumer,
        ids: RangeInclusive<StreamId>,
    ) -> impl Iterator<Item = (StreamId, &Delivery)> {
        consumer.pending_ids(ids).filter_map(|id| Some((id, self.delivery(id)?)))
    }

    /// Every pending id with the time of its delivery, the longest idle first.
    pub fn pending_by_time(&self) -> impl Iterator<Item = (StreamId, u64)> {
        self.pending.by_time()
    }

    /// Makes `id` pending for `consumer`, taking it from any other. Does nothing if there is no
    /// such consumer.
    pub fn assign(&mut self, id: StreamId, consumer: &[u8], time_ms: u64, delivery_count: u64) {
        let Some((name, owner)) = self.consumers.get_key_value_mut(consumer) else { return };
        let was_the_owner = owner.pending.insert(id).is_some();
        let old = self.pending.insert(id, Some(name.clone()), time_ms, delivery_count);
        if let Some(old) = old.filter(|_| !was_the_owner) {
            self.take_from(old, id);
        }
    }

    /// Makes `id` pending for no consumer, behind those that were released before.
    pub fn release(&mut self, id: StreamId, delivery_count: u64) {
        if let Some(old) = self.pending.insert(id, None, 0, delivery_count) {
            self.take_from(old, id);
        }
    }

    /// The pending ids that no consumer holds, in the order of their release.
    pub fn released(&self) -> impl Iterator<Item = StreamId> {
        self.pending.released()
    }

    /// Removes `id` from the pending list, and says whether it was there.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        self.pending.remove(id).map(|old| self.take_from(old, id)).is_some()
    }

    fn take_from(&mut self, old: Delivery, id: StreamId) {
        if let Some(consumer) = old.consumer.and_then(|name| self.consumers.get_mut(&name)) {
            consumer.pending.remove(&id);
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        // Each consumer that holds any entries has a leaf that is not full.
        let holder_count = self.consumers.len().min(self.pending.len());
        tree_bytes::<(Name, Consumer)>(self.consumers.len())
            + self.name_bytes
            + tree_bytes::<StreamId>(self.pending.len() + holder_count * LEAF_ITEMS / 2)
            + self.pending.heap_bytes()
    }

    pub(super) fn drop_cost(&self) -> usize {
        1 + 2 * self.consumers.len() + self.pending.len() / LEAF_ITEMS + self.pending.drop_cost()
    }
}
