//! The `KEYS` calls that a shard answers in slices, each as of the position at which it began.
//!
//! A table is walked in hash order, as for a snapshot. A key ahead of the cursor is dealt with
//! before it first changes, or when it is created, and is then skipped. The entries' marks belong
//! to the snapshot, so each listing has a set of those keys.

use foldhash::HashSet;
use rondo_resp::glob;
use rondo_resp::slot::slot_of;

use crate::prelude::*;
use crate::shared::Lazyfree;

/// About 150 µs, in units of a key or of [`BYTES_PER_COST`] compared. A slice ends with a segment.
const SLICE_COST: usize = 1024;
const BYTES_PER_COST: usize = 256;

/// What one slice has found.
pub struct Listed {
    /// The keys, as bulk strings.
    pub keys: Output,
    pub count: usize,
    pub elapsed_ns: u64,
    pub is_last: bool,
}

/// Takes a listing's slices, and returns whether more are wanted.
pub type ListingReceiver = Box<dyn FnMut(Listed) -> bool + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Table {
    /// The table that has this database number now. `SWAPDB` changes it.
    Live(usize),
    /// The table with this id in [`Listings::flushed`].
    Flushed(u64),
    Finished,
}

struct Listing {
    id: u64,
    table: Table,
    pattern: Box<[u8]>,
    clock_ms: u64,
    /// The slots that were being imported.
    hidden_slots: BTreeSet<usize>,
    cursor: u64,
    skipped: HashSet<Box<[u8]>>,
    found: Output,
    found_count: usize,
    receiver: Option<ListingReceiver>,
}

#[derive(Default)]
pub struct Listings {
    /// Oldest first.
    listings: Vec<Listing>,
    flushed: BTreeMap<u64, Keyspace>,
}

impl Listings {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.listings.is_empty()
    }

    pub fn begin(
        &mut self,
        id: u64,
        db: usize,
        pattern: &[u8],
        clock_ms: u64,
        hidden_slots: BTreeSet<usize>,
    ) {
        self.listings.push(Listing {
            id,
            table: Table::Live(db),
            pattern: pattern.into(),
            clock_ms,
            hidden_slots,
            cursor: 0,
            skipped: HashSet::default(),
            found: Output::default(),
            found_count: 0,
            receiver: None,
        });
    }

    /// Lets a listing advance. Returns whether it is the only one that may, in which case the
    /// caller has to start the slices.
    pub fn attach(&mut self, id: u64, receiver: ListingReceiver) -> bool {
        let was_idle = self.next().is_none();
        if let Some(listing) = self.listings.iter_mut().find(|listing| listing.id == id) {
            listing.receiver = Some(receiver);
        }
        was_idle
    }

    /// Walks one slice of the oldest listing, and returns whether another slice has to follow.
    pub(crate) fn advance(
        &mut self,
        databases: &Databases,
        lazyfree: &Lazyfree,
        clock_ns: impl Fn() -> u64,
    ) -> bool {
        let Some(index) = self.next() else { return false };
        let (listing, started_ns) = (&mut self.listings[index], clock_ns());
        match listing.table {
            Table::Live(db) => listing.walk(&databases[db], SLICE_COST),
            Table::Flushed(id) => listing.walk(&self.flushed[&id], SLICE_COST),
            Table::Finished => {}
        }
        let is_last = listing.table == Table::Finished;
        let listed = Listed {
            keys: std::mem::take(&mut listing.found),
            count: std::mem::take(&mut listing.found_count),
            elapsed_ns: clock_ns().saturating_sub(started_ns),
            is_last,
        };
        if !listing.receiver.as_mut().is_some_and(|receiver| receiver(listed)) || is_last {
            let skipped = self.listings.remove(index).skipped;
            let drop_cost = skipped.len();
            lazyfree.dispose(skipped, drop_cost, 0, true);
            let is_unused = |id: &u64, _: &mut Keyspace| {
                self.listings.iter().all(|listing| listing.table != Table::Flushed(*id))
            };
            for (_, table) in self.flushed.extract_if(.., is_unused) {
                let (drop_cost, len) = (table.drop_cost(), table.len());
                lazyfree.dispose(table, drop_cost, len, true);
            }
        }
        self.next().is_some()
    }

    /// Must be called before an entry that `existed` changes, and after one that did not is made.
    #[cold]
    pub(crate) fn note_change(&mut self, db: usize, entry: EntryRef, hash: KeyHash, existed: bool) {
        for listing in self.of_database(db) {
            if hash.cursor() >= listing.cursor
                && listing.wants(entry.key())
                && listing.skipped.insert(entry.key().into())
                && existed
            {
                listing.add(entry);
            }
        }
    }

    /// Takes a flushed table, or gives it back if no listing needs it.
    pub(crate) fn retire(&mut self, db: usize, table: Keyspace) -> Option<Keyspace> {
        let Some(id) = self.of_database(db).map(|listing| listing.id).next() else {
            return Some(table);
        };
        self.of_database(db).for_each(|listing| listing.table = Table::Flushed(id));
        self.flushed.insert(id, table)
    }

    /// Walks to the end of a flushed table that cannot be kept here.
    pub(crate) fn finish(&mut self, db: usize, table: &Keyspace) {
        self.of_database(db).for_each(|listing| listing.walk(table, usize::MAX));
    }

    pub(crate) fn swap(&mut self, first: usize, second: usize) {
        for listing in &mut self.listings {
            match listing.table {
                Table::Live(db) if db == first => listing.table = Table::Live(second),
                Table::Live(db) if db == second => listing.table = Table::Live(first),
                _ => {}
            }
        }
    }

    fn next(&self) -> Option<usize> {
        self.listings.iter().position(|listing| listing.receiver.is_some())
    }

    fn of_database(&mut self, db: usize) -> impl Iterator<Item = &mut Listing> {
        self.listings.iter_mut().filter(move |listing| listing.table == Table::Live(db))
    }
}

impl Listing {
    fn walk(&mut self, table: &Keyspace, cost_max: usize) {
        let mut cost = 0;
        while cost < cost_max && self.table != Table::Finished {
            cost += 1;
            self.cursor = table.scan_segment(self.cursor, |entry| {
                cost += 1 + entry.key().len() * self.pattern.len() / BYTES_PER_COST;
                if self.wants(entry.key()) && !self.skipped.contains(entry.key()) {
                    self.add(entry);
                }
            });
            if self.cursor == 0 {
                self.table = Table::Finished;
            }
        }
    }

    fn wants(&self, key: &[u8]) -> bool {
        glob::matches_name(&self.pattern, key)
            && (self.hidden_slots.is_empty() || !self.hidden_slots.contains(&slot_of(key)))
    }

    fn add(&mut self, entry: EntryRef) {
        if entry.deadline_ms().is_none_or(|deadline_ms| deadline_ms >= self.clock_ms) {
            Reply::new(&mut self.found, Protocol::Resp2).bulk(entry.key());
            self.found_count += 1;
        }
    }
}
