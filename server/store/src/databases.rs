//! A shard's keyspaces by number, and their totals.
//!
//! There may be thousands of databases on each of hundreds of shards. So one without keys has no
//! keyspace, and nothing that runs often visits them all.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::fast::FixedState;
use indexmap::IndexMap;
use rondo_prefix::{Prefix, PrefixTable};

use crate::heap::Mover;
use crate::{CompactionCursor, Grouping, Keyspace};

/// What some keyspaces add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub bytes: usize,
    pub key_count: usize,
    pub deadline_count: usize,
}

impl Totals {
    #[inline]
    fn of(keyspace: &Keyspace) -> Totals {
        let own_bytes = if keyspace.is_empty() { 0 } else { size_of::<Keyspace>() };
        Totals {
            bytes: own_bytes + keyspace.heap_bytes(),
            key_count: keyspace.len(),
            deadline_count: keyspace.deadline_count(),
        }
    }

    #[inline]
    fn combine(self, other: Totals, operation: fn(usize, usize) -> usize) -> Totals {
        Totals {
            bytes: operation(self.bytes, other.bytes),
            key_count: operation(self.key_count, other.key_count),
            deadline_count: operation(self.deadline_count, other.deadline_count),
        }
    }
}

/// Where the compaction of all databases goes on.
#[derive(Default)]
pub struct DatabasesCursor {
    /// The databases that are left, last first. `None` before the first slice.
    pending: Option<Vec<usize>>,
    within: CompactionCursor,
}

/// Indexing gives any database, with keys or without.
///
/// Only the *open* keyspace, the one last indexed mutably, can have changed. So the totals and the
/// due times of the others are kept ready, and are brought up to date when another is opened.
pub struct Databases {
    open: Keyspace,
    open_db: usize,
    /// None is empty.
    closed: IndexMap<usize, Keyspace, FixedState>,
    closed_totals: Totals,
    closed_due: BTreeSet<(u64, usize)>,
    empty: Keyspace,
    seed: u64,
    grouping: Option<Grouping>,
    prefix_table: Arc<PrefixTable>,
    /// The place in `closed` of the last keyspace that had to be counted again.
    recounted_place: usize,
}

impl Databases {
    pub fn new(seed: u64, grouping: Option<Grouping>) -> Self {
        Databases {
            open: new_keyspace(seed, grouping),
            open_db: 0,
            closed: IndexMap::default(),
            closed_totals: Totals::default(),
            closed_due: BTreeSet::new(),
            empty: Keyspace::new(seed),
            seed,
            grouping,
            prefix_table: Arc::default(),
            recounted_place: 0,
        }
    }

    /// The keyspace of a database that has keys.
    #[inline]
    pub fn get(&self, db: usize) -> Option<&Keyspace> {
        Some(&self[db]).filter(|keyspace| !keyspace.is_empty())
    }

    /// The databases that have keys, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Keyspace)> {
        let open = self.get(self.open_db).map(|keyspace| (self.open_db, keyspace));
        open.into_iter().chain(self.closed.iter().map(|(&db, keyspace)| (db, keyspace)))
    }

    /// The numbers of the databases that have keys, in ascending order.
    pub fn numbers(&self) -> Vec<usize> {
        let mut numbers: Vec<_> = self.iter().map(|(db, _)| db).collect();
        numbers.sort_unstable();
        numbers
    }

    /// Empties a database, and gives back what it held.
    pub fn take(&mut self, db: usize) -> Keyspace {
        let empty = self.fresh_keyspace();
        std::mem::replace(&mut self[db], empty)
    }

    #[inline]
    pub fn totals(&self) -> Totals {
        self.closed_totals.combine(Totals::of(&self.open), usize::wrapping_add)
    }

    /// What [`Databases::totals`] must be, from a visit to every entry.
    pub fn recount(&self) -> Totals {
        let keyspaces = self.closed.values().chain([&self.open]);
        let recounts = keyspaces.map(|keyspace| Totals {
            bytes: Totals::of(keyspace).bytes - keyspace.heap_bytes() + keyspace.recount_bytes(),
            key_count: keyspace.iter().count(),
            deadline_count: keyspace.iter().filter_map(|entry| entry.deadline_ms()).count(),
        });
        recounts.fold(Totals::default(), |sum, one| sum.combine(one, usize::wrapping_add))
    }

    /// The lowest [`Keyspace::due_bound_ms`], and the database that has it.
    pub fn due_bound_ms(&self) -> Option<(u64, usize)> {
        let open = self.open.due_bound_ms().map(|bound_ms| (bound_ms, self.open_db));
        open.into_iter().chain(self.closed_due.first().copied()).min()
    }

    /// Shows all blocks to `mover` until that is spent, and tells whether it is done.
    pub fn compact(&mut self, mover: &mut Mover, cursor: &mut DatabasesCursor) -> bool {
        let pending = cursor.pending.get_or_insert_with(|| self.numbers());
        while !mover.is_spent()
            && let Some(&db) = pending.last()
        {
            // Compaction changes no total, so it need not open a keyspace.
            let open = (db == self.open_db).then_some(&mut self.open);
            let keyspace = open.or_else(|| self.closed.get_mut(&db));
            let next = keyspace.and_then(|keyspace| keyspace.compact(mover, cursor.within));
            cursor.within = next.unwrap_or_default();
            pending.pop_if(|_| next.is_none());
        }
        pending.is_empty()
    }

    /// Sets the table under which [`Databases::recount_prefixes`] is to count all keys. `changed`
    /// has a new quota.
    pub fn follow_prefixes(&mut self, table: &Arc<PrefixTable>, changed: Option<&Prefix>) {
        self.prefix_table = Arc::clone(table);
        if self.open.is_empty() {
            self.open.begin_tally(table);
        }
        if let Some(prefix) = changed {
            let keyspaces = self.closed.values_mut().chain([&mut self.open]);
            keyspaces.filter_map(Keyspace::tally_mut).for_each(|tally| tally.publish(prefix));
        }
    }

    pub fn are_prefixes_counted(&self) -> bool {
        self.closed.values().chain([&self.open]).all(|it| it.follows(&self.prefix_table))
    }

    /// Counts one more segment's keys by prefix, and returns whether there was one left.
    pub fn recount_prefixes(&mut self) -> bool {
        if self.open.follows(&self.prefix_table) {
            // Starting at the last find keeps the search short among thousands of databases.
            let len = self.closed.len();
            let mut places = (0..len).map(|step| (self.recounted_place + step) % len);
            let place = places.find(|&place| !self.closed[place].follows(&self.prefix_table));
            let Some(place) = place else { return false };
            self.recounted_place = place;
            self.switch_to(self.closed.keys()[place]);
        }
        self.open.recount_segment(&self.prefix_table);
        true
    }

    fn fresh_keyspace(&self) -> Keyspace {
        let mut keyspace = new_keyspace(self.seed, self.grouping);
        keyspace.begin_tally(&self.prefix_table);
        keyspace
    }

    #[inline(never)]
    fn closed(&self, db: usize) -> &Keyspace {
        self.closed.get(&db).unwrap_or(&self.empty)
    }

    #[inline(never)]
    fn switch_to(&mut self, db: usize) {
        let new = self.closed.swap_remove(&db);
        let new = new.unwrap_or_else(|| self.fresh_keyspace());
        self.closed_totals = self.closed_totals.combine(Totals::of(&new), usize::wrapping_sub);
        if let Some(bound_ms) = new.due_bound_ms() {
            self.closed_due.remove(&(bound_ms, db));
        }
        let old = std::mem::replace(&mut self.open, new);
        let old_db = std::mem::replace(&mut self.open_db, db);
        if !old.is_empty() {
            self.closed_totals = self.closed_totals.combine(Totals::of(&old), usize::wrapping_add);
            self.closed_due.extend(old.due_bound_ms().map(|bound_ms| (bound_ms, old_db)));
            self.closed.insert(old_db, old);
        } else if self.closed.len() + 4 < self.closed.capacity() / 4 {
            self.closed.shrink_to(self.closed.len() * 2);
        }
    }
}

fn new_keyspace(seed: u64, grouping: Option<Grouping>) -> Keyspace {
    grouping.map_or_else(|| Keyspace::new(seed), |grouping| Keyspace::grouped(seed, grouping))
}

impl Index<usize> for Databases {
    type Output = Keyspace;

    #[inline(always)]
    fn index(&self, db: usize) -> &Keyspace {
        if db == self.open_db { &self.open } else { self.closed(db) }
    }
}

impl IndexMut<usize> for Databases {
    #[inline(always)]
    fn index_mut(&mut self, db: usize) -> &mut Keyspace {
        if db != self.open_db {
            self.switch_to(db);
        }
        &mut self.open
    }
}
