//! Plain values that wait their turn to be compressed, oldest first.

use std::collections::VecDeque;

use rondo_store::{KeyHash, Keyspace, Slot};

/// Times are rounded up to this, so that a quiet shard seldom wakes.
const GRAIN_MS: u64 = 500;

/// Its key may be gone by the time that it leaves the queue.
#[derive(Clone, Copy)]
pub struct Queued {
    pub hash: KeyHash,
    due_ms: u64,
    pub db: usize,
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
}

impl<const STAY_MS: u64> Queue<STAY_MS> {
    #[inline]
    pub fn push(&mut self, db: usize, keyspace: &mut Keyspace, slot: Slot, now_ms: u64) {
        let entry = keyspace.entry(slot);
        let (access, bytes) = (entry.access(), entry.memory_bytes() as u32);
        let due_ms = (now_ms + STAY_MS).next_multiple_of(GRAIN_MS);
        self.items.push_back(Queued { hash: slot.hash(), due_ms, db, access, bytes });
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
        if self.items.len() + 64 < self.items.capacity() / 4 {
            self.items.shrink_to(2 * self.items.len());
        }
        Some(first)
    }

    pub fn swap_databases(&mut self, first: usize, second: usize) {
        for item in self.items.iter_mut().filter(|item| [first, second].contains(&item.db)) {
            item.db = first + second - item.db;
        }
    }
}
