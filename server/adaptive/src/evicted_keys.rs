//! Fingerprints of the keys that a shard has evicted lately, each with its usage, in four bytes.
//!
//! The table grows and shrinks by pages, under linear hashing. Nothing is moved when it does, so a
//! few keys are forgotten early.

use crate::Usage;

const BUCKET_LEN: usize = 8;
const PAGE_BUCKETS: usize = 32;
const PAGE_LEN: usize = BUCKET_LEN * PAGE_BUCKETS;

/// From the top: 11 bits of fingerprint, [`MISSED`], 12 bits of time, and the usage's history.
/// An empty place is 0.
type Record = u32;
const FINGERPRINT_MASK: Record = !0 << 21;
/// Set once the key has been asked for.
const MISSED: Record = 1 << 20;
const TIME_SHIFT: u32 = 8;
const TIME_MASK: u32 = (1 << 12) - 1;
const TICKS_PER_UNIT: u32 = 16;
/// Older keys are recorded with this age, which leaves half the range of times before the wrap.
const AGE_MAX: u32 = TIME_MASK / 2 * TICKS_PER_UNIT;

/// Each bucket has its newest record first.
type Page = [[Record; BUCKET_LEN]; PAGE_BUCKETS];

#[derive(Default)]
pub(crate) struct EvictedKeys {
    #[expect(clippy::vec_box, reason = "growing must not copy the whole table")]
    pages: Vec<Box<Page>>,
}

impl EvictedKeys {
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.pages.len() * (size_of::<Page>() + size_of::<Box<Page>>())
    }

    /// Remembers a key, in a table that grows until it has room for `capacity`.
    #[inline]
    pub fn add(&mut self, hash: u64, usage: Usage, now: u32, capacity: usize) {
        if self.pages.len() * PAGE_LEN + PAGE_LEN / 2 < capacity {
            self.pages.push(Box::default());
        }
        let time = (now.wrapping_sub(usage.age(now).min(AGE_MAX)) / TICKS_PER_UNIT) & TIME_MASK;
        if let Some((bucket, fingerprint)) = self.locate(hash) {
            bucket.copy_within(..BUCKET_LEN - 1, 1);
            bucket[0] = fingerprint | time << TIME_SHIFT | u32::from(usage.history());
        }
    }

    /// Gives up the pages that are well beyond `capacity`.
    pub fn shrink(&mut self, capacity: usize) -> Option<EvictedKeys> {
        let page_count = (capacity + capacity / 8).div_ceil(PAGE_LEN);
        (page_count < self.pages.len())
            .then(|| EvictedKeys { pages: self.pages.split_off(page_count) })
    }

    /// Notes that a key was asked for. Returns its usage if it is remembered, but only once.
    #[inline]
    pub fn miss(&mut self, hash: u64, now: u32) -> Option<Usage> {
        let (bucket, fingerprint) = self.locate(hash)?;
        let record = bucket
            .iter_mut()
            .find(|record| **record & (FINGERPRINT_MASK | MISSED) == fingerprint)?;
        *record |= MISSED;
        Some(usage_of(*record, now))
    }

    /// Forgets a key. Returns its usage, and whether it was asked for.
    #[inline]
    pub fn take(&mut self, hash: u64, now: u32) -> Option<(Usage, bool)> {
        let (bucket, fingerprint) = self.locate(hash)?;
        let index = bucket.iter().position(|record| record & FINGERPRINT_MASK == fingerprint)?;
        let record = std::mem::take(&mut bucket[index]);
        bucket[index..].rotate_left(1);
        Some((usage_of(record, now), record & MISSED != 0))
    }

    /// The keys in a random page that nobody has asked for yet, and the number of pages.
    pub fn sample(
        &self,
        now: u32,
        rng: &mut fastrand::Rng,
    ) -> (impl Iterator<Item = Usage>, usize) {
        let records = rng.choice(&self.pages).into_iter().flat_map(|page| page.as_flattened());
        let waiting = records.filter(|&&record| record != 0 && record & MISSED == 0);
        (waiting.map(move |&record| usage_of(record, now)), self.pages.len())
    }

    /// The address of a key's bucket.
    #[inline]
    pub fn address_of(&self, hash: u64) -> Option<usize> {
        let (page, bucket, _) = self.place(hash);
        Some(self.pages.get(page)?[bucket].as_ptr().addr())
    }

    #[inline]
    fn locate(&mut self, hash: u64) -> Option<(&mut [Record; BUCKET_LEN], Record)> {
        let (page, bucket, fingerprint) = self.place(hash);
        Some((&mut self.pages.get_mut(page)?[bucket], fingerprint))
    }

    /// The numbers of a key's page and bucket, and its fingerprint.
    #[inline]
    fn place(&self, hash: u64) -> (usize, usize, Record) {
        // This brings all bits of the hash into the fingerprint.
        let hash = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mask = self.pages.len().next_power_of_two() - 1;
        let number = (hash as usize / PAGE_BUCKETS) & mask;
        let number = if number < self.pages.len() { number } else { number & (mask >> 1) };
        let fingerprint = ((hash >> 32) as Record & FINGERPRINT_MASK).max(MISSED << 1);
        (number, hash as usize % PAGE_BUCKETS, fingerprint)
    }
}

#[inline]
fn usage_of(record: Record, now: u32) -> Usage {
    let units = (now / TICKS_PER_UNIT).wrapping_sub(record >> TIME_SHIFT) & TIME_MASK;
    Usage::new(now.wrapping_sub(units * TICKS_PER_UNIT), record as u8)
}
