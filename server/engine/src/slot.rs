//! Which slot a key belongs to, and which shard holds that slot.

pub use rondo_resp::slot::{SLOT_COUNT, slot_of, slot_of_pattern};

/// Slots are dealt out in turn, so that any range of them reaches all shards.
#[inline]
pub fn shard_of(key: &[u8], shard_count: usize) -> usize {
    if shard_count == 1 { 0 } else { shard_of_slot(slot_of(key), shard_count) }
}

#[inline]
pub fn shard_of_slot(slot: usize, shard_count: usize) -> usize {
    (slot as u32 % shard_count as u32) as usize
}
