//! Keeps the memory limit, and those of prefixes, within a round.
//!
//! An origin bounds a round by the size of its requests, but a short command such as `BITOP` can
//! store any amount. So between commands a part looks at how much its shards have grown.

use super::Keys;
use super::prefix_limits::MARGIN_DIVISOR;
use crate::eviction::Rank;

/// The limit is looked at again after this much growth.
const REVIEW_BYTES: usize = 32 * 1024;
/// Until the excess is the limit divided by this, eviction is left to the origins, which can
/// compare the victims of all shards.
const TOLERATED_EXCESS_DIVISOR: usize = 64;

/// How much the data of the held shards has grown during this part.
#[derive(Clone, Copy)]
pub(super) struct Growth {
    first_bytes: usize,
    reviewed_bytes: usize,
    /// The next review is due at this size.
    due_bytes: usize,
    /// The two largest growths between reviews, greatest first. Each is about one command's.
    largest_bytes: [usize; 2],
}

impl Keys<'_> {
    #[inline]
    pub fn watch_growth(&mut self) {
        if !self.settings().has_memory_limit() || !self.settings().may_expire(self.now_ms) {
            return;
        }
        let bytes = self.data_bytes();
        // Rounds that were planned together with this one may have filled the memory.
        let is_due = !self.is_out_of_memory && self.is_exhausted();
        let due_bytes = if is_due { 0 } else { bytes + self.review_bytes() };
        self.growth = Some(Growth {
            first_bytes: bytes,
            reviewed_bytes: bytes,
            due_bytes,
            largest_bytes: [0; 2],
        });
    }

    /// Whether [`Keys::review_growth`] is due before the next command.
    #[inline(always)]
    pub fn has_grown(&self) -> bool {
        self.growth.as_ref().is_some_and(|growth| self.data_bytes() >= growth.due_bytes)
    }

    pub fn review_growth(&mut self) {
        let Some(mut growth) = self.growth else { return };
        self.trim_grown_prefixes();
        if self.config().memory.limit_bytes > 0 {
            self.evict_for(&mut growth);
        }
        growth.reviewed_bytes = self.data_bytes();
        growth.due_bytes = if self.may_refuse_for_memory() {
            0
        } else {
            growth.reviewed_bytes + self.review_bytes()
        };
        self.growth = Some(growth);
    }

    /// Whether the server or a prefix may be past its limit, with nothing to evict.
    pub fn may_refuse_for_memory(&self) -> bool {
        self.is_out_of_memory || self.settings().may_have_full_prefix()
    }

    /// Evicts from the prefixes past their limits, for the growth since the last review.
    pub fn trim_grown_prefixes(&mut self) {
        if let Some(growth) = self.growth {
            // A prefix must not lose keys, or refuse them, for values that are about to shrink.
            if self.settings().prefixes.is_any_over_limit() {
                self.compress_owed();
            }
            self.trim_prefixes(2 * self.data_bytes().saturating_sub(growth.reviewed_bytes));
        }
    }

    #[inline]
    fn review_bytes(&self) -> usize {
        self.settings().prefixes.least_limit_bytes.map_or(REVIEW_BYTES, |limit_bytes| {
            (limit_bytes / MARGIN_DIVISOR / self.shared.shard_count()).clamp(1, REVIEW_BYTES)
        })
    }

    fn evict_for(&mut self, growth: &mut Growth) {
        let (bytes, limit_bytes) = (self.data_bytes(), self.config().memory.limit_bytes);
        let added_bytes = bytes.saturating_sub(growth.reviewed_bytes);
        let [first, second] = growth.largest_bytes;
        let [first, second] = [first.max(added_bytes), second.max(added_bytes.min(first))];
        growth.largest_bytes = [first, second];

        let excess_bytes =
            self.excess_bytes().saturating_sub(limit_bytes / TOLERATED_EXCESS_DIVISOR);
        let owed_bytes = excess_bytes.min(bytes.saturating_sub(growth.first_bytes));
        let owed_bytes = self.evict_now(owed_bytes, self.tolerated_rank());
        // Room for one outsized value is made later, by all shards. For the rest of the growth,
        // these shards evict even keys that are worth more than other shards' victims.
        self.evict_now(owed_bytes.saturating_sub(first - second), Rank::MAX);

        self.publish_memory();
        self.is_out_of_memory = self.is_exhausted();
    }

    #[inline]
    fn is_exhausted(&self) -> bool {
        let budget = &self.shared.memory;
        (1..budget.counted_bytes()).contains(&self.config().memory.limit_bytes)
            && !budget.can_evict()
    }

    #[inline(always)]
    fn data_bytes(&self) -> usize {
        self.shards().map(|shard| shard.databases.totals().bytes).sum()
    }
}
