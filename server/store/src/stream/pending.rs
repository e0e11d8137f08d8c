//! A group's pending list: the entries that were delivered and not yet acknowledged.

use std::ops::RangeInclusive;

use imbl::OrdMap;

use super::{LEAF_ITEMS, Name, StreamId, tree_bytes};

/// The latest delivery of a pending entry.
#[derive(Clone)]
pub struct Delivery {
    /// `None` once it has been released with `XNACK`. Its time is then zero.
    pub consumer: Option<Name>,
    pub time_ms: u64,
    /// How many times the entry has been delivered.
    pub count: u64,
    /// Orders the deliveries of one millisecond as they were made.
    ticket: u64,
}

impl Delivery {
    pub fn idle_ms(&self, now_ms: u64) -> u64 {
        now_ms.saturating_sub(self.time_ms)
    }

    /// A released entry is idle enough for any claim.
    pub fn has_idled(&self, min_idle_ms: u64, now_ms: u64) -> bool {
        self.consumer.is_none() || self.idle_ms(now_ms) >= min_idle_ms
    }

    /// Released entries come first, in the order of their release.
    fn rank(&self) -> (u64, u64) {
        (self.time_ms, self.ticket | u64::from(self.consumer.is_some()) << 63)
    }
}

/// Indexed by id and by time, so that finding idle entries does not pass over busy ones.
#[derive(Clone, Default)]
pub struct Pending {
    by_id: OrdMap<StreamId, Delivery>,
    by_time: OrdMap<(u64, u64), StreamId>,
    next_ticket: u64,
}

impl Pending {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn get(&self, id: StreamId) -> Option<&Delivery> {
        self.by_id.get(&id)
    }

    pub fn range(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl DoubleEndedIterator<Item = (StreamId, &Delivery)> {
        self.by_id.range(ids).map(|(id, delivery)| (*id, delivery))
    }

    pub fn by_time(&self) -> impl Iterator<Item = (StreamId, u64)> {
        self.by_time.iter().map(|((time_ms, _), id)| (*id, *time_ms))
    }

    pub fn released(&self) -> impl Iterator<Item = StreamId> {
        self.by_time.range(..(0, 1 << 63)).map(|(_, id)| *id)
    }

    /// Records a delivery, and returns the one that it replaces.
    pub fn insert(
        &mut self,
        id: StreamId,
        consumer: Option<Name>,
        time_ms: u64,
        count: u64,
    ) -> Option<Delivery> {
        self.next_ticket += 1;
        self.place(id, Delivery { consumer, time_ms, count, ticket: self.next_ticket })
    }

    pub fn remove(&mut self, id: StreamId) -> Option<Delivery> {
        // Looking first spares a shared tree the copy of a path that would not change.
        let old = self.get(id)?;
        self.by_time.remove(&old.rank());
        self.by_id.remove(&id)
    }

    /// A new list of only these ids.
    pub fn subset(&self, ids: impl Iterator<Item = StreamId>) -> Pending {
        let mut subset = Pending { next_ticket: self.next_ticket, ..Pending::default() };
        for (id, delivery) in ids.filter_map(|id| Some((id, self.get(id)?))) {
            subset.place(id, delivery.clone());
        }
        subset
    }

    fn place(&mut self, id: StreamId, delivery: Delivery) -> Option<Delivery> {
        self.by_time.insert(delivery.rank(), id);
        let old = self.by_id.insert(id, delivery)?;
        self.by_time.remove(&old.rank());
        Some(old)
    }

    pub fn heap_bytes(&self) -> usize {
        tree_bytes::<(StreamId, Delivery)>(self.len())
            + tree_bytes::<((u64, u64), StreamId)>(self.len())
    }

    pub fn drop_cost(&self) -> usize {
        2 * self.len().div_ceil(LEAF_ITEMS)
    }
}
