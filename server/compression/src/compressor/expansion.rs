//! Decompresses values after compression is turned off, for as long as that evicts nothing.

use std::sync::Arc;

use rondo_prefix::{Quota, Usage};
use rondo_store::{Databases, Keyspace, Slot};

use super::{Conditions, VISIT_EFFORT, next_slots};

/// A prefix that had no room for a plain value, and how it stood then.
struct FullPrefix {
    usage: Arc<Usage>,
    quota: Quota,
    bytes: usize,
}

impl FullPrefix {
    fn may_have_room(&self) -> bool {
        self.usage.quota() != self.quota || self.usage.bytes() < self.bytes - self.bytes / 16
    }
}

/// A pass over one shard's databases.
#[derive(Default)]
pub struct Expansion {
    pending_dbs: Vec<usize>,
    cursor: u64,
    /// If the pass has met any, the next one waits until one of them may have room.
    full_prefixes: Vec<FullPrefix>,
}

impl Expansion {
    /// Returns whether it can go on.
    pub fn advance(
        &mut self,
        keyspaces: &mut Databases,
        now: &Conditions,
        effort: &mut usize,
    ) -> bool {
        let full = &mut self.full_prefixes;
        if self.pending_dbs.is_empty() {
            if !full.is_empty() && !full.iter().any(FullPrefix::may_have_room) {
                return false;
            }
            full.clear();
            self.pending_dbs.extend(compressed_dbs(keyspaces));
            if self.pending_dbs.is_empty() {
                return false;
            }
        }
        let mut room_bytes = now.room_bytes(16) / now.shard_count;
        while *effort > 0
            && room_bytes > 0
            && let Some(&db) = self.pending_dbs.last()
        {
            let (keyspace, mut cost) = (&mut keyspaces[db], VISIT_EFFORT);
            for slot in next_slots(keyspace, &mut self.cursor) {
                let plain_len = self.expand(keyspace, slot);
                room_bytes = room_bytes.saturating_sub(plain_len);
                cost += VISIT_EFFORT + plain_len / 4;
            }
            if self.cursor == 0 || keyspace.compressed_totals().count == 0 {
                self.cursor = 0;
                self.pending_dbs.pop();
            }
            *effort = effort.saturating_sub(cost);
        }
        now.room_bytes(16) >= now.shard_count
    }

    /// Returns how many plain bytes it has made.
    fn expand(&mut self, keyspace: &mut Keyspace, slot: Slot) -> usize {
        let Some(compressed) = keyspace.entry(slot).compressed() else { return 0 };
        let plain_len = compressed.plain_len();
        let usage = keyspace.prefix_at(slot).map(|prefix| &prefix.usage);
        let Some(usage) = usage.filter(|usage| !usage.has_room_for(plain_len)) else {
            keyspace.decompress(slot);
            return plain_len;
        };
        if !self.full_prefixes.iter().any(|known| Arc::ptr_eq(&known.usage, usage)) {
            let (quota, bytes) = (usage.quota(), usage.bytes());
            self.full_prefixes.push(FullPrefix { usage: Arc::clone(usage), quota, bytes });
        }
        0
    }
}

/// The databases that have a compressed value.
pub fn compressed_dbs(keyspaces: &Databases) -> impl Iterator<Item = usize> {
    keyspaces.iter().filter(|(_, it)| it.compressed_totals().count > 0).map(|(db, _)| db)
}
