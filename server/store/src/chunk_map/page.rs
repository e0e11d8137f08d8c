//! Up to 64 short pairs in one shared allocation.
//!
//! ```text
//! | 64 tags | key and value length of pair 0, 1, ... | free | ... pair 1 | pair 0 |
//! ```
//!
//! Lengths grow from the front and pairs from the back, so an insertion moves nothing. A pair's
//! place is the sum of the lengths before it, which is quick to add up, takes a byte less than an
//! offset and needs no mending when a neighbour goes.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use wide::u8x16;

use super::{Pair, Parts};
use crate::heap::{Mover, roomy_bytes, shared_bytes};
use crate::table::prefetch;

pub const MAX_PAIRS: usize = 64;

/// The lengths of a full page.
const LENGTHS_BYTES: usize = 2 * MAX_PAIRS;

/// A window into this keeps any number of leading lengths, and clears the others.
static LEADING: [[u8; LENGTHS_BYTES]; 2] = [[u8::MAX; _], [0; _]];

#[derive(Clone, Default)]
pub struct Page {
    bytes: Arc<[u8]>,
    pair_bytes: u16,
    len: u8,
}

pub fn is_short(key: &[u8], value: Parts) -> bool {
    key.len().max(value.len()) <= u8::MAX.into()
}

/// Where the lengths of the pair in `slot` lie.
#[inline]
fn lengths_at(slot: usize) -> usize {
    MAX_PAIRS + 2 * slot
}

/// Zeroed room for `needed` bytes, and for what else its block holds.
fn allocate(needed: usize) -> Arc<[u8]> {
    repeat_n(0, roomy_bytes(shared_bytes(needed)) - shared_bytes(0)).collect()
}

/// Writes a pair into `slot`, so that it ends at `end`, and returns where it starts.
#[inline]
fn write(bytes: &mut [u8], slot: usize, end: usize, tag: u8, key: &[u8], value: Parts) -> usize {
    let value_start = end - value.len();
    let start = value_start - key.len();
    bytes[slot] = tag;
    bytes[lengths_at(slot)] = key.len() as u8;
    bytes[lengths_at(slot) + 1] = value.len() as u8;
    bytes[start..value_start].copy_from_slice(key);
    value.copy_to(&mut bytes[value_start..end]);
    start
}

impl Page {
    /// A page of at most [`MAX_PAIRS`] tagged pairs that come from other pages.
    pub fn of(pairs: &[(u8, Pair)]) -> Page {
        if pairs.is_empty() {
            return Page::default();
        }
        let pair_bytes: usize = pairs.iter().map(|(_, (key, value))| key.len() + value.len()).sum();
        let mut shared = allocate(lengths_at(pairs.len()) + pair_bytes);
        let bytes = Arc::make_mut(&mut shared);
        let mut end = bytes.len();
        for (slot, &(tag, (key, value))) in pairs.iter().enumerate() {
            end = write(bytes, slot, end, tag, key, value.into());
        }
        Page { bytes: shared, pair_bytes: pair_bytes as u16, len: pairs.len() as u8 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        if self.bytes.is_empty() { 0 } else { shared_bytes(self.bytes.len()) }
    }

    pub fn compact(&mut self, mover: &mut Mover) {
        mover.shared_bytes(&mut self.bytes);
    }

    pub fn has_room_for(&self, key: &[u8], value: Parts) -> bool {
        self.len() < MAX_PAIRS && is_short(key, value)
    }

    pub fn tags(&self) -> &[u8] {
        &self.bytes[..self.len()]
    }

    /// Where the key and the value in `slot` lie.
    #[inline]
    fn spans(&self, slot: usize) -> (Range<usize>, Range<usize>) {
        let lengths = &self.bytes[MAX_PAIRS..];
        // Adding up all of them under a mask is quicker than a loop whose end cannot be predicted.
        let before: u16 = match lengths.first_chunk::<LENGTHS_BYTES>() {
            Some(all) => {
                let mask = &LEADING.as_flattened()[LENGTHS_BYTES - 2 * slot..][..LENGTHS_BYTES];
                all.iter().zip(mask).map(|(length, mask)| u16::from(length & mask)).sum()
            }
            None => lengths[..2 * slot].iter().map(|&length| u16::from(length)).sum(),
        };
        self.spans_ending_at(slot, self.bytes.len() - usize::from(before))
    }

    #[inline]
    fn spans_ending_at(&self, slot: usize, end: usize) -> (Range<usize>, Range<usize>) {
        let value_start = end - usize::from(self.bytes[lengths_at(slot) + 1]);
        let start = value_start - usize::from(self.bytes[lengths_at(slot)]);
        (start..value_start, value_start..end)
    }

    #[inline]
    pub fn pair(&self, slot: usize) -> Pair<'_> {
        let (key, value) = self.spans(slot);
        (&self.bytes[key], &self.bytes[value])
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Pair<'_>> + Clone {
        let mut end = self.bytes.len();
        (0..self.len()).map(move |slot| {
            let (key, value) = self.spans_ending_at(slot, end);
            end = key.start;
            (&self.bytes[key], &self.bytes[value])
        })
    }

    #[inline]
    pub fn slots_tagged(&self, tag: u8) -> impl Iterator<Item = usize> {
        let tags = self.bytes.first_chunk::<MAX_PAIRS>().unwrap_or(&[0; _]);
        let mut slots = tags.as_chunks().0.iter().rfold(0, |later, &some| {
            later << 16 | u64::from(u8x16::from(some).simd_eq(u8x16::splat(tag)).to_bitmask())
        });
        slots &= !u64::MAX.unbounded_shl(self.len.into());
        std::iter::from_fn(move || {
            let slot = std::num::NonZero::new(slots)?.trailing_zeros();
            slots &= slots - 1;
            Some(slot as usize)
        })
    }

    /// The slot and the value of `key`.
    #[inline]
    pub fn find(&self, tag: u8, key: &[u8]) -> Option<(usize, &[u8])> {
        self.slots_tagged(tag).find_map(|slot| {
            let (found, value) = self.pair(slot);
            (found == key).then_some((slot, value))
        })
    }

    /// Asks for the cache lines that adding a pair touches.
    pub fn prefetch(&self) {
        let start = self.bytes.as_ptr().addr();
        let places = [0, MAX_PAIRS, lengths_at(self.len()), self.pairs_start()];
        places.into_iter().for_each(|offset| prefetch(start + offset - 1));
    }

    /// Adds a pair for which the page [has room](Page::has_room_for).
    pub fn push(&mut self, tag: u8, key: &[u8], value: Parts) {
        let (slot, added) = (self.len(), key.len() + value.len());
        let needed = self.used_bytes() + 2 + added;
        if needed > self.bytes.len() {
            self.reallocate(needed);
        }
        let end = self.pairs_start();
        write(Arc::make_mut(&mut self.bytes), slot, end, tag, key, value);
        self.pair_bytes += added as u16;
        self.len += 1;
    }

    pub fn value_mut(&mut self, slot: usize) -> &mut [u8] {
        let (_, span) = self.spans(slot);
        &mut Arc::make_mut(&mut self.bytes)[span]
    }

    pub fn remove(&mut self, slot: usize) {
        let (key, value) = self.spans(slot);
        let (len, start, removed) = (self.len(), self.pairs_start(), value.end - key.start);
        let bytes = Arc::make_mut(&mut self.bytes);
        bytes.copy_within(slot + 1..len, slot);
        bytes.copy_within(lengths_at(slot + 1)..lengths_at(len), lengths_at(slot));
        bytes.copy_within(start..key.start, start + removed);
        self.pair_bytes -= removed as u16;
        self.len -= 1;
        if self.used_bytes() < self.bytes.len() / 2 {
            self.reallocate(self.used_bytes());
        }
    }

    fn used_bytes(&self) -> usize {
        lengths_at(self.len()) + usize::from(self.pair_bytes)
    }

    fn pairs_start(&self) -> usize {
        self.bytes.len() - usize::from(self.pair_bytes)
    }

    fn reallocate(&mut self, needed: usize) {
        let mut shared = allocate(needed);
        if self.len > 0 {
            let bytes = Arc::make_mut(&mut shared);
            let (front, pairs) = (..lengths_at(self.len()), &self.bytes[self.pairs_start()..]);
            let pairs_start = bytes.len() - pairs.len();
            bytes[front].copy_from_slice(&self.bytes[front]);
            bytes[pairs_start..].copy_from_slice(pairs);
        }
        self.bytes = shared;
    }
}
