//! The keys with deadlines that clients have written to a replica. Its master does not know of
//! them, so the replica removes them itself.

use super::key_map::KeyMap;
use crate::prelude::*;

/// A key that has since changed or gone may still be listed.
#[derive(Default)]
pub struct LocalDeadlines {
    by_key: KeyMap<u64>,
    /// Each deadline, database and key.
    by_time: BTreeSet<(u64, usize, Box<[u8]>)>,
}

impl LocalDeadlines {
    pub fn set(&mut self, db: usize, key: &[u8], due_ms: Option<u64>) {
        if let Some(&old_ms) = self.by_key.get(db, key) {
            self.by_time.remove(&(old_ms, db, key.into()));
            self.by_key.remove(db, key);
        }
        if let Some(due_ms) = due_ms {
            *self.by_key.get_or_default(db, key) = due_ms;
            self.by_time.insert((due_ms, db, key.into()));
        }
    }

    pub fn key_count(&self) -> usize {
        self.by_time.len()
    }

    #[inline]
    pub fn earliest_ms(&self) -> u64 {
        self.by_time.first().map_or(NEVER, |(due_ms, ..)| *due_ms)
    }

    /// Takes the earliest deadline with its database and key, if it lies before `now_ms`.
    pub fn take_due(&mut self, now_ms: u64) -> Option<(u64, usize, Box<[u8]>)> {
        let due = (self.earliest_ms() < now_ms).then(|| self.by_time.pop_first())??;
        self.by_key.remove(due.1, &due.2);
        Some(due)
    }
}
