//! Whole databases, on the held shards.

use crate::prelude::*;

impl Keys<'_> {
    /// The current database's part on each held shard, if it has one, by shard number. Its
    /// entries may be past their deadlines: see [`Keys::is_live`].
    pub fn keyspaces(&self) -> impl Iterator<Item = (usize, &Keyspace)> {
        self.shards().filter_map(|shard| Some((shard.index, shard.databases.get(self.db)?)))
    }

    /// The databases that have keys on the held shards.
    pub fn database_numbers(&self) -> BTreeSet<usize> {
        self.shards().flat_map(|shard| shard.databases.iter().map(|(db, _)| db)).collect()
    }

    /// Empties one database, or all. `is_lazy` is `None` where the command did not say.
    pub fn flush(&mut self, only_db: Option<usize>, is_lazy: Option<bool>) {
        let is_lazy = is_lazy.unwrap_or(self.config().lazyfree_lazy_user_flush);
        for local_index in 0..self.shards.len() {
            self.shards[local_index].compressor.note_flush(only_db);
            self.shards[local_index].foreign_slots.flush_count += 1;
            let shard = &self.shards[local_index];
            let in_use = || shard.leases.databases().into_iter().chain(shard.databases.numbers());
            for db in only_db.map_or_else(|| in_use().collect(), |db| BTreeSet::from([db])) {
                let mut old = self.shards[local_index].databases.take(db);
                old.tally_mut().into_iter().for_each(|tally| tally.withdraw());
                self.announce_swap(local_index, db, &old);
                let (drop_cost, len) = (old.drop_cost(), old.len());
                self.shards[local_index].changes += len as u64;
                let shard = &mut *self.shards[local_index];
                let unneeded = match &mut shard.walk {
                    Some(walk) => {
                        shard.listings.finish(db, &old);
                        walk.retire(db, old)
                    }
                    None => shard.listings.retire(db, old),
                };
                if let Some(old) = unneeded {
                    self.shared.lazyfree().dispose(old, drop_cost, len, is_lazy);
                }
            }
        }
        self.note_emptied(only_db);
        self.call.has_changed = true;
        self.invalidate_all();
    }

    pub fn swap_databases(&mut self, first: usize, second: usize) {
        // Every shard runs this command, but only the first counts it as a change.
        self.count_changes(0, usize::from(self.shards[0].index == 0));
        if first != second {
            [first, second].into_iter().for_each(|db| self.note_emptied(Some(db)));
        }
        for local_index in (0..self.shards.len()).filter(|_| first != second) {
            let old_first = self.shards[local_index].databases.take(first);
            let old_second = self.shards[local_index].databases.take(second);
            for db in [first, second] {
                self.announce_swap(local_index, db, &old_first);
                self.announce_swap(local_index, db, &old_second);
            }
            self.shards[local_index].databases[first] = old_second;
            self.shards[local_index].databases[second] = old_first;
            self.shards[local_index].listings.swap(first, second);
            self.shards[local_index].compressor.note_swap(first, second);
            if let Some(walk) = &mut self.shards[local_index].walk {
                walk.swap(first, second);
            }
        }
    }

    /// Tells watchers and waiters of the keys in `keyspace`, which leaves or enters `db`.
    fn announce_swap(&mut self, local_index: usize, db: usize, keyspace: &Keyspace) {
        self.void_database(local_index, db);
        let holds = |key: &[u8]| keyspace.find(keyspace.hash(key), key).is_some();
        for key in self.shards[local_index].watches.keys(db).iter().filter(|key| holds(key)) {
            self.shards[local_index].watches.touch(db, key);
        }
        for key in self.shards[local_index].blocked.keys(db).iter().filter(|key| holds(key)) {
            self.signal(local_index, db, key, true);
        }
    }
}
