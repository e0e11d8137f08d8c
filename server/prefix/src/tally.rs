//! The keys and bytes that each prefix has in one keyspace.
//!
//! A tally belongs to its keyspace, so it stays exact through a flush or a swap of databases. When
//! the declarations change, a *recount* walks the keys in hash order and moves each to its new
//! prefix. Meanwhile a key behind its cursor is counted under the new table, and any other under
//! the old, so no change is lost or counted twice.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Prefix, PrefixTable};

/// About what a hash takes in a B-tree.
const INDEXED_KEY_BYTES: usize = 14;

/// The hash by which a keyspace finds a key.
pub trait TableHash: Copy + Default + Ord {
    /// A walk has yet to reach the key for as long as its cursor is not above this.
    fn cursor(self) -> u64;
}

/// What a tally needs to know of a key, besides its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Weight {
    pub bytes: usize,
    pub has_deadline: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub key_count: usize,
    pub deadline_count: usize,
    pub bytes: usize,
}

impl std::ops::AddAssign for Holding {
    fn add_assign(&mut self, other: Holding) {
        self.key_count += other.key_count;
        self.deadline_count += other.deadline_count;
        self.bytes += other.bytes;
    }
}

impl Holding {
    #[inline]
    pub fn add(&mut self, weight: Weight) {
        self.key_count += 1;
        self.deadline_count += usize::from(weight.has_deadline);
        self.bytes += weight.bytes;
    }

    #[inline]
    fn subtract(&mut self, weight: Weight) {
        self.key_count -= 1;
        self.deadline_count -= usize::from(weight.has_deadline);
        self.bytes -= weight.bytes;
    }
}

/// Keys to draw victims from. Their hashes are random, so neighbours are a fair sample.
#[derive(Default)]
struct Index<H> {
    hashes: BTreeSet<H>,
    /// Where the next sample begins.
    next: H,
}

impl<H: TableHash> Index<H> {
    fn sample(&mut self, count: usize, sample: &mut Vec<H>) {
        let mut round = self.hashes.range(self.next..).chain(self.hashes.range(..self.next));
        sample.extend(round.by_ref().take(count));
        self.next = round.next().copied().unwrap_or_default();
    }
}

#[derive(Default)]
struct Row<H> {
    holding: Holding,
    /// What this row has added to the prefix's usage. It errs upwards, so that a limit is kept.
    published_bytes: usize,
    /// The keys without a deadline, and those with one.
    indexes: Option<Box<[Index<H>; 2]>>,
}

impl<H> Row<H> {
    #[inline]
    fn publish(&mut self, prefix: &Prefix, bytes: usize) {
        if bytes != self.published_bytes {
            prefix.usage.replace(std::mem::replace(&mut self.published_bytes, bytes), bytes);
        }
    }

    fn has_volatile_index(&self) -> bool {
        self.indexes.as_deref().is_some_and(|[_, volatile]| !volatile.hashes.is_empty())
    }
}

#[derive(Default)]
struct Rows<H> {
    /// By id, as far as one has been needed.
    rows: Vec<Row<H>>,
    indexed_count: usize,
}

impl<H: TableHash> Rows<H> {
    #[inline]
    fn change(&mut self, prefix: &Prefix, hash: H, old: Option<Weight>, new: Option<Weight>) {
        if prefix.id >= self.rows.len() {
            self.rows.resize_with(prefix.id + 1, Row::default);
        }
        let row = &mut self.rows[prefix.id];
        old.into_iter().for_each(|old| row.holding.subtract(old));
        new.into_iter().for_each(|new| row.holding.add(new));
        match (row.holding.bytes, prefix.usage.drift_bytes()) {
            (0, _) => row.publish(prefix, 0),
            (bytes, Some(drift)) if !(bytes..=bytes + drift).contains(&row.published_bytes) => {
                row.publish(prefix, bytes + drift / 2)
            }
            _ => {}
        }
        let [old, new] = [old, new].map(|weight| weight.map(|it| usize::from(it.has_deadline)));
        if prefix.is_indexed && old != new {
            self.reindex(prefix, hash, old, new);
        }
    }

    /// Moves a key from one of its prefix's indexes to the other, or into or out of one.
    #[inline(never)]
    fn reindex(&mut self, prefix: &Prefix, hash: H, old: Option<usize>, new: Option<usize>) {
        let row = &mut self.rows[prefix.id];
        let had_volatile = row.has_volatile_index();
        let indexes = row.indexes.get_or_insert_default();
        self.indexed_count -= usize::from(old.is_some_and(|it| indexes[it].hashes.remove(&hash)));
        self.indexed_count += usize::from(new.is_some_and(|it| indexes[it].hashes.insert(hash)));
        match (had_volatile, row.has_volatile_index()) {
            (false, true) => _ = prefix.usage.volatile_count.fetch_add(1, Relaxed),
            (true, false) => _ = prefix.usage.volatile_count.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}

struct Tables {
    new: Arc<PrefixTable>,
    /// During a recount, the table before and the cursor.
    old: Option<(Arc<PrefixTable>, u64)>,
}

impl Tables {
    #[inline(always)]
    fn prefix_of(&self, key: &[u8], hash: impl TableHash) -> Option<&Prefix> {
        let old = self.old.as_ref().filter(|(_, cursor)| hash.cursor() >= *cursor);
        old.map_or(&self.new, |(old, _)| old).prefix_of(key)
    }
}

pub struct Tally<H> {
    tables: Tables,
    rows: Rows<H>,
}

impl<H: TableHash> Tally<H> {
    /// For a keyspace that has no key of these prefixes.
    pub fn new(table: Arc<PrefixTable>) -> Self {
        Tally { tables: Tables { new: table, old: None }, rows: Rows::default() }
    }

    /// Takes note of a key that comes, changes or goes.
    #[inline]
    pub fn change(&mut self, key: &[u8], hash: H, old: Option<Weight>, new: Option<Weight>) {
        if let Some(prefix) = self.tables.prefix_of(key, hash) {
            self.rows.change(prefix, hash, old, new);
        }
    }

    /// The prefix under which a key is counted.
    #[inline]
    pub fn prefix_of(&self, key: &[u8], hash: H) -> Option<&Prefix> {
        self.tables.prefix_of(key, hash)
    }

    /// Whether all keys are counted under `table`.
    pub fn follows(&self, table: &Arc<PrefixTable>) -> bool {
        self.tables.old.is_none() && Arc::ptr_eq(&self.tables.new, table)
    }

    /// Where the recount goes on. If none is under way, one begins towards `table`.
    pub fn recount_cursor(&mut self, table: &Arc<PrefixTable>) -> u64 {
        let begin = || (std::mem::replace(&mut self.tables.new, Arc::clone(table)), 0);
        self.tables.old.get_or_insert_with(begin).1
    }

    /// Moves a key that the recount has reached to its new prefix.
    #[inline]
    pub fn recount_key(&mut self, key: &[u8], describe: impl FnOnce() -> (H, Weight)) {
        let old = self.tables.old.as_ref().and_then(|(old_table, _)| old_table.prefix_of(key));
        let new = self.tables.new.prefix_of(key);
        let layout = |prefix: &Prefix| (prefix.id, prefix.is_indexed);
        if old.map(layout) != new.map(layout) {
            let (hash, weight) = describe();
            old.into_iter().for_each(|old| self.rows.change(old, hash, Some(weight), None));
            new.into_iter().for_each(|new| self.rows.change(new, hash, None, Some(weight)));
        }
    }

    /// Moves the recount's cursor past the keys that it has reached. 0 ends it.
    pub fn advance_recount(&mut self, cursor: u64) {
        self.tables.old =
            self.tables.old.take().filter(|_| cursor != 0).map(|(old, _)| (old, cursor));
    }

    pub fn holding(&self, prefix: &Prefix) -> Holding {
        self.rows.rows.get(prefix.id).map(|row| row.holding).unwrap_or_default()
    }

    /// Brings a prefix's usage up to date, as a new quota needs.
    pub fn publish(&mut self, prefix: &Prefix) {
        if let Some(row) = self.rows.rows.get_mut(prefix.id) {
            row.publish(prefix, row.holding.bytes);
        }
    }

    /// How many keys [`Tally::sample`] draws from.
    pub fn indexed_count(&self, prefix: &Prefix, is_volatile_only: bool) -> usize {
        let indexes = self.rows.rows.get(prefix.id).and_then(|row| row.indexes.as_deref());
        let indexes = indexes.into_iter().flatten().skip(is_volatile_only.into());
        indexes.map(|index| index.hashes.len()).sum()
    }

    /// Draws about `count` different keys of a prefix that has a limit.
    pub fn sample(&mut self, prefix: &Prefix, is_volatile_only: bool, count: usize) -> Vec<H> {
        let (total, mut sample) = (self.indexed_count(prefix, is_volatile_only), Vec::new());
        let indexes = self.rows.rows.get_mut(prefix.id).and_then(|row| row.indexes.as_deref_mut());
        for index in indexes.into_iter().flatten().skip(is_volatile_only.into()) {
            index.sample((count * index.hashes.len()).div_ceil(total.max(1)), &mut sample);
        }
        sample
    }

    #[inline]
    pub fn index_bytes(&self) -> usize {
        self.rows.indexed_count * INDEXED_KEY_BYTES
    }

    /// Takes this tally out of all prefixes' usage, as its keyspace is flushed.
    pub fn withdraw(&mut self) {
        let old = self.tables.old.iter().flat_map(|(old_table, _)| old_table.all());
        // A prefix that is in both tables has one row.
        let mut ids = BTreeSet::new();
        for prefix in old.chain(self.tables.new.all()).filter(|prefix| ids.insert(prefix.id)) {
            if let Some(row) = self.rows.rows.get_mut(prefix.id) {
                row.publish(prefix, 0);
                prefix.usage.volatile_count.fetch_sub(row.has_volatile_index().into(), Relaxed);
            }
        }
    }

    /// Panics unless this is the tally of `keys`.
    pub fn audit<'k>(&self, keys: impl Iterator<Item = (&'k [u8], H, Weight)>) {
        let mut recounts = vec![(Holding::default(), 0); self.rows.rows.len()];
        for (key, hash, weight) in keys {
            let Some(prefix) = self.tables.prefix_of(key, hash) else { continue };
            recounts[prefix.id].0.add(weight);
            if prefix.is_indexed {
                let indexes = self.rows.rows[prefix.id].indexes.as_deref().expect("it has keys");
                assert!(indexes[usize::from(weight.has_deadline)].hashes.contains(&hash));
                recounts[prefix.id].1 += 1;
            }
        }
        let counts = self.rows.rows.iter().map(|row| {
            let indexes = row.indexes.as_deref().into_iter().flatten();
            (row.holding, indexes.map(|index| index.hashes.len()).sum::<usize>())
        });
        assert_eq!(Vec::from_iter(counts), recounts);
        assert_eq!(self.rows.indexed_count, recounts.iter().map(|(_, count)| count).sum());
    }
}
