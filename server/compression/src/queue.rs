//! Plain values that wait their turn to be compressed, oldest first.

use std::collections::VecDeque;

use rondo_prefix::{Prefix, Quota};
use rondo_store::{KeyHash, Keyspace, Slot};

/// Times are rounded up to this, so that a quiet shard seldom wakes.
const GRAIN_MS: u64 = 500;
/// Plain values count against their prefix's reserve and limit, so a queue holds only this fraction
/// of those.
const QUOTA_DIVISOR: usize = 32;

/// Its key may be gone by the time that it leaves the queue.
#[derive(Clone, Copy)]
pub struct Queued {
    pub hash: KeyHash,
    due_ms: u64,
    pub db: u32,
    /// The id of its prefix, if that had a quota.
    prefix_id: Option<u16>,
    /// The entry's access field when it came. Any other means that it has been used since, under
    /// whichever policy.
    pub access: u32,
    bytes: u32,
}

/// A value stays for `STAY_MS`, or until the queue is too long.
#[derive(Default)]
pub struct Queue<const STAY_MS: u64> {
    items: VecDeque<Queued>,
    bytes: usize,
    /// By the id of each prefix with a quota.
    prefix_bytes: Vec<usize>,
}

/// The prefix of an entry, if that has a reserve or a limit.
#[inline]
fn governed_prefix(keyspace: &Keyspace, slot: Slot) -> Option<&Prefix> {
    keyspace.prefix_at(slot).filter(|prefix| prefix.usage.quota() != Quota::default())
}

impl<const STAY_MS: u64> Queue<STAY_MS> {
    /// Whether an entry's prefix can afford its plain value here.
    #[inline]
    pub fn admits(&self, keyspace: &Keyspace, slot: Slot, shard_count: usize) -> bool {
        governed_prefix(keyspace, slot).is_none_or(|Prefix { id, usage, .. }| {
            let Quota { reserve_bytes, limit_bytes } = usage.quota();
            let bound_bytes = if reserve_bytes > 0 { reserve_bytes } else { limit_bytes };
            let held_bytes = self.prefix_bytes.get(*id).unwrap_or(&0);
            held_bytes + keyspace.entry(slot).content().plain_len().unwrap_or(0)
                <= bound_bytes.max(usage.bytes()) / QUOTA_DIVISOR / shard_count
        })
    }

    #[inline]
    pub fn push(&mut self, db: usize, keyspace: &mut Keyspace, slot: Slot, now_ms: u64) {
        let entry = keyspace.entry(slot);
        let (access, bytes) = (entry.access(), entry.memory_bytes() as u32);
        let due_ms = (now_ms + STAY_MS).next_multiple_of(GRAIN_MS);
        let prefix_id = governed_prefix(keyspace, slot).and_then(|it| u16::try_from(it.id).ok());
        if let Some(id) = prefix_id.map(usize::from) {
            self.prefix_bytes.resize(self.prefix_bytes.len().max(id + 1), 0);
            self.prefix_bytes[id] += bytes as usize;
        }
        let (hash, db) = (slot.hash(), db as u32);
        self.items.push_back(Queued { hash, due_ms, db, prefix_id, access, bytes });
        self.bytes += bytes as usize;
        keyspace.set_queued(slot, true);
    }

    /// When the first value has to leave.
    #[inline]
    pub fn due_ms(&self, max_bytes: usize) -> Option<u64> {
        self.items.front().map(|first| if self.bytes > max_bytes { 0 } else { first.due_ms })
    }

    pub fn pop_due(&mut self, max_bytes: usize, now_ms: u64) -> Option<Queued> {
        self.due_ms(max_bytes).filter(|&due_ms| due_ms <= now_ms)?;
        let first = self.items.pop_front()?;
        self.bytes -= first.bytes as usize;
        if let Some(id) = first.prefix_id {
            self.prefix_bytes[usize::from(id)] -= first.bytes as usize;
        }
        if self.items.len() + 64 < self.items.capacity() / 4 {
            self.items.shrink_to(2 * self.items.len());
        }
        Some(first)
    }

    pub fn swap_databases(&mut self, first: usize, second: usize) {
        let (first, second) = (first as u32, second as u32);
        for item in self.items.iter_mut().filter(|item| [first, second].contains(&item.db)) {
            item.db = first + second - item.db;
        }
    }
}
