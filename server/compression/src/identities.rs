//! Names a database's data, whatever its number.
//!
//! `SWAPDB` takes data to another number, and after a flush a number has new data. No dictionary
//! may pass from one body of data to another. Every shard runs the same swaps and flushes in the
//! same order, so all arrive at the same names, however far apart they are at any moment.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    first_db: usize,
    /// The number of the flush that began it.
    flush: u64,
}

#[derive(Default)]
pub struct Identities {
    flush_count: u64,
    last_flush_of_all: u64,
    /// The databases that were flushed or swapped since that.
    changed: BTreeMap<usize, Identity>,
}

impl Identities {
    pub fn of(&self, db: usize) -> Identity {
        let unchanged = Identity { first_db: db, flush: self.last_flush_of_all };
        self.changed.get(&db).copied().unwrap_or(unchanged)
    }

    pub fn flush(&mut self, only_db: Option<usize>) {
        self.flush_count += 1;
        match only_db {
            Some(db) => {
                _ = self.changed.insert(db, Identity { first_db: db, flush: self.flush_count })
            }
            None => (self.last_flush_of_all, self.changed) = (self.flush_count, BTreeMap::new()),
        }
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        let swapped = [(first, self.of(second)), (second, self.of(first))];
        self.changed.extend(swapped);
    }
}
