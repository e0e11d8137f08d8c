//! The pairs whose hashes share a prefix: short ones in a page, long ones each on its own.

use std::iter::repeat_n;
use std::sync::Arc;

use smallvec::SmallVec;

use super::page::{MAX_PAIRS, Page, is_short};
use super::{KeyHash, Pair, Parts};
use crate::heap::{Mover, arc_bytes, shared_bytes, vec_bytes};

type TaggedPairs<'a> = SmallVec<[(u8, Pair<'a>); MAX_PAIRS]>;

/// A pair with an allocation of its own, so that copying its chunk never copies its bytes.
#[derive(Clone)]
struct LongPair {
    position: u32,
    key_len: u32,
    bytes: Arc<[u8]>,
}

impl LongPair {
    fn new(hash: KeyHash, key: &[u8], value: Parts) -> LongPair {
        let mut bytes: Arc<[u8]> = repeat_n(0, key.len() + value.len()).collect();
        let (key_room, value_room) = Arc::make_mut(&mut bytes).split_at_mut(key.len());
        key_room.copy_from_slice(key);
        value.copy_to(value_room);
        let key_len = u32::try_from(key.len()).expect("an argument is shorter than 4 GiB");
        LongPair { position: hash.position(), key_len, bytes }
    }

    fn pair(&self) -> Pair<'_> {
        self.bytes.split_at(self.key_len as usize)
    }

    fn heap_bytes(&self) -> usize {
        shared_bytes(self.bytes.len())
    }
}

#[derive(Clone, Default)]
struct LongPairs {
    pairs: Vec<LongPair>,
    pair_bytes: usize,
}

impl LongPairs {
    fn heap_bytes(&self) -> usize {
        arc_bytes::<LongPairs>() + vec_bytes(&self.pairs) + self.pair_bytes
    }
}

/// Slots number the page's pairs first and the long pairs after them.
#[derive(Clone, Default)]
pub struct Chunk {
    page: Page,
    long: Option<Arc<LongPairs>>,
    /// The lowest position that belongs here.
    pub(super) start: u32,
    /// How many leading bits all positions here share.
    pub(super) depth: u8,
}

impl Chunk {
    /// Only keys that were chosen to collide can make a chunk longer.
    pub const MAX_LEN: usize = MAX_PAIRS;

    /// Moves all pairs to another chunk.
    pub(super) fn take(&mut self) -> Chunk {
        let (start, depth) = (self.start, self.depth);
        std::mem::replace(self, Chunk { start, depth, ..Chunk::default() })
    }

    fn of<'a>(
        start: u32,
        depth: u8,
        short: &[(u8, Pair)],
        long: impl Iterator<Item = &'a LongPair>,
    ) -> Chunk {
        let mut chunk = Chunk { page: Page::of(short), long: None, start, depth };
        long.for_each(|pair| chunk.push_long(pair.clone()));
        chunk
    }

    /// A chunk of pairs with different keys, all of which belong here.
    pub(super) fn with_pairs<'a>(
        start: u32,
        depth: u8,
        pairs: impl Iterator<Item = (KeyHash, Pair<'a>)>,
    ) -> Chunk {
        let (mut short, mut long) = (TaggedPairs::new(), Vec::new());
        for (hash, pair @ (key, value)) in pairs {
            if short.len() < MAX_PAIRS && is_short(key, value.into()) {
                short.push((hash.tag(), pair));
            } else {
                long.push(LongPair::new(hash, key, value.into()));
            }
        }
        Chunk::of(start, depth, &short, long.iter())
    }

    #[inline]
    fn long(&self) -> &[LongPair] {
        self.long.as_ref().map_or(&[], |long| &long.pairs)
    }

    fn tagged_pairs(&self) -> impl Iterator<Item = (u8, Pair<'_>)> {
        self.page.tags().iter().copied().zip(self.page.iter())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.page.len() + self.long().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn prefetch(&self) {
        self.page.prefetch();
    }

    /// How many positions belong here.
    pub(super) fn width(&self) -> u64 {
        1 << (u32::BITS - u32::from(self.depth))
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.page.heap_bytes() + self.long.as_ref().map_or(0, |long| long.heap_bytes())
    }

    pub(super) fn compact(&mut self, mover: &mut Mover) {
        self.page.compact(mover);
        if let Some(long) = self.long.as_mut().and_then(|long| mover.arc(long)) {
            mover.vec(&mut long.pairs);
            long.pairs.iter_mut().for_each(|pair| mover.shared_bytes(&mut pair.bytes));
        }
    }

    pub fn allocations(&self) -> usize {
        1 + self.long().len()
    }

    pub(super) fn pair(&self, slot: usize) -> Pair<'_> {
        match slot.checked_sub(self.page.len()) {
            None => self.page.pair(slot),
            Some(index) => self.long()[index].pair(),
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Pair<'_>> + Clone {
        self.page.iter().chain(self.long().iter().map(LongPair::pair))
    }

    /// The slot and the value of `key`.
    #[inline]
    pub(super) fn find(&self, hash: KeyHash, key: &[u8]) -> Option<(usize, &[u8])> {
        self.page.find(hash.tag(), key).or_else(|| {
            let long = self.long();
            let index = long
                .iter()
                .position(|long| long.position == hash.position() && long.pair().0 == key)?;
            Some((self.page.len() + index, long[index].pair().1))
        })
    }

    /// The pairs that may have this hash.
    pub(super) fn candidates(&self, hash: KeyHash) -> impl Iterator<Item = Pair<'_>> {
        let short = self.page.slots_tagged(hash.tag()).map(|slot| self.page.pair(slot));
        short.chain(
            self.long()
                .iter()
                .filter(move |long| long.position == hash.position())
                .map(LongPair::pair),
        )
    }

    pub(super) fn value_mut(&mut self, slot: usize) -> &mut [u8] {
        match (slot.checked_sub(self.page.len()), &mut self.long) {
            (Some(index), Some(long)) => {
                let pair = &mut Arc::make_mut(long).pairs[index];
                &mut Arc::make_mut(&mut pair.bytes)[pair.key_len as usize..]
            }
            _ => self.page.value_mut(slot),
        }
    }

    /// Adds a key that is not here yet.
    pub(super) fn push(&mut self, hash: KeyHash, key: &[u8], value: Parts) {
        if self.page.has_room_for(key, value) {
            self.page.push(hash.tag(), key, value);
        } else {
            self.push_long(LongPair::new(hash, key, value));
        }
    }

    fn push_long(&mut self, pair: LongPair) {
        let long = Arc::make_mut(self.long.get_or_insert_default());
        long.pair_bytes += pair.heap_bytes();
        if long.pairs.len() == long.pairs.capacity() {
            long.pairs.reserve_exact(long.pairs.len() / 8 + 1);
        }
        long.pairs.push(pair);
    }

    /// Gives a new value to `key`, which lies in `slot` with a value of `old_len` bytes.
    pub(super) fn replace(
        &mut self,
        slot: usize,
        old_len: usize,
        hash: KeyHash,
        key: &[u8],
        value: Parts,
    ) {
        if slot < self.page.len() && old_len == value.len() {
            value.copy_to(self.page.value_mut(slot));
        } else {
            self.remove(slot);
            self.push(hash, key, value);
        }
    }

    pub(super) fn remove(&mut self, slot: usize) {
        match (slot.checked_sub(self.page.len()), &mut self.long) {
            (Some(index), Some(long)) if long.pairs.len() > 1 => {
                let long = Arc::make_mut(long);
                long.pair_bytes -= long.pairs.swap_remove(index).heap_bytes();
            }
            (Some(_), long) => *long = None,
            (None, _) => self.page.remove(slot),
        }
    }

    /// The lower and the upper half of this chunk's positions.
    pub(super) fn split(&self, hash_of: impl Fn(&[u8]) -> KeyHash) -> [Chunk; 2] {
        let middle = self.start + (self.width() / 2) as u32;
        let half_of = |position: u32| usize::from(position >= middle);
        let mut short = [TaggedPairs::new(), TaggedPairs::new()];
        for (tag, pair) in self.tagged_pairs() {
            short[half_of(hash_of(pair.0).position())].push((tag, pair));
        }
        [(0, self.start), (1, middle)].map(|(half, start)| {
            let long = self.long().iter().filter(|long| half_of(long.position) == half);
            Chunk::of(start, self.depth + 1, &short[half], long)
        })
    }

    /// Undoes a split. The two together must fit a page.
    pub(super) fn merge(&self, other: &Chunk) -> Chunk {
        let short: TaggedPairs = self.tagged_pairs().chain(other.tagged_pairs()).collect();
        let long = self.long().iter().chain(other.long());
        Chunk::of(self.start.min(other.start), self.depth - 1, &short, long)
    }
}
