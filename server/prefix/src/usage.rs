//! What all shards together know of a prefix, which is enough to keep its reserve and its limit.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// All shards together may overstate their bytes by this fraction of a quota, so that they seldom write the sum.
const DRIFT_DIVISOR: usize = 1024;
const DRIFT_MAX_BYTES: usize = 16 * 1024;

/// In both fields, 0 means none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub reserve_bytes: usize,
    pub limit_bytes: usize,
}

/// The quota changes only while all shards are held.
#[derive(Default)]
pub struct Usage {
    reserve_bytes: AtomicUsize,
    limit_bytes: AtomicUsize,
    /// How far a tally may be from what it has added to `bytes`, or `usize::MAX` for any.
    drift_bytes: AtomicUsize,
    bytes: AtomicUsize,
    /// How many keyspaces have indexed a key of the prefix that has a deadline.
    pub(crate) volatile_count: AtomicUsize,
    /// How many of the server's prefixes are past their limits.
    over_count: Arc<AtomicUsize>,
}

impl Usage {
    pub(crate) fn new(over_count: &Arc<AtomicUsize>) -> Self {
        Usage { over_count: Arc::clone(over_count), ..Usage::default() }
    }

    pub fn quota(&self) -> Quota {
        let reserve_bytes = self.reserve_bytes.load(Relaxed);
        Quota { reserve_bytes, limit_bytes: self.limit_bytes.load(Relaxed) }
    }

    /// Kept up to date only while there is a quota.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    #[inline]
    pub fn is_within_reserve(&self) -> bool {
        let reserve_bytes = self.reserve_bytes.load(Relaxed);
        reserve_bytes > 0 && self.bytes() <= reserve_bytes + reserve_bytes / DRIFT_DIVISOR
    }

    #[inline]
    pub fn is_over_limit(&self) -> bool {
        self.exceeds(self.bytes())
    }

    /// Whether this many more bytes leave a sixteenth of the limit free, and of the reserve too
    /// while that protects the keys.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        let Quota { reserve_bytes, limit_bytes } = self.quota();
        let bound_bytes = if self.is_within_reserve() { reserve_bytes } else { limit_bytes };
        bound_bytes == 0 || self.bytes() + bytes <= bound_bytes - bound_bytes / 16
    }

    /// Whether any key has a deadline. This is known only while there is a limit.
    pub fn has_volatile_keys(&self) -> bool {
        self.volatile_count.load(Relaxed) > 0
    }

    pub(crate) fn set_quota(&self, quota: Quota, shard_count: usize) {
        let was_over = self.is_over_limit();
        self.reserve_bytes.store(quota.reserve_bytes, Relaxed);
        self.limit_bytes.store(quota.limit_bytes, Relaxed);
        let bounds = [quota.reserve_bytes, quota.limit_bytes].into_iter().filter(|&it| it > 0);
        let drifts = bounds.map(|bytes| (bytes / DRIFT_DIVISOR / shard_count).min(DRIFT_MAX_BYTES));
        self.drift_bytes.store(drifts.min().unwrap_or(usize::MAX), Relaxed);
        self.note_crossing(was_over, self.is_over_limit());
    }

    #[inline]
    pub(crate) fn drift_bytes(&self) -> Option<usize> {
        Some(self.drift_bytes.load(Relaxed)).filter(|&bytes| bytes != usize::MAX)
    }

    /// Replaces one tally's share of the sum.
    pub(crate) fn replace(&self, old_bytes: usize, new_bytes: usize) {
        let change = new_bytes.wrapping_sub(old_bytes);
        let before = self.bytes.fetch_add(change, Relaxed);
        self.note_crossing(self.exceeds(before), self.exceeds(before.wrapping_add(change)));
    }

    #[inline]
    fn exceeds(&self, bytes: usize) -> bool {
        (1..bytes).contains(&self.limit_bytes.load(Relaxed))
    }

    fn note_crossing(&self, was_over: bool, is_over: bool) {
        if was_over != is_over {
            self.over_count.fetch_add(usize::from(is_over).wrapping_sub(was_over.into()), Relaxed);
        }
    }
}
