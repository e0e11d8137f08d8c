//! One Bloom filter of a fixed size.

use std::f64::consts::LN_2;

use crate::Rope;
use crate::murmur::{MULTIPLIER, murmur_64a};

/// As many as the smallest error rate needs.
const HASHES_MAX: u32 = 1100;

/// Two hashes of an item, from which all its bits follow in every layer.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    start: u64,
    step: u64,
}

impl Probe {
    pub fn of(item: &[u8]) -> Self {
        let start = murmur_64a(item, MULTIPLIER);
        Probe { start, step: murmur_64a(item, start) }
    }
}

/// A layer's dimensions, as dumps and snapshots record them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub capacity: u64,
    pub error_rate: f64,
    pub bits_per_item: f64,
    pub hash_count: u32,
    pub bit_count: u64,
}

impl Shape {
    /// The smallest that has `error_rate` at `capacity`, in whole words.
    pub(super) fn fitting(capacity: u64, error_rate: f64) -> Self {
        // RedisBloom's rounding of the square of ln 2, so that both give a filter the same size.
        const LN_2_SQUARED: f64 = 0.480_453_013_918_201;
        let bits_per_item = -error_rate.ln() / LN_2_SQUARED;
        let word_count = ((capacity as f64 * bits_per_item) as u64).div_ceil(64).max(1);
        let hash_count = (LN_2 * bits_per_item).ceil() as u32;
        let bit_count = word_count.saturating_mul(64);
        Shape { capacity, error_rate, bits_per_item, hash_count, bit_count }
    }

    pub fn byte_len(&self) -> usize {
        self.bit_count.div_ceil(8) as usize
    }

    pub(super) fn is_sound(&self) -> bool {
        self.capacity > 0
            && self.bit_count > 0
            && (1..=HASHES_MAX).contains(&self.hash_count)
            && self.error_rate > 0.0
            && self.error_rate < 1.0
    }

    /// The byte and the mask of each of an item's bits.
    fn bits(self, probe: Probe) -> impl Iterator<Item = (usize, u8)> {
        (0..u64::from(self.hash_count)).map(move |number| {
            let bit = probe.start.wrapping_add(number.wrapping_mul(probe.step)) % self.bit_count;
            ((bit / 8) as usize, 1 << (bit % 8))
        })
    }
}

#[derive(Clone)]
pub struct Layer {
    pub shape: Shape,
    pub len: u64,
    /// Empty for a layer that is yet to join a filter, and then of the shape's length.
    pub bytes: Rope,
}

impl Layer {
    pub(super) fn empty(shape: Shape) -> Self {
        Layer { shape, len: 0, bytes: Rope::default() }
    }

    pub(super) fn contains(&self, probe: Probe) -> bool {
        let text = self.bytes.text();
        self.shape.bits(probe).all(|(index, mask)| text.byte(index).unwrap_or(0) & mask != 0)
    }

    pub(super) fn insert(&mut self, probe: Probe) {
        self.shape.bits(probe).for_each(|(index, mask)| *self.bytes.byte_mut(index) |= mask);
        self.len += 1;
    }
}
