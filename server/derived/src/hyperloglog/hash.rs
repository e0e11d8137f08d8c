//! From an element to the register that it raises.

use super::{INDEX_BITS, REGISTER_COUNT};
use rondo_store::murmur::murmur_64a;

const SEED: u64 = 0xadc8_3b19;
/// The rank of a hash whose bits above the index are all zero.
pub const MAX_RANK: usize = (u64::BITS - INDEX_BITS + 1) as usize;

#[derive(Clone, Copy)]
pub struct Observation {
    pub index: usize,
    /// The place of the lowest set bit above the index, counted from 1.
    pub rank: u8,
}

impl Observation {
    #[inline]
    pub fn of(element: &[u8]) -> Self {
        let hash = murmur_64a(element, SEED);
        let rank = ((hash >> INDEX_BITS).trailing_zeros() + 1).min(MAX_RANK as u32);
        Observation { index: hash as usize % REGISTER_COUNT, rank: rank as u8 }
    }
}
