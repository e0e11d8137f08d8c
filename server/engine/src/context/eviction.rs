//! Evicting keys and clients, and the access fields that tell which keys.

use rondo_rdb::Usage;
use rondo_store::{Keyspace, Slot};
use smallvec::SmallVec;

use super::{Context, Disposal, Place};
use crate::Event;
use crate::config::{Basis, Scope};
use crate::eviction::{Errand, Rank};

/// Each eviction is a record of its own, and a task has so many positions.
const EVICTIONS_MAX: usize = u16::MAX as usize;
const EVICTIONS_PER_CLOCK_READING: usize = 16;
/// Entries that one slice moves to empty sparse pages, besides one for each eviction.
const COMPACTION_LEN: usize = 1024;

/// What a slice has done.
#[derive(Default)]
struct Progress {
    evicted_count: usize,
    freed_bytes: usize,
}

impl Context<'_> {
    /// Whether the limit was passed, with nothing to evict, when this round was planned.
    pub fn is_out_of_memory(&self) -> bool {
        self.is_out_of_memory
    }

    /// The seconds since a key was last used, given its access field.
    pub fn idle_seconds(&self, access: u32) -> u64 {
        self.meter.idle_seconds(access)
    }

    /// What an access field says under the policy in force.
    pub fn usage(&self, access: u32) -> Usage {
        self.meter.usage(access)
    }

    /// Gives a key that has just been restored the usage that it had.
    pub fn set_usage(&mut self, key: &[u8], usage: Usage) {
        let place = self.place(key);
        self.set_access(place, self.meter.restored(usage));
    }

    #[inline]
    pub(super) fn note_modification(&mut self, place: Place) {
        if self.meter.basis() == Basis::Modification {
            self.set_access(place, self.meter.fresh());
        }
    }

    fn set_access(&mut self, place: Place, access: u32) {
        if let Some(slot) = self.keyspace(place).find(place.hash, place.key) {
            self.keyspace_mut(place).set_access(slot, access);
        }
    }

    /// Brings [`crate::Server::used_bytes`] up to date for the shards at hand.
    pub fn publish_memory(&self) {
        self.shards().for_each(|shard| self.server.memory.publish(shard));
    }

    /// One slice of eviction and compaction on the shards at hand.
    pub(crate) fn relieve(&mut self, errand: Errand) {
        let (config, mut progress) = (self.config().memory, Progress::default());
        if config.limit_bytes > 0
            && config.policy.scope != Scope::NoKeys
            && self.settings().may_expire(self.now_ms)
        {
            (0..self.shards.len()).for_each(|seat| self.sample(seat));
            let started_ns = self.clock_ns();
            self.evict(errand, &mut progress);
            self.note_latency("eviction-cycle", self.clock_ns().saturating_sub(started_ns));
        }
        self.compact(COMPACTION_LEN + progress.evicted_count, Keyspace::is_fragmented);
    }

    /// Empties sparse pages in the keyspaces that `needs_it`, moving about `move_count` entries.
    pub fn compact(&mut self, mut move_count: usize, needs_it: fn(&Keyspace) -> bool) {
        for keyspace in self.shards.iter_mut().flat_map(|shard| &mut shard.databases) {
            while move_count > 0
                && needs_it(keyspace)
                && let Some(moved_count) = keyspace.compact()
            {
                move_count = move_count.saturating_sub(moved_count);
            }
        }
    }

    fn evict(&mut self, errand: Errand, progress: &mut Progress) {
        let (server, held) = (self.server, self.held());
        let rank_max = self.meter.tolerated(server.memory.best_rank(|shard| !held.contains(shard)));
        let ends_ns = server.platform.monotonic_ns().saturating_add(errand.time_ns);
        // Effects and messages take memory until they are sent, and must not call for more victims.
        let is_heard = self.audience().is_some() || !self.settings().effect_targets.is_empty();
        let mut goal_bytes = 0;
        while progress.evicted_count < EVICTIONS_MAX {
            if progress.freed_bytes >= goal_bytes {
                if is_heard && goal_bytes > 0 {
                    return;
                }
                goal_bytes = (progress.freed_bytes + self.excess_bytes()).min(errand.most_bytes);
                if progress.freed_bytes >= goal_bytes {
                    return;
                }
            }
            let Some((seat, db, slot)) = self.choose_victim(rank_max) else { return };
            progress.freed_bytes += self.evict_key(seat, db, slot);
            progress.evicted_count += 1;
            if progress.evicted_count.is_multiple_of(EVICTIONS_PER_CLOCK_READING)
                && progress.freed_bytes >= errand.least_bytes
                && server.platform.monotonic_ns() >= ends_ns
            {
                return;
            }
        }
    }

    /// Includes a small margin, so that not every single write needs a slice of its own.
    fn excess_bytes(&self) -> usize {
        self.publish_memory();
        let limit_bytes = self.config().memory.limit_bytes;
        let margin_bytes = (limit_bytes / 2048).min(16 * 1024);
        self.server
            .counted_bytes(self.server.used_bytes())
            .saturating_sub(limit_bytes - margin_bytes)
    }

    /// The seat, the database and the slot of the best victim at hand, if that is good enough.
    fn choose_victim(&mut self, rank_max: Rank) -> Option<(usize, usize, Slot)> {
        let policy = self.config().memory.policy;
        loop {
            let (budget, rng) = (&self.server.memory, &mut self.worker.rng);
            let turns = self.shards.iter().enumerate().filter_map(|(seat, shard)| {
                let rank = shard.victims.best_rank(policy).filter(|&rank| rank <= rank_max)?;
                let lot = if self.shards.len() > 1 { budget.draw_lot(shard.index, rng) } else { 0 };
                Some((rank, lot, seat))
            });
            let (_, _, seat) = turns.min()?;
            let shard = &mut *self.shards[seat];
            let victim = shard.victims.take(&shard.databases, &self.meter);
            if shard.victims.needs_samples() {
                self.sample(seat);
            }
            if let Some((db, slot)) = victim {
                return Some((seat, db, slot));
            }
        }
    }

    fn sample(&mut self, seat: usize) {
        let shard = &mut *self.shards[seat];
        let config = &shard.settings.config.memory;
        shard.victims.sample(&shard.databases, config, &self.meter, &mut self.worker.rng);
    }

    /// Returns about how many bytes that frees.
    fn evict_key(&mut self, seat: usize, db: usize, slot: Slot) -> usize {
        self.db = db;
        let entry = self.shards[seat].databases[db].entry(slot);
        let (key, bytes) = (SmallVec::<[u8; 64]>::from_slice(entry.key()), entry.memory_bytes());
        let place = Place { key: &key, seat, hash: slot.hash() };
        self.erase(place, slot, Disposal::Eviction);
        self.shards[seat].stats.evicted_keys += 1;
        self.side_effect(|effect| _ = effect.arg("DEL").arg(place.key));
        self.notify(place.key, Event::EVICTED);
        self.tell_observers(place, false);
        self.position.index += 1;
        bytes
    }
}
