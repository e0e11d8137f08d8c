//! The time and the traffic of each cluster slot, under `cluster-slot-stats-enabled`.

use std::collections::HashMap;
use std::ops::AddAssign;

use foldhash::fast::RandomState;

use crate::prelude::*;

/// What one shard has counted, by slot. It has other shards' slots too, because a loan counts on
/// its first shard, and a shard channel on any.
pub type SlotStats = HashMap<usize, SlotUsage, RandomState>;

#[derive(Clone, Copy, Debug, Default)]
pub struct SlotUsage {
    pub cpu_ns: u64,
    pub bytes_in: usize,
    pub bytes_out: usize,
}

impl AddAssign for SlotUsage {
    fn add_assign(&mut self, other: SlotUsage) {
        self.cpu_ns += other.cpu_ns;
        self.bytes_in += other.bytes_in;
        self.bytes_out += other.bytes_out;
    }
}

impl Keys<'_> {
    /// A call that ends after its slot has left does not count, so that a slot returns with none.
    pub fn count_for_slot(&mut self, slot: usize, usage: SlotUsage) {
        if self.config().cluster.counts_slots()
            && self.slot_map().is_some_and(|map| !map.has_left(slot))
        {
            *self.stats().slots.entry(slot).or_default() += usage;
        }
    }
}
