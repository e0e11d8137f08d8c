//! One database's keys on one shard: the table, and the index of what expires when.

use std::collections::BTreeSet;

use crate::groups::{Grouping, Groups};
use crate::slab::COMPACTABLE_BYTES;
use crate::table::Table;
use crate::{Contents, EntryRef, KeyHash, Lines, Slot, Value, Visit};

/// It has no clock: an entry stays, due or not, until it is removed.
pub struct Keyspace {
    table: Table,
    /// The due time of every entry that has one. It names entries by hash, because they move.
    due: BTreeSet<(u64, KeyHash)>,
    deadline_count: usize,
    deadline_sum_ms: u128,
    has_held_value: bool,
    groups: Option<Box<Groups>>,
}

/// An entry's times, as the index and the totals know them.
#[derive(Clone, Copy, Default, PartialEq)]
struct Times {
    deadline_ms: Option<u64>,
    due_ms: Option<u64>,
}

impl Times {
    #[inline(always)]
    fn of(entry: EntryRef) -> Times {
        Times { deadline_ms: entry.deadline_ms(), due_ms: entry.due_ms() }
    }

    #[inline(always)]
    fn of_new(contents: &Contents, deadline_ms: Option<u64>) -> Times {
        Times { deadline_ms, due_ms: contents.due_ms(deadline_ms) }
    }
}

/// Where sampling goes on in the index of deadlines.
#[derive(Clone, Copy, Default)]
pub struct Sweep((u64, KeyHash));

impl Keyspace {
    /// Allocates nothing.
    pub fn new(seed: u64) -> Self {
        Keyspace {
            table: Table::new(seed),
            due: BTreeSet::new(),
            deadline_count: 0,
            deadline_sum_ms: 0,
            has_held_value: false,
            groups: None,
        }
    }

    /// One that can count and list the keys of each group.
    pub fn grouped(seed: u64, grouping: Grouping) -> Self {
        Keyspace { groups: Some(Box::new(Groups::new(grouping))), ..Keyspace::new(seed) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many keys have a deadline.
    pub fn deadline_count(&self) -> usize {
        self.deadline_count
    }

    pub fn deadline_sum_ms(&self) -> u128 {
        self.deadline_sum_ms
    }

    /// In the units of [`crate::Object::drop_cost`]. Values change without the keyspace's
    /// knowledge, so one that may hold any is taken to be large.
    pub fn drop_cost(&self) -> usize {
        const UNKNOWN: usize = 1 << 30;
        let values = if self.has_held_value && !self.is_empty() { UNKNOWN } else { 0 };
        self.len() + self.heap_bytes() / 4096 + values
    }

    /// The bytes of the table and its entries, without what their values hold outside them.
    pub fn heap_bytes(&self) -> usize {
        self.table.heap_bytes()
    }

    /// The part of [`Keyspace::heap_bytes`] that is not entries.
    pub fn bucket_bytes(&self) -> usize {
        self.table.bucket_bytes()
    }

    pub fn group_index_bytes(&self) -> usize {
        self.groups.as_ref().map_or(0, |groups| groups.heap_bytes())
    }

    /// An estimate, for nodes that are two thirds full.
    pub fn due_index_bytes(&self) -> usize {
        self.due.len() * size_of::<(u64, KeyHash)>() * 3 / 2
    }

    /// The part of [`Keyspace::heap_bytes`] that is free for new entries of the sizes it has held.
    #[inline]
    pub fn slack_bytes(&self) -> usize {
        self.table.slack_bytes()
    }

    /// Whether [`Keyspace::compact`] is worth its time. It then has something to do.
    #[inline]
    pub fn is_fragmented(&self) -> bool {
        self.slack_bytes() > COMPACTABLE_BYTES.max(self.heap_bytes() / 16)
    }

    /// Frees one page of slack, if it can, and returns how many entries it moved. Slots stay.
    pub fn compact(&mut self) -> Option<usize> {
        self.table.compact()
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        self.table.hash(key)
    }

    /// What to prefetch first, ahead of a lookup.
    #[inline(always)]
    pub fn bucket_lines(&self, hash: KeyHash) -> Lines {
        self.table.bucket_lines(hash)
    }

    /// What to prefetch next. This reads the bucket.
    #[inline(always)]
    pub fn entry_lines(&self, hash: KeyHash) -> Lines {
        self.table.entry_lines(hash)
    }

    #[inline(always)]
    pub fn find(&self, hash: KeyHash, key: &[u8]) -> Option<Slot> {
        self.table.find(hash, |entry| entry.key() == key)
    }

    #[inline(always)]
    pub fn find_entry(&self, hash: KeyHash, key: &[u8]) -> Option<(Slot, EntryRef<'_>)> {
        self.table.find_entry(hash, |entry| entry.key() == key)
    }

    #[inline(always)]
    pub fn visit(&mut self, hash: KeyHash, key: &[u8]) -> Option<Visit<'_>> {
        self.table.visit(hash, |entry| entry.key() == key)
    }

    /// An entry whose key has this hash.
    #[inline]
    pub fn find_hashed(&self, hash: KeyHash) -> Option<Slot> {
        self.table.find(hash, |entry| self.hash(entry.key()) == hash)
    }

    #[inline(always)]
    pub fn entry(&self, slot: Slot) -> EntryRef<'_> {
        self.table.entry(slot)
    }

    /// Keeps the low [`crate::ACCESS_BITS`] bits.
    #[inline]
    pub fn set_access(&mut self, slot: Slot, access: u32) {
        self.table.set_access(slot, access);
    }

    /// Gives an entry the access field that `used` makes of its old one.
    #[inline(always)]
    pub fn touch(&mut self, slot: Slot, used: impl FnOnce(u32) -> u32) -> EntryRef<'_> {
        self.table.edit(slot, |entry| entry.set_access(used(entry.view().access()))).0.into_view()
    }

    /// Adds a key that is absent.
    #[inline]
    pub fn insert(
        &mut self,
        hash: KeyHash,
        key: &[u8],
        contents: Contents,
        deadline_ms: Option<u64>,
    ) -> Slot {
        let (new, contents) = (Times::of_new(&contents, deadline_ms), self.admit(contents));
        if let Some(groups) = &mut self.groups {
            groups.add(key, hash.fingerprint());
        }
        let slot = self.table.insert(hash, key, contents, deadline_ms);
        self.retime(hash, Times::default(), new);
        slot
    }

    /// Gives back the old value, unless that was inline. The slot and the access field stay.
    #[inline(always)]
    pub fn replace(
        &mut self,
        slot: Slot,
        contents: Contents,
        deadline_ms: Option<u64>,
    ) -> Option<Value> {
        let (new, contents) = (Times::of_new(&contents, deadline_ms), self.admit(contents));
        let (_, (old, value)) = self
            .table
            .edit(slot, |entry| (Times::of(entry.view()), entry.replace(contents, deadline_ms)));
        self.retime(slot.hash(), old, new);
        value
    }

    pub fn set_deadline(&mut self, slot: Slot, deadline_ms: Option<u64>) {
        let old = self.times(slot);
        self.table.set_deadline(slot, deadline_ms);
        self.retime(slot.hash(), old, self.times(slot));
    }

    /// Gives back the value, unless that was inline.
    #[inline]
    pub fn remove(&mut self, slot: Slot) -> Option<Value> {
        let old = self.times(slot);
        if let Some(groups) = &mut self.groups {
            groups.remove(self.table.entry(slot).key(), slot.hash().fingerprint());
        }
        let value = self.table.remove(slot);
        self.retime(slot.hash(), old, Times::default());
        value
    }

    /// Turns an inline string into a rope first. If the change may move the entry's due time,
    /// [`Keyspace::reindex`] must follow before the entry is changed again or removed.
    #[inline(always)]
    pub fn value_mut(&mut self, slot: Slot) -> &mut Value {
        self.has_held_value = true;
        self.table.value_mut(slot)
    }

    /// `old_due_ms` is the entry's due time from before its value was changed.
    #[inline]
    pub fn reindex(&mut self, slot: Slot, old_due_ms: Option<u64>) {
        let new = self.times(slot);
        self.retime(slot.hash(), Times { due_ms: old_due_ms, ..new }, new);
    }

    #[inline]
    pub fn next_due_ms(&self) -> Option<u64> {
        self.due.first().map(|&(due_ms, _)| due_ms)
    }

    /// The entry that is due first, if that is before `now_ms`.
    pub fn first_due(&self, now_ms: u64) -> Option<Slot> {
        let &(due_ms, hash) = self.due.first().filter(|(due_ms, _)| *due_ms < now_ms)?;
        self.find_due(due_ms, hash)
    }

    /// Visits about one bucket's entries and gives the next cursor; 0 starts and ends a scan.
    /// Cursors only grow, so a scan never repeats a key, nor misses one that is there throughout.
    pub fn scan<'a>(&'a self, cursor: u64, visit: impl FnMut(EntryRef<'a>)) -> u64 {
        self.table.scan(cursor, visit)
    }

    /// Has the next sweep pass over an entry. The mark stays through all changes until then.
    #[inline]
    pub fn mark(&mut self, slot: Slot) {
        self.table.mark(slot);
    }

    /// Like [`Keyspace::scan`], but clears the mark of a marked entry in place of visiting it.
    pub fn sweep(&mut self, cursor: u64, visit: impl FnMut(EntryRef)) -> u64 {
        self.table.sweep(cursor, visit)
    }

    pub fn iter(&self) -> impl Iterator<Item = EntryRef<'_>> {
        self.table.iter()
    }

    pub fn group_len(&self, group: usize) -> usize {
        self.groups.as_ref().map_or(0, |groups| groups.len_of(group))
    }

    /// Visits up to `limit` entries of a group, in a time that follows their number.
    pub fn list_group(&mut self, group: usize, mut limit: usize, mut visit: impl FnMut(EntryRef)) {
        let Some(groups) = &mut self.groups else { return };
        let group_of = groups.grouping.group_of;
        let mut fingerprints = groups.fingerprints(group);
        while limit > 0
            && let Some(fingerprint) = fingerprints.next()
        {
            self.table.find_all(fingerprint, |entry| {
                if limit > 0 && group_of(entry.key()) == group {
                    limit -= 1;
                    visit(entry);
                }
            });
        }
    }

    /// Any entry, each as likely as the others.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Slot> {
        self.table.random(rng)
    }

    /// Visits about `wanted` entries, at far less than the cost of as many random ones.
    pub fn sample(&self, wanted: usize, rng: &mut fastrand::Rng, visit: impl FnMut(EntryRef)) {
        self.table.sample(wanted, rng, visit);
    }

    /// The same among the entries that have a deadline. If those are too rare to be found in the
    /// table, it strides through their index.
    pub fn sample_expiring(
        &self,
        wanted: usize,
        sweep: &mut Sweep,
        rng: &mut fastrand::Rng,
        mut visit: impl FnMut(EntryRef),
    ) {
        const RARITY_MAX: usize = 16;
        const STRIDE_MAX: usize = 64;
        let mut visit = |entry: EntryRef| _ = entry.deadline_ms().inspect(|_| visit(entry));
        let rarity = self.len().div_ceil(self.deadline_count.max(1));
        if rarity <= RARITY_MAX {
            return self.table.sample(wanted * rarity, rng, visit);
        }
        let stride = (self.due.len() / wanted.max(1)).min(STRIDE_MAX);
        let mut items = self.due.range(sweep.0..).chain(self.due.range(..sweep.0));
        for _ in 0..wanted {
            let Some(&(due_ms, hash)) = items.nth(rng.usize(..=stride)) else { return };
            *sweep = Sweep((due_ms, hash));
            self.find_due(due_ms, hash).into_iter().for_each(|slot| visit(self.entry(slot)));
        }
    }

    /// Visits those of the `count` entries due first that have a deadline, and tells if any has.
    pub fn first_expiring(&self, count: usize, visit: impl FnMut(EntryRef)) -> bool {
        let slots = self.due.iter().take(count).filter_map(|&(ms, hash)| self.find_due(ms, hash));
        let entries = slots.map(|slot| self.entry(slot));
        entries.filter(|entry| entry.deadline_ms().is_some()).map(visit).count() > 0
    }

    #[inline(always)]
    fn admit<'a>(&mut self, contents: Contents<'a>) -> Contents<'a> {
        let contents = contents.settled();
        self.has_held_value |= matches!(contents, Contents::Value(_));
        contents
    }

    #[inline]
    fn times(&self, slot: Slot) -> Times {
        Times::of(self.entry(slot))
    }

    /// Follows a change that the table already shows.
    #[inline]
    fn retime(&mut self, hash: KeyHash, old: Times, new: Times) {
        if old != new {
            self.recount(old.deadline_ms, new.deadline_ms);
            self.move_due(hash, old.due_ms, new.due_ms);
        }
    }

    fn recount(&mut self, old_ms: Option<u64>, new_ms: Option<u64>) {
        self.deadline_count += usize::from(new_ms.is_some());
        self.deadline_count -= usize::from(old_ms.is_some());
        self.deadline_sum_ms += u128::from(new_ms.unwrap_or(0));
        self.deadline_sum_ms -= u128::from(old_ms.unwrap_or(0));
    }

    fn move_due(&mut self, hash: KeyHash, old_ms: Option<u64>, new_ms: Option<u64>) {
        // Keys with the same hash and due time share an item, which goes with the last of them.
        if let Some(old_ms) = old_ms.filter(|&old_ms| self.find_due(old_ms, hash).is_none()) {
            self.due.remove(&(old_ms, hash));
        }
        if let Some(new_ms) = new_ms {
            self.due.insert((new_ms, hash));
        }
    }

    fn find_due(&self, due_ms: u64, hash: KeyHash) -> Option<Slot> {
        self.table
            .find(hash, |entry| entry.due_ms() == Some(due_ms) && self.hash(entry.key()) == hash)
    }
}
