//! What idempotent producers have lately added, so that a repeated message is not added again.
//!
//! A producer names each message with an *iid* of its own choice. The age of an iid is that of its
//! entry's id, so all servers forget it at the same time with no word between them.

use std::ops::RangeInclusive;

use imbl::{OrdMap, OrdSet};

use super::{LEAF_ITEMS, Name, StreamId, tree_bytes};
use crate::heap::{block_bytes, shared_bytes};

/// How long a producer's iids are kept, and how many of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub duration_s: usize,
    pub max_len: usize,
}

impl Retention {
    pub const DURATIONS_S: RangeInclusive<usize> = 1..=86_400;
    pub const MAX_LENS: RangeInclusive<usize> = 1..=10_000;
}

impl Default for Retention {
    fn default() -> Self {
        Retention { duration_s: 100, max_len: 100 }
    }
}

/// One producer's iids. Each has a ticket, which orders them as they were recorded.
#[derive(Clone, Default)]
pub struct Producer {
    tickets: OrdMap<Name, u64>,
    records: OrdMap<u64, (Name, StreamId)>,
    iid_bytes: usize,
}

impl Producer {
    /// Each iid with its entry's id, in the order in which they were recorded.
    pub fn records(&self) -> impl ExactSizeIterator<Item = &(Name, StreamId)> {
        self.records.values()
    }

    fn first_ms(&self) -> Option<u64> {
        self.records.get_min().map(|(_, (_, id))| id.ms)
    }

    fn push(&mut self, iid: Name, id: StreamId) {
        let ticket = self.records.get_max().map_or(0, |(ticket, _)| ticket + 1);
        match self.tickets.insert(iid.clone(), ticket) {
            Some(old_ticket) => drop(self.records.remove(&old_ticket)),
            None => self.iid_bytes += shared_bytes(iid.len()),
        }
        self.records.insert(ticket, (iid, id));
    }

    fn pop(&mut self) {
        if let Some((ticket, (iid, _))) = self.records.get_min().cloned() {
            self.records.remove(&ticket);
            self.tickets.remove(&iid);
            self.iid_bytes -= shared_bytes(iid.len());
        }
    }

    /// One without records is not kept, and so takes nothing.
    fn heap_bytes(&self, name: &[u8]) -> usize {
        let len @ 1.. = self.records.len() else { return 0 };
        let record_bytes =
            tree_bytes::<(Name, u64)>(len) + tree_bytes::<(u64, Name, StreamId)>(len);
        shared_bytes(name.len()) + record_bytes + self.iid_bytes
    }
}

#[derive(Clone, Default)]
pub struct Producers {
    retention: Retention,
    /// None is empty.
    by_name: OrdMap<Name, Producer>,
    /// By the time of each one's first record.
    by_age: OrdSet<(u64, Name)>,
    iid_count: usize,
    producer_bytes: usize,
    /// The number of iids ever recorded.
    pub added_count: u64,
    /// The number of messages that were recognized and not added.
    pub duplicate_count: u64,
}

impl Producers {
    pub fn new(retention: Retention) -> Self {
        Producers { retention, ..Producers::default() }
    }

    pub fn retention(&self) -> Retention {
        self.retention
    }

    pub fn iid_count(&self) -> usize {
        self.iid_count
    }

    /// The producers, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Name, &Producer)> {
        self.by_name.iter()
    }

    /// The id of the entry that was added under `iid`.
    pub fn find(&self, name: &[u8], iid: &[u8]) -> Option<StreamId> {
        let producer = self.by_name.get(name)?;
        Some(producer.records.get(producer.tickets.get(iid)?)?.1)
    }

    /// Replaces any earlier record of `iid`. A producer that is full forgets its first.
    pub fn record(&mut self, name: &[u8], iid: &[u8], id: StreamId) {
        let max_len = self.retention.max_len;
        self.added_count = self.added_count.saturating_add(1);
        self.change(name.into(), |producer| {
            producer.push(iid.into(), id);
            if producer.records.len() > max_len {
                producer.pop();
            }
        });
    }

    /// Forgets up to `limit` records. As in Redis, an old record stays while one that its producer
    /// made before it is still young.
    pub fn forget_expired(&mut self, now_ms: u64, limit: usize) {
        for _ in 0..limit {
            let oldest = self.by_age.get_min().filter(|(ms, _)| self.has_expired(*ms, now_ms));
            let Some((_, name)) = oldest else { break };
            self.change(name.clone(), Producer::pop);
        }
    }

    pub fn forget_expired_of(&mut self, name: &[u8], now_ms: u64) {
        while let Some((name, producer)) = self.by_name.get_key_value(name)
            && producer.first_ms().is_some_and(|ms| self.has_expired(ms, now_ms))
        {
            self.change(name.clone(), Producer::pop);
        }
    }

    fn has_expired(&self, added_ms: u64, now_ms: u64) -> bool {
        now_ms.saturating_sub(added_ms) >= self.retention.duration_s as u64 * 1000
    }

    fn change(&mut self, name: Name, change: impl FnOnce(&mut Producer)) {
        let (name, mut producer) =
            self.by_name.remove_with_key(&name).unwrap_or((name, Producer::default()));
        if let Some(first_ms) = producer.first_ms() {
            self.by_age.remove(&(first_ms, name.clone()));
        }
        self.iid_count -= producer.records.len();
        self.producer_bytes -= producer.heap_bytes(&name);
        change(&mut producer);
        self.iid_count += producer.records.len();
        self.producer_bytes += producer.heap_bytes(&name);
        if let Some(first_ms) = producer.first_ms() {
            self.by_age.insert((first_ms, name.clone()));
            self.by_name.insert(name, producer);
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        block_bytes(size_of::<Producers>())
            + tree_bytes::<(Name, Producer, u64, Name)>(self.by_name.len())
            + self.producer_bytes
    }

    pub fn drop_cost(&self) -> usize {
        3 * self.by_name.len() + self.iid_count + 2 * self.iid_count / LEAF_ITEMS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_go_by_number_and_by_age() {
        let mut producers = Producers::new(Retention { duration_s: 1, max_len: 2 });
        for (name, iid, ms) in [(b"p", b"a", 10), (b"p", b"b", 20), (b"q", b"a", 30)] {
            producers.record(name, iid, StreamId::new(ms, 0));
        }
        producers.record(b"p", b"c", StreamId::new(40, 0));
        assert_eq!(producers.find(b"p", b"a"), None);
        assert_eq!(producers.find(b"q", b"a"), Some(StreamId::new(30, 0)));
        producers.forget_expired(1019, 9);
        producers.forget_expired_of(b"q", 1029);
        assert_eq!(producers.iid_count(), 3);
        producers.forget_expired(1030, 1);
        assert_eq!(producers.iid_count(), 2);
        producers.forget_expired_of(b"q", 1030);
        assert_eq!((producers.iter().len(), producers.iid_count()), (1, 1));
        let walked = producers.iter().map(|(name, producer)| producer.heap_bytes(name));
        assert_eq!(producers.producer_bytes, walked.sum());
        assert_eq!(producers.find(b"p", b"c"), Some(StreamId::new(40, 0)));
    }
}
