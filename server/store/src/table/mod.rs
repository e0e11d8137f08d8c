//! The hash table that owns a keyspace's entries.
//!
//! A hash's top bits pick a segment, the next few a bucket, and its low byte is its tag. So
//! entries lie in hash order whatever the table's size, and a scan cursor is a place in that order.
//!
//! Every unsafe block here rests on one invariant: an occupied lane holds the address of a live
//! entry that this table owns, and no other lane holds the same.

#![allow(unsafe_code)]

mod bucket;
mod compaction;
mod deadlines;
mod directory;
mod hasher;
mod minima;
mod segment;

pub(crate) use bucket::prefetch;
use bucket::{Bucket, LANES};
pub use compaction::CompactionCursor;
use directory::Directory;
use hasher::KeyHasher;
pub use hasher::{Fingerprint, KeyHash};
use segment::{Place, Segment};

use crate::entry::EntryMut;
use crate::{Content, Contents, EntryRef, Value, Visit};

/// Scan cursors are below two to this power.
pub const CURSOR_BITS: u32 = 44;
const CURSOR_SHIFT: u32 = u64::BITS - CURSOR_BITS;
pub const SEGMENT_LEN_MAX: usize = segment::BUCKETS_MAX * LANES;

/// Where an entry lies, until the next insert or removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    hash: KeyHash,
    segment: u32,
    place: Place,
}

impl Slot {
    #[inline]
    pub fn hash(self) -> KeyHash {
        self.hash
    }
}

pub struct Table {
    directory: Directory,
    hasher: KeyHasher,
    len: usize,
    /// The memory of the entries, without what their values hold outside them.
    entry_bytes: usize,
}

impl Table {
    pub fn new(seed: u64) -> Self {
        let hasher = KeyHasher::new(seed);
        Table { directory: Directory::default(), hasher, len: 0, entry_bytes: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.directory.heap_bytes() + self.entry_bytes
    }

    /// [`Table::heap_bytes`] and all that the values hold, from a visit to every entry.
    pub fn recount_bytes(&self) -> usize {
        self.directory.recount_bytes() + self.iter().map(EntryRef::heap_bytes).sum::<usize>()
    }

    /// The memory of the buckets, and that of the bounds on their due times.
    pub fn overhead_bytes(&self) -> (usize, usize) {
        let bound_bytes = self.directory.bound_bytes();
        (self.directory.heap_bytes() - bound_bytes, bound_bytes)
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        self.hasher.hash(key)
    }

    #[inline(always)]
    pub fn bucket_lines(&self, KeyHash(hash): KeyHash) -> Lines {
        let Some((_, segment)) = self.directory.locate(hash) else { return Lines::default() };
        // In a full segment one lookup in five goes on to the next bucket.
        let home = segment.bucket_address(segment.home(hash));
        Lines([home, home + size_of::<Bucket>()])
    }

    #[inline(always)]
    pub fn entry_lines(&self, KeyHash(hash): KeyHash) -> Lines {
        let address = self.directory.locate(hash).and_then(|(_, segment)| {
            segment.probe(segment.home(hash), |_, bucket| {
                Some(bucket.address(bucket.matching(hash).next()?))
            })
        });
        // The hasher is in the cache already, where address 0 would cost a walk of the page tables.
        Lines::of_entry(address.unwrap_or(std::ptr::from_ref(&self.hasher).addr()))
    }

    /// Asks for the rest of the entry whose first lines have arrived, or for its value's block.
    #[inline]
    pub fn prefetch_body(&self, hash: KeyHash) {
        const LINE_BYTES: usize = 64;
        /// Past this the processor has noticed that the bytes are read in order.
        const STRING_BYTES_MAX: usize = 1536;
        const BLOCK_BYTES_MAX: usize = 256;
        let Some((_, entry)) = self.find_entry(hash, |_| true) else { return };
        let (body, most_bytes) = match entry.content() {
            Content::Inline(bytes) | Content::Compressed(crate::Compressed(bytes)) => {
                (bytes, STRING_BYTES_MAX)
            }
            Content::Value(value) => (value.first_block(), BLOCK_BYTES_MAX),
        };
        let start = body.as_ptr().addr();
        let lines = start & !(LINE_BYTES - 1)..start + body.len().min(most_bytes);
        if !body.is_empty() {
            lines.step_by(LINE_BYTES).for_each(prefetch);
        }
    }

    /// The first entry that `is_wanted`, among those that may have this hash.
    #[inline(always)]
    pub fn find(&self, hash: KeyHash, is_wanted: impl Fn(EntryRef) -> bool) -> Option<Slot> {
        self.search(hash, is_wanted).map(|(slot, _)| slot)
    }

    #[inline(always)]
    pub fn find_entry(
        &self,
        hash: KeyHash,
        is_wanted: impl Fn(EntryRef) -> bool,
    ) -> Option<(Slot, EntryRef<'_>)> {
        // SAFETY: the address is from an occupied lane, and the table is borrowed.
        self.search(hash, is_wanted).map(|(slot, address)| (slot, unsafe { EntryRef::at(address) }))
    }

    /// Like [`Table::find`], for one use of the entry.
    #[inline(always)]
    pub fn visit(
        &mut self,
        hash: KeyHash,
        is_wanted: impl Fn(EntryRef) -> bool,
    ) -> Option<Visit<'_>> {
        let (_, address) = self.search(hash, is_wanted)?;
        // SAFETY: the address is from an occupied lane, and the table is borrowed mutably.
        Some(Visit(unsafe { EntryMut::at(address, &mut self.entry_bytes) }))
    }

    #[inline(always)]
    fn search(&self, hash: KeyHash, is_wanted: impl Fn(EntryRef) -> bool) -> Option<(Slot, usize)> {
        let (index, segment) = self.directory.locate(hash.0)?;
        segment.probe(
            segment.home(hash.0),
            #[inline(always)]
            |number, bucket| {
                // The compiler does not always inline `Iterator::find`, and `GET` would pay for that.
                for lane in bucket.matching(hash.0) {
                    // SAFETY: a lane with a matching tag is occupied.
                    if is_wanted(unsafe { EntryRef::at(bucket.address(lane)) }) {
                        let place = Place { bucket: number, lane: lane as u8 };
                        return Some((Slot { hash, segment: index, place }, bucket.address(lane)));
                    }
                }
                None
            },
        )
    }

    #[inline(always)]
    pub fn entry(&self, slot: Slot) -> EntryRef<'_> {
        self.entry_in(&self.directory.segments[slot.segment as usize], slot.place)
    }

    /// Changes an entry, and follows it if it moves.
    #[inline(always)]
    pub fn edit<T>(
        &mut self,
        slot: Slot,
        change: impl FnOnce(&mut EntryMut) -> T,
    ) -> (EntryMut<'_>, T) {
        let segment = &mut self.directory.segments[slot.segment as usize];
        let address = segment.address(slot.place);
        // SAFETY: `address` checks that the lane is occupied, and the table is borrowed mutably.
        let mut entry = unsafe { EntryMut::at(address, &mut self.entry_bytes) };
        let result = change(&mut entry);
        if entry.address() != address {
            segment.set_address(slot.place, entry.address());
        }
        (entry, result)
    }

    #[inline]
    pub fn set_access(&mut self, slot: Slot, access: u32) {
        self.edit(slot, |entry| entry.set_access(access));
    }

    #[inline]
    pub fn mark(&mut self, slot: Slot) {
        self.edit(slot, |entry| entry.set_marked(true));
    }

    pub fn set_deadline(&mut self, slot: Slot, deadline_ms: Option<u64>) {
        self.edit(slot, |entry| entry.set_deadline(deadline_ms));
    }

    /// The value, unless it is inline.
    #[inline(always)]
    pub fn value_mut(&mut self, slot: Slot) -> Option<&mut Value> {
        self.edit(slot, |_| ()).0.into_value()
    }

    #[inline]
    pub fn insert(
        &mut self,
        hash: KeyHash,
        key: &[u8],
        contents: Contents,
        deadline_ms: Option<u64>,
    ) -> Slot {
        // SAFETY: the directory asks only about the addresses in occupied lanes.
        let inspect = |address| unsafe { inspect(&self.hasher, address) };
        let segment = self.directory.make_room(hash.0, inspect);
        let address = EntryMut::new(&mut self.entry_bytes, key, contents, deadline_ms).address();
        let place = self.directory.segments[segment as usize].insert(hash.0, address);
        self.len += 1;
        Slot { hash, segment, place }
    }

    #[inline]
    pub fn remove(&mut self, slot: Slot) -> Option<Value> {
        let Slot { hash: KeyHash(hash), segment, place } = slot;
        let address = self.directory.segments[segment as usize].remove(hash, place);
        self.len -= 1;
        // SAFETY: the directory asks only about the addresses in occupied lanes.
        self.directory.shrink(hash, |address| unsafe { inspect(&self.hasher, address) });
        // SAFETY: the address was in an occupied lane, and now is in none.
        unsafe { EntryMut::at(address, &mut self.entry_bytes) }.release()
    }

    /// Visits the entries whose hashes lie between `cursor` and the end of the next bucket that is
    /// in use, or of the segment.
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(EntryRef<'a>)) -> u64 {
        let Some(first) = cursor.checked_mul(1 << CURSOR_SHIFT) else { return 0 };
        let Some((_, segment)) = self.directory.locate(first) else { return 0 };
        let is_in_use = |&number: &u8| {
            let bucket = segment.bucket(number);
            bucket.has_overflowed() || bucket.occupied().next().is_some()
        };
        let end = segment.last_number();
        let home = (segment.home(first)..end).find(is_in_use).unwrap_or(end);
        let last = *segment.hashes_of(home).end();
        let prefetch = |bucket: &Bucket| {
            bucket.occupied().for_each(|lane| Lines::of_entry(bucket.address(lane)).prefetch())
        };
        // A scan nearly always goes on, so the entries of a later call can be on their way.
        prefetch(segment.bucket(home.saturating_add(3).min(end)));
        segment.probe(home, |number, bucket| {
            prefetch(bucket);
            for lane in bucket.occupied() {
                let entry = self.entry_in(segment, Place { bucket: number, lane: lane as u8 });
                if (first..=last).contains(&self.hash(entry.key()).0) {
                    visit(entry);
                }
            }
            None::<()>
        });
        last.wrapping_add(1) >> CURSOR_SHIFT
    }

    /// Like [`Table::scan`], up to the end of the segment. From a segment's start it hashes no key.
    pub fn scan_segment<'a>(&'a self, cursor: u64, mut visit: impl FnMut(EntryRef<'a>)) -> u64 {
        let Some(first) = cursor.checked_mul(1 << CURSOR_SHIFT) else { return 0 };
        let Some((_, segment)) = self.directory.locate(first) else { return 0 };
        segment.addresses().for_each(|address| {
            // SAFETY: these are the addresses in occupied lanes.
            let entry = unsafe { EntryRef::at(address) };
            if first == segment.first_hash || self.hash(entry.key()).0 >= first {
                visit(entry);
            }
        });
        segment.hashes_of(segment.last_number()).end().wrapping_add(1) >> CURSOR_SHIFT
    }

    /// Visits the entries whose hashes have this fingerprint.
    pub fn find_all<'a>(&'a self, fingerprint: Fingerprint, mut visit: impl FnMut(EntryRef<'a>)) {
        let mut first = u64::from(fingerprint >> 8) << 40;
        let end = first | ((1 << 40) - 1);
        while let Some((_, segment)) = self.directory.locate(first) {
            let last = *segment.hashes_of(segment.home(first)).end();
            segment.probe(segment.home(first), |number, bucket| {
                for lane in bucket.matching(fingerprint.into()) {
                    let entry = self.entry_in(segment, Place { bucket: number, lane: lane as u8 });
                    let hash = self.hash(entry.key());
                    if hash.fingerprint() == fingerprint && (first..=last).contains(&hash.0) {
                        visit(entry);
                    }
                }
                None::<()>
            });
            if last >= end {
                return;
            }
            first = last + 1;
        }
    }

    pub fn sweep(&mut self, cursor: u64, mut visit: impl FnMut(EntryRef)) -> u64 {
        let mut marked = smallvec::SmallVec::<[usize; 2 * LANES]>::new();
        let next = self.scan(cursor, |entry| {
            if entry.is_marked() { marked.push(entry.address()) } else { visit(entry) }
        });
        for address in marked {
            // SAFETY: the scan has just found it in an occupied lane, and holds no view any more.
            unsafe { EntryMut::at(address, &mut self.entry_bytes) }.set_marked(false);
        }
        next
    }

    pub fn iter(&self) -> impl Iterator<Item = EntryRef<'_>> {
        let addresses = self.directory.segments.iter().flat_map(Segment::addresses);
        // SAFETY: these are the addresses in occupied lanes.
        addresses.map(|address| unsafe { EntryRef::at(address) })
    }

    /// Draws lanes until one is occupied, which is exactly fair. Merging keeps all but the
    /// smallest tables dense enough for that; in those it counts off an entry.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Slot> {
        const DRAWS: usize = 64;
        let segments = &self.directory.segments;
        if self.len == 0 {
            return None;
        }
        let draw = || {
            let place =
                Place { bucket: rng.u8(..=segments[0].last_number()), lane: rng.u8(..LANES as u8) };
            (rng.usize(..segments.len()), place)
        };
        let mut draws = std::iter::repeat_with(draw).take(DRAWS);
        let drawn = draws.find(|&(index, place)| segments[index].is_occupied(place));
        let (index, place) = drawn.or_else(|| self.nth(rng.usize(..self.len)))?;
        Some(self.slot_at(index, place))
    }

    /// Visits about `wanted` entries that lie together, or one whole segment's if that is fewer.
    /// Each entry is as likely to be among them as any other.
    pub fn sample<'a>(
        &'a self,
        wanted: usize,
        rng: &mut fastrand::Rng,
        mut visit: impl FnMut(EntryRef<'a>),
    ) {
        let segments = &self.directory.segments;
        if self.len == 0 {
            return;
        }
        let (segment, first) = (&segments[rng.usize(..segments.len())], rng.u8(..));
        let bucket_count = (wanted * segments.len() * segment.bucket_count()).div_ceil(self.len);
        let addresses = || {
            let steps = (0..=segment.last_number()).take(bucket_count);
            let buckets = steps.map(|step| segment.bucket(segment.after(first, step)));
            buckets.flat_map(|bucket| bucket.occupied().map(|lane| bucket.address(lane)))
        };
        addresses().for_each(prefetch);
        // SAFETY: these are the addresses in occupied lanes.
        addresses().for_each(|address| visit(unsafe { EntryRef::at(address) }));
    }

    fn slot_at(&self, index: usize, place: Place) -> Slot {
        let hash = self.hash(self.entry_in(&self.directory.segments[index], place).key());
        Slot { hash, segment: index as u32, place }
    }

    fn nth(&self, mut rank: usize) -> Option<(usize, Place)> {
        for (index, segment) in self.directory.segments.iter().enumerate() {
            match rank.checked_sub(segment.len()) {
                Some(rest) => rank = rest,
                None => return Some((index, segment.places().nth(rank)?)),
            }
        }
        None
    }

    #[inline(always)]
    fn entry_in<'a>(&self, segment: &'a Segment, place: Place) -> EntryRef<'a> {
        // SAFETY: `address` checks that the lane is occupied, and the table is borrowed.
        unsafe { EntryRef::at(segment.address(place)) }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        for address in self.directory.segments.iter().flat_map(Segment::addresses) {
            // SAFETY: each entry comes once, and the lanes are not read again.
            unsafe { EntryMut::at(address, &mut self.entry_bytes) }.release();
        }
    }
}

/// # Safety
/// `address` is that of a live entry.
#[inline]
unsafe fn inspect(hasher: &KeyHasher, address: usize) -> (u64, Option<u64>) {
    // SAFETY: the contract.
    let entry = unsafe { EntryRef::at(address) };
    (hasher.hash(entry.key()).0, entry.due_ms())
}

/// Two cache lines that a lookup is going to read.
#[derive(Clone, Copy, Default)]
pub struct Lines([usize; 2]);

impl Lines {
    #[inline(always)]
    pub fn at(address: usize) -> Lines {
        Lines([address; 2])
    }

    /// An entry's first 64 bytes mostly straddle two lines.
    #[inline(always)]
    fn of_entry(address: usize) -> Lines {
        Lines([address, address + 55])
    }

    #[inline(always)]
    pub fn prefetch(self) {
        self.0.into_iter().for_each(prefetch);
    }
}
