//! One database's keys on one shard: the table, and sums over its entries.

mod compression;
mod prefixes;

use rondo_prefix::{Tally, Weight};
use smallvec::SmallVec;

use crate::compressed::Dictionaries;
use crate::groups::{Grouping, Groups};
use crate::heap::Mover;
use crate::key_sizes::{KeySizes, SizeBin};
use crate::table::{Fingerprint, Table};
use crate::{
    CompactionCursor, Contents, EntryRef, Expanded, KeyHash, Lines, Slot, Typed, Value, Visit,
};

/// It has no clock: an entry stays, due or not, until it is removed.
pub struct Keyspace {
    table: Table,
    /// The memory that values hold outside their entries.
    value_bytes: usize,
    deadline_count: usize,
    deadline_sum_ms: u128,
    field_deadline_count: usize,
    groups: Option<Box<Groups>>,
    dictionaries: Dictionaries,
    sizes: KeySizes,
    tally: Option<Box<Tally<KeyHash>>>,
}

/// Is shown each sampled entry, and a way to its hash, which few of them need.
pub trait Sampler: FnMut(EntryRef, &dyn Fn() -> KeyHash) {}

impl<F: FnMut(EntryRef, &dyn Fn() -> KeyHash)> Sampler for F {}

/// What a keyspace knew of a value when it was opened for changes.
#[derive(Clone, Copy)]
#[must_use]
pub struct Opened {
    bytes: usize,
    next_deadline_ms: Option<u64>,
    size_bin: SizeBin,
}

impl Opened {
    #[inline(always)]
    fn of<T: Typed>(object: &T) -> Opened {
        let size_bin = SizeBin::new(T::KIND, object.length());
        Opened { bytes: object.heap_bytes(), next_deadline_ms: object.next_deadline_ms(), size_bin }
    }
}

impl Keyspace {
    /// The most entries that [`Keyspace::scan_segment`] visits.
    pub const SEGMENT_LEN_MAX: usize = crate::table::SEGMENT_LEN_MAX;

    /// Allocates nothing.
    pub fn new(seed: u64) -> Self {
        let (table, dictionaries) = (Table::new(seed), Dictionaries::default());
        Keyspace {
            table,
            value_bytes: 0,
            deadline_count: 0,
            deadline_sum_ms: 0,
            field_deadline_count: 0,
            groups: None,
            dictionaries,
            sizes: KeySizes::default(),
            tally: None,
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

    /// How many keys have a field with a deadline.
    pub fn field_deadline_count(&self) -> usize {
        self.field_deadline_count
    }

    pub fn sizes(&self) -> &KeySizes {
        &self.sizes
    }

    pub fn deadline_sum_ms(&self) -> u128 {
        self.deadline_sum_ms
    }

    /// In the units of [`crate::Object::drop_cost`], taking values to be made of the smallest blocks.
    pub fn drop_cost(&self) -> usize {
        self.len() + self.table.heap_bytes() / 4096 + self.value_bytes / 16
    }

    /// The memory of the entries, their values, the table and its indexes.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.table.heap_bytes() + self.value_bytes + self.index_bytes()
    }

    /// What [`Keyspace::heap_bytes`] must be, from a visit to every entry.
    pub fn recount_bytes(&self) -> usize {
        self.table.recount_bytes() + self.index_bytes()
    }

    /// The memory that it takes to find entries by key or group, and that to find those that are due.
    pub fn overhead_bytes(&self) -> (usize, usize) {
        let (bucket_bytes, bound_bytes) = self.table.overhead_bytes();
        (bucket_bytes + self.index_bytes(), bound_bytes)
    }

    /// Shows all blocks to `mover` until that is spent, and returns where to go on unless it is
    /// done. Slots stay.
    pub fn compact(
        &mut self,
        mover: &mut Mover,
        cursor: CompactionCursor,
    ) -> Option<CompactionCursor> {
        self.table.compact(mover, cursor, self.value_bytes > 0)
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

    /// What to prefetch last. This reads the entry.
    #[inline]
    pub fn prefetch_body(&self, hash: KeyHash) {
        self.table.prefetch_body(hash);
    }

    /// Whether the mean key takes more memory than [`Keyspace::entry_lines`] covers.
    #[inline]
    pub fn has_bodies(&self) -> bool {
        self.table.heap_bytes() + self.value_bytes > 112 * self.len()
    }

    #[inline(always)]
    pub fn find(&self, hash: KeyHash, key: &[u8]) -> Option<Slot> {
        self.table.find(hash, |entry| entry.has_key(key))
    }

    #[inline(always)]
    pub fn find_entry(&self, hash: KeyHash, key: &[u8]) -> Option<(Slot, EntryRef<'_>)> {
        self.table.find_entry(hash, |entry| entry.has_key(key))
    }

    #[inline(always)]
    pub fn visit(&mut self, hash: KeyHash, key: &[u8]) -> Option<Visit<'_>> {
        self.table.visit(hash, |entry| entry.has_key(key))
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

    #[inline]
    pub fn set_access(&mut self, slot: Slot, access: u32) {
        self.table.set_access(slot, access);
    }

    /// Gives an entry the access field that `used` makes of it.
    #[inline(always)]
    pub fn touch(&mut self, slot: Slot, used: impl FnOnce(EntryRef) -> u32) -> EntryRef<'_> {
        self.table.edit(slot, |entry| entry.set_access(used(entry.view()))).0.into_view()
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
        let (due_ms, contents) = (contents.due_ms(deadline_ms), self.admit(contents));
        if let Some(groups) = &mut self.groups {
            groups.add(key, hash.fingerprint());
        }
        let slot = self.table.insert(hash, key, contents, deadline_ms);
        self.sizes.add(SizeBin::of(self.table.entry(slot).content()));
        self.tally_entry(slot, |new| (None, Some(new)));
        self.recount_deadlines(None, deadline_ms);
        self.follow_due(slot, None, due_ms);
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
        let (due_ms, contents) = (contents.due_ms(deadline_ms), self.admit(contents));
        let old_weight = self.tallied_weight(slot);
        let (_, (old_ms, value)) = self.table.edit(slot, |entry| {
            self.dictionaries.dismiss(entry.view());
            let old_bin = SizeBin::of(entry.view().content());
            let old = (entry.view().deadline_ms(), entry.replace(contents, deadline_ms));
            self.sizes.replace(old_bin, SizeBin::of(entry.view().content()));
            old
        });
        self.tally_change(slot, old_weight);
        self.recount_deadlines(old_ms, deadline_ms);
        self.follow_due(slot, old_ms, due_ms);
        self.dismiss(value)
    }

    pub fn set_deadline(&mut self, slot: Slot, deadline_ms: Option<u64>) {
        let (old_ms, old_weight) = (self.entry(slot).deadline_ms(), self.tallied_weight(slot));
        self.table.set_deadline(slot, deadline_ms);
        self.tally_change(slot, old_weight);
        self.recount_deadlines(old_ms, deadline_ms);
        self.follow_due(slot, old_ms, deadline_ms);
    }

    /// Gives back the value, unless that was inline.
    #[inline]
    pub fn remove(&mut self, slot: Slot) -> Option<Value> {
        let entry = self.table.entry(slot);
        self.dictionaries.dismiss(entry);
        self.recount_deadlines(entry.deadline_ms(), None);
        if let Some(groups) = &mut self.groups {
            groups.remove(self.table.entry(slot).key(), slot.hash().fingerprint());
        }
        self.sizes.remove(SizeBin::of(self.table.entry(slot).content()));
        self.tally_entry(slot, |old| (Some(old), None));
        let value = self.table.remove(slot);
        self.dismiss(value)
    }

    /// Prepares a `T` for [`Keyspace::value_mut`], and so turns an inline string into a rope.
    /// [`Keyspace::close`] must follow, before any other change to the keyspace.
    #[inline(always)]
    pub fn open<T: Typed>(&mut self, slot: Slot) -> Opened {
        self.entry(slot).object::<T>().map(Opened::of).unwrap_or_else(|| self.unpack::<T>(slot))
    }

    #[cold]
    fn unpack<T: Typed>(&mut self, slot: Slot) -> Opened {
        if self.entry(slot).is_compressed() {
            self.decompress(slot);
            return self.open::<T>(slot);
        }
        let old_weight = self.tallied_weight(slot);
        self.table.edit(slot, |entry| entry.unpack());
        self.tally_change(slot, old_weight);
        let opened = Opened::of(self.entry(slot).object::<T>().expect("opening checked the type"));
        self.value_bytes += opened.bytes;
        opened
    }

    /// The value of an entry that is open.
    #[inline(always)]
    pub fn value_mut(&mut self, slot: Slot) -> &mut Value {
        self.table.value_mut(slot).expect("an open entry holds a value")
    }

    /// Takes note of the changes to an open entry. Returns whether its value is spent, and the
    /// earliest deadline of its elements.
    #[inline(always)]
    pub fn close<T: Typed>(&mut self, slot: Slot, old: Opened) -> (bool, Option<u64>) {
        let object = self.entry(slot).object::<T>().expect("an open entry keeps its type");
        let (new, is_spent) = (Opened::of(object), object.is_spent());
        self.value_bytes = self.value_bytes + new.bytes - old.bytes;
        self.field_deadline_count += usize::from(new.next_deadline_ms.is_some());
        self.field_deadline_count -= usize::from(old.next_deadline_ms.is_some());
        self.sizes.replace(old.size_bin, new.size_bin);
        self.tally_entry(slot, |now| {
            (Some(Weight { bytes: now.bytes + old.bytes - new.bytes, ..now }), Some(now))
        });
        self.follow_due(slot, old.next_deadline_ms, new.next_deadline_ms);
        (is_spent, new.next_deadline_ms)
    }

    /// No entry is due before this. [`Keyspace::first_due`] raises it to the truth.
    #[inline]
    pub fn due_bound_ms(&self) -> Option<u64> {
        self.table.due_bound_ms()
    }

    /// The entry that is due first. Deadlines that were extended or removed have left bounds that
    /// are too low. Each takes one of `effort`, and the search gives up when there is none left.
    pub fn first_due(&mut self, effort: &mut usize) -> Option<Slot> {
        self.table.first_due(effort)
    }

    /// Visits about one bucket's entries and gives the next cursor; 0 starts and ends a scan.
    /// Cursors only grow, so a scan never repeats a key, nor misses one that is there throughout.
    pub fn scan<'a>(&'a self, cursor: u64, visit: impl FnMut(EntryRef<'a>)) -> u64 {
        self.table.scan(cursor, visit)
    }

    /// A longer step of [`Keyspace::scan`], which takes less time for each entry.
    pub fn scan_segment<'a>(&'a self, cursor: u64, visit: impl FnMut(EntryRef<'a>)) -> u64 {
        self.table.scan_segment(cursor, visit)
    }

    /// Has the next sweep pass over an entry. The mark stays through all changes until then.
    #[inline]
    pub fn mark(&mut self, slot: Slot) {
        self.table.mark(slot);
    }

    /// Like [`Keyspace::scan`], but clears the mark of a marked entry in place of visiting it,
    /// and expands what is compressed.
    pub fn sweep(&mut self, cursor: u64, mut visit: impl FnMut(EntryRef)) -> u64 {
        self.table.sweep(cursor, |entry| {
            visit(self.dictionaries.expand(entry).as_ref().map_or(entry, Expanded::entry))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = EntryRef<'_>> {
        self.table.iter()
    }

    pub fn group_len(&self, group: usize) -> usize {
        self.groups.as_ref().map_or(0, |groups| groups.len_of(group))
    }

    /// Visits up to `limit` entries of a group, in a time that follows their number.
    pub fn list_group(&mut self, group: usize, mut limit: usize, mut visit: impl FnMut(EntryRef)) {
        self.scan_group(group, 0, false, |entry, _| {
            if limit > 0 {
                limit -= 1;
                visit(entry);
            }
            limit > 0
        });
    }

    /// Visits a group's entries in the order of their fingerprints, from `first` on, until soon
    /// after `visit` returns false. Returns where to go on, unless the group has ended. `visit`
    /// also gets a way to expand the entry.
    pub fn scan_group(
        &mut self,
        group: usize,
        first: Fingerprint,
        reads_values: bool,
        mut visit: impl FnMut(EntryRef, &dyn Fn() -> Option<Expanded>) -> bool,
    ) -> Option<Fingerprint> {
        /// Enough lookups to overlap their cache misses.
        const BATCH_LEN: usize = 16;
        let (groups, table) = (self.groups.as_mut()?, &self.table);
        let group_of = groups.grouping.group_of;
        let (mut fingerprints, mut goes_on) = (groups.fingerprints(group, first).peekable(), true);
        while fingerprints.peek().is_some() {
            let batch: SmallVec<[_; BATCH_LEN]> = fingerprints.by_ref().take(BATCH_LEN).collect();
            let hashes = || batch.iter().map(|&fingerprint| KeyHash::with_fingerprint(fingerprint));
            hashes().for_each(|hash| table.bucket_lines(hash).prefetch());
            hashes().for_each(|hash| table.entry_lines(hash).prefetch());
            hashes().filter(|_| reads_values).for_each(|hash| table.prefetch_body(hash));
            for &fingerprint in &batch {
                if !goes_on {
                    return Some(fingerprint);
                }
                table.find_all(fingerprint, |entry| {
                    if group_of(entry.key()) == group {
                        goes_on &= visit(entry, &|| self.dictionaries.expand(entry));
                    }
                });
            }
        }
        None
    }

    /// Any entry, each as likely as the others.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Slot> {
        self.table.random(rng)
    }

    /// Visits about `wanted` entries, at far less than the cost of as many random ones.
    pub fn sample(&self, wanted: usize, rng: &mut fastrand::Rng, mut visit: impl Sampler) {
        self.table.sample(wanted, rng, |entry| visit(entry, &|| self.hash(entry.key())));
    }

    /// The same among the entries that have a deadline. If those are too rare to be found in the
    /// table, it goes by the bounds.
    pub fn sample_expiring(
        &mut self,
        wanted: usize,
        rng: &mut fastrand::Rng,
        mut visit: impl Sampler,
    ) {
        const RARITY_MAX: usize = 16;
        let mut visit = |entry: EntryRef, hash: &dyn Fn() -> KeyHash| {
            entry.deadline_ms().inspect(|_| visit(entry, hash));
        };
        let rarity = self.len().div_ceil(self.deadline_count.max(1));
        if rarity <= RARITY_MAX {
            return self.sample(wanted * rarity, rng, visit);
        }
        for _ in 0..wanted {
            self.table.visit_random_due(rng, |slot, entry| visit(entry, &|| slot.hash()));
        }
    }

    /// Visits those of the `count` entries due first that have a deadline, and some that are due
    /// later. Tells whether it has visited any.
    pub fn first_expiring(&mut self, count: usize, mut visit: impl Sampler) -> bool {
        const EFFORT_PER_ENTRY: usize = 16;
        let mut has_visited = false;
        self.table.visit_first_due(count, count * EFFORT_PER_ENTRY, |slot, entry| {
            if entry.deadline_ms().is_some() {
                has_visited = true;
                visit(entry, &|| slot.hash());
            }
        });
        has_visited
    }

    #[inline]
    fn index_bytes(&self) -> usize {
        self.groups.as_ref().map_or(0, |groups| groups.heap_bytes())
            + self.tally.as_ref().map_or(0, |tally| tally.index_bytes())
    }

    #[inline(always)]
    fn admit<'a>(&mut self, contents: Contents<'a>) -> Contents<'a> {
        let contents = contents.settled();
        if let Contents::Value(value) = &contents {
            self.value_bytes += value.heap_bytes();
            self.field_deadline_count += usize::from(value.next_deadline_ms().is_some());
        }
        contents
    }

    #[inline(always)]
    fn dismiss(&mut self, value: Option<Value>) -> Option<Value> {
        value.inspect(|value| {
            self.value_bytes -= value.heap_bytes();
            self.field_deadline_count -= usize::from(value.next_deadline_ms().is_some());
        })
    }

    /// The entry's bound is known to be no higher than `covered_ms`.
    #[inline(always)]
    fn follow_due(&mut self, slot: Slot, covered_ms: Option<u64>, due_ms: Option<u64>) {
        if let Some(due_ms) = due_ms
            && covered_ms.is_none_or(|covered_ms| due_ms < covered_ms)
        {
            self.table.note_due(slot, due_ms);
        }
    }

    #[inline(always)]
    fn recount_deadlines(&mut self, old_ms: Option<u64>, new_ms: Option<u64>) {
        if old_ms.or(new_ms).is_some() {
            self.deadline_count += usize::from(new_ms.is_some());
            self.deadline_count -= usize::from(old_ms.is_some());
            self.deadline_sum_ms += u128::from(new_ms.unwrap_or(0));
            self.deadline_sum_ms -= u128::from(old_ms.unwrap_or(0));
        }
    }
}
