//! Which shard holds a slot.

use rondo_resp::slot::slot_of;

/// Slots go to shards round-robin, so that any range of slots is spread over all shards.
#[inline]
pub fn shard_of(key: &[u8], shard_count: usize) -> usize {
    if shard_count == 1 { 0 } else { shard_of_slot(slot_of(key), shard_count) }
}

#[inline]
pub fn shard_of_slot(slot: usize, shard_count: usize) -> usize {
    // A division takes as long as the checksum of a short key.
    if shard_count.is_power_of_two() {
        slot & (shard_count - 1)
    } else {
        (slot as u32 % shard_count as u32) as usize
    }
}
