//! Evicting keys and clients, and the access fields that tell which keys.

use rondo_config::{Basis, Scope};
use rondo_rdb::AccessInfo;
use rondo_store::DatabasesCursor;
use rondo_store::heap::Mover;

use crate::eviction::{EvictionSlice, KeyId, Rank, Ranking};
use crate::prelude::*;

/// Each eviction takes a position of its own, and a task has only this many.
const EVICTIONS_MAX: usize = u16::MAX as usize;
const EVICTIONS_PER_CLOCK_READING: usize = 16;
const RECOUNT_BYTES: usize = 32 * 1024;
/// A search for a victim gives up after this many keys of an unfinished import.
const HIDDEN_VICTIMS_MAX: usize = 256;

impl Keys<'_> {
    /// Whether the limit is passed, with nothing to evict.
    pub fn is_out_of_memory(&self) -> bool {
        self.is_out_of_memory
    }

    /// The seconds since a key was last used, given its access field.
    pub fn idle_seconds(&self, access: u32) -> u64 {
        self.access_tracker.idle_seconds(access)
    }

    /// What an access field says under the policy in force.
    pub fn usage(&self, access: u32) -> AccessInfo {
        self.access_tracker.usage(access)
    }

    /// Gives a key that has just been restored the usage that it had.
    pub fn set_usage(&mut self, key: &[u8], usage: AccessInfo) {
        let place = self.place(key);
        self.set_access(place, self.recorder(place).restored(&self.access_tracker, usage));
    }

    #[inline]
    pub(super) fn note_modification(&mut self, place: KeyLocation) {
        if self.access_tracker.basis() == Basis::Modification {
            self.set_access(place, self.access_tracker.fresh());
        }
    }

    fn set_access(&mut self, place: KeyLocation, access: u32) {
        if let Some(slot) = self.keyspace(place).find(place.hash, place.key) {
            self.keyspace_mut(place).set_access(slot, access);
        }
    }

    /// Adds the held shards' data to the shared total, if it has changed by enough to matter.
    #[inline]
    pub fn publish_memory(&mut self) {
        self.shards.iter_mut().for_each(|shard| self.shared.memory.publish(shard, false));
    }

    /// One slice of eviction on the held shards.
    pub fn relieve(&mut self, slice: EvictionSlice) {
        let config = self.config().memory;
        if config.limit_bytes > 0
            && config.policy.scope != Scope::NoKeys
            && self.settings().may_expire(self.now_ms)
        {
            (0..self.shards.len()).for_each(|local_index| self.sample(local_index));
            let started_ns = self.clock_ns();
            self.evict(slice);
            self.note_latency("eviction-cycle", self.clock_ns().saturating_sub(started_ns));
        }
    }

    /// One slice of compaction on a held shard. Returns whether that was the last.
    pub fn compact(
        &mut self,
        shard: usize,
        mover: &mut Mover,
        cursor: &mut DatabasesCursor,
    ) -> bool {
        self.local_index(shard)
            .is_none_or(|local_index| self.shards[local_index].databases.compact(mover, cursor))
    }

    fn evict(&mut self, slice: EvictionSlice) {
        let (shared, rank_max) = (self.shared, self.tolerated_rank());
        let ends_ns = shared.platform.monotonic_ns().saturating_add(slice.time_ns);
        let (mut freed_bytes, mut goal_bytes) = (0, 0);
        for evicted_count in 1..=EVICTIONS_MAX {
            if freed_bytes >= goal_bytes {
                // Other shards may be evicting too, so a large excess is measured again in steps.
                let step_bytes = self.excess_bytes().min(RECOUNT_BYTES);
                goal_bytes = (freed_bytes + step_bytes).min(slice.most_bytes);
                if freed_bytes >= goal_bytes {
                    return;
                }
            }
            let Some((local_index, db, slot)) = self.choose_victim(rank_max) else { return };
            freed_bytes += self.evict_key(local_index, db, slot);
            self.position.index += 1;
            if evicted_count.is_multiple_of(EVICTIONS_PER_CLOCK_READING)
                && freed_bytes >= slice.least_bytes
                && shared.platform.monotonic_ns() >= ends_ns
            {
                return;
            }
        }
    }

    /// Frees `bytes` from the held shards as part of the running step, and returns how many of
    /// them it has found no victims for.
    pub(super) fn evict_now(&mut self, mut bytes: usize, rank_max: Rank) -> usize {
        if bytes == 0 || self.config().memory.policy.scope == Scope::NoKeys {
            return bytes;
        }
        let own_db = self.db;
        (0..self.shards.len()).for_each(|local_index| self.sample(local_index));
        while bytes > 0
            && let Some((local_index, db, slot)) = self.choose_victim(rank_max)
        {
            bytes = bytes.saturating_sub(self.evict_key(local_index, db, slot));
        }
        self.db = own_db;
        bytes
    }

    /// The highest rank that is about as good a victim as the best on the other shards.
    pub(super) fn tolerated_rank(&self) -> Rank {
        let held = self.held();
        self.access_tracker.tolerated(self.shared.memory.best_rank(|shard| !held.contains(shard)))
    }

    /// The bytes over the limit, plus a small margin so that not every write needs an eviction.
    pub(super) fn excess_bytes(&mut self) -> usize {
        let (budget, limit_bytes) = (&self.shared.memory, self.config().memory.limit_bytes);
        self.shards.iter_mut().for_each(|shard| budget.publish(shard, true));
        let margin_bytes = (limit_bytes / 2048).min(16 * 1024);
        budget.counted_bytes().saturating_sub(limit_bytes - margin_bytes)
    }

    /// The local index, the database and the slot of the held shards' best victim, if that is good
    /// enough.
    fn choose_victim(&mut self, rank_max: Rank) -> Option<(usize, usize, Slot)> {
        let (policy, mut hidden_count) = (self.config().memory.policy, 0);
        while hidden_count < HIDDEN_VICTIMS_MAX {
            let (budget, rng) = (&self.shared.memory, &mut *self.rng);
            let turns = self.shards.iter().enumerate().filter_map(|(local_index, shard)| {
                let rank = shard.victims.best_rank(policy).filter(|&rank| rank <= rank_max)?;
                let lot =
                    if self.shards.len() > 1 { budget.tie_breaker(shard.index, rng) } else { 0 };
                Some((rank, lot, local_index))
            });
            let (_, _, local_index) = turns.min()?;
            let shard = &mut *self.shards[local_index];
            let ranking = Ranking::new(&self.access_tracker, &shard.recorder)
                .sparing(&shard.settings.prefixes, budget);
            let victim = shard.victims.take(&shard.databases, ranking);
            if shard.victims.needs_samples() {
                self.sample(local_index);
            }
            match victim {
                Some((db, slot)) if self.is_hidden(local_index, db, slot) => hidden_count += 1,
                Some((db, slot)) => return Some((local_index, db, slot)),
                None => {}
            }
        }
        None
    }

    #[inline]
    pub(super) fn is_hidden(&self, local_index: usize, db: usize, slot: Slot) -> bool {
        let shard = &self.shards[local_index];
        shard.foreign_slots.hides(shard.databases[db].entry(slot).key())
    }

    fn sample(&mut self, local_index: usize) {
        let shard = &mut *self.shards[local_index];
        let (prefixes, scope) =
            (&shard.settings.prefixes, shard.settings.config.memory.policy.scope);
        shard.victims.count_reserved(&shard.databases, prefixes, scope);
        if prefixes.has_reserves {
            self.shared.memory.publish(shard, false);
        }
        let config = &shard.settings.config.memory;
        shard.recorder.learn(self.shared, &mut shard.databases, self.rng);
        let ranking = Ranking::new(&self.access_tracker, &shard.recorder)
            .sparing(&shard.settings.prefixes, &self.shared.memory);
        shard.victims.sample(&mut shard.databases, config, ranking, self.rng);
        shard.victims.prefetch(&shard.databases, &shard.recorder);
    }

    /// Returns about how many bytes that frees.
    pub(super) fn evict_key(&mut self, local_index: usize, db: usize, slot: Slot) -> usize {
        self.db = db;
        let shard = &mut *self.shards[local_index];
        let entry = shard.databases[db].entry(slot);
        shard.recorder.evicted(KeyId::new(db, slot.hash()), entry.access());
        let (key, bytes) = (SmallVec::<[u8; 64]>::from_slice(entry.key()), entry.memory_bytes());
        let place = KeyLocation { key: &key, local_index, hash: slot.hash() };
        self.erase(place, slot, FreeReason::Eviction);
        self.shards[local_index].stats.evicted_keys += 1;
        self.shards[local_index].prefix_counters.note(&key, |counts| counts.evicted += 1);
        self.propagate_removal(place.key);
        self.notify(place.key, Event::EVICTED);
        self.tell_observers(place, false);
        bytes
    }
}
