//! From an element to the register that it raises.

use super::{INDEX_BITS, REGISTER_COUNT};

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
        let hash = murmur_64a(element);
        let rank = ((hash >> INDEX_BITS).trailing_zeros() + 1).min(MAX_RANK as u32);
        Observation { index: hash as usize % REGISTER_COUNT, rank: rank as u8 }
    }
}

/// Austin Appleby's MurmurHash64A, with the seed that the format fixes.
fn murmur_64a(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xadc8_3b19;
    let multiply = |value: u64| value.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |value: u64| value ^ value >> 47;

    let (words, tail) = bytes.as_chunks::<8>();
    let mut hash = words.iter().fold(SEED ^ multiply(bytes.len() as u64), |hash, word| {
        multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(*word)))))
    });
    if !tail.is_empty() {
        hash = multiply(hash ^ tail.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)));
    }
    fold(multiply(fold(hash)))
}
