//! Streams: a log of entries in id order, and the consumer groups that read it.
//!
//! Every ordered part is a persistent B+tree, so a clone shares all of it and a later write copies
//! only the path that it changes. The trees' own nodes cannot be moved, so they are kept out of the
//! pages of data, and their size is an estimate.

mod entries;
mod entry;
mod group;
mod groups;
mod id;
mod node;
mod nodes;
mod pending;
mod producers;
mod progress;
#[cfg(test)]
mod tests;

pub use entries::{Entries, Threshold, Trim};
pub use entry::{Entry, Fields, Text};
pub use group::{Consumer, Group};
pub use groups::Groups;
pub use id::{IdText, StreamId};
pub use pending::Delivery;
pub use producers::{Producer, Producers, Retention};
pub use progress::Progress;

use crate::heap::{DataScope, Mover, block_bytes};

/// The name of a group, a consumer, a producer or a message.
pub type Name = std::sync::Arc<[u8]>;

#[derive(Clone)]
pub struct Stream(Box<(Entries, Groups, Option<Box<Producers>>)>);

impl Default for Stream {
    fn default() -> Self {
        let _data = DataScope::enter();
        Stream(Box::default())
    }
}

impl Stream {
    pub fn entries(&self) -> &Entries {
        &self.0.0
    }

    pub fn groups(&self) -> &Groups {
        &self.0.1
    }

    pub fn entries_mut(&mut self) -> &mut Entries {
        &mut self.0.0
    }

    pub fn groups_mut(&mut self) -> &mut Groups {
        &mut self.0.1
    }

    /// `None` stands for the default retention, with nothing ever recorded.
    pub fn producers(&self) -> Option<&Producers> {
        self.0.2.as_deref()
    }

    pub fn producers_mut(&mut self) -> &mut Producers {
        let _data = DataScope::enter();
        self.0.2.get_or_insert_default()
    }

    /// Whether some pending entry has no consumer.
    pub fn has_released(&self) -> bool {
        self.groups().iter().any(|(_, group)| group.released().next().is_some())
    }

    /// Gives a new stream the retention that is configured.
    pub fn configure(&mut self, retention: Retention) {
        if retention != Retention::default() {
            *self.producers_mut() = Producers::new(retention);
        }
    }

    /// Both halves at once, for work that consults one while it changes the other.
    pub fn parts_mut(&mut self) -> (&mut Entries, &mut Groups) {
        (&mut self.0.0, &mut self.0.1)
    }
}

impl crate::Object for Stream {
    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn is_spent(&self) -> bool {
        false
    }

    fn heap_bytes(&self) -> usize {
        block_bytes(size_of_val(&*self.0))
            + self.entries().heap_bytes()
            + self.groups().heap_bytes()
            + self.producers().map_or(0, Producers::heap_bytes)
    }

    fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        let (entries, _, producers) = mover.boxed(&mut self.0);
        if let Some(producers) = producers {
            mover.boxed(producers);
        }
        entries.compact(mover, cursor)
    }

    fn drop_cost(&self) -> usize {
        1 + self.entries().drop_cost()
            + self.groups().drop_cost()
            + self.producers().map_or(0, Producers::drop_cost)
    }
}

/// Redis reads a stream's counters as signed numbers, so they stop here.
pub const COUNT_MAX: u64 = i64::MAX as u64;

/// The fewest items in a leaf of a tree, which is also the usual number: ids arrive in order, and
/// a full leaf splits in half.
const LEAF_ITEMS: usize = 8;

/// The bytes held by a tree of `len` items of type `T`, whose leaves are half full.
fn tree_bytes<T>(len: usize) -> usize {
    /// A leaf's header, and its share of the branches.
    const LEAF_OVERHEAD_BYTES: usize = 64;
    len.div_ceil(LEAF_ITEMS) * (2 * LEAF_ITEMS * size_of::<T>() + LEAF_OVERHEAD_BYTES)
}
