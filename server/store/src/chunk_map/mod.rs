//! A large map from bytes to bytes, made of small chunks that clones share copy-on-write.
//!
//! This is extendible hashing. The leading 32 bits of a key's hash are its *position*, a chunk
//! holds an aligned range of positions, and a directory leads from a position's leading bits to its
//! chunk. A full chunk splits in two and two sparse halves merge again, so no write touches more
//! than two chunks' pairs. Linear hashing would need no directory, but it goes by the average load,
//! and deleting keys in scan order would crowd all that remain into a few chunks.

mod chunk;
mod page;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::RandomState;

use crate::heap::{DataScope, Mover, vec_bytes};
pub use chunk::Chunk;
use page::MAX_PAIRS;

/// A key and its value.
pub type Pair<'a> = (&'a [u8], &'a [u8]);

/// Two halves merge once they hold this few pairs, well short of splitting again.
const MERGE_AT_PAIRS: usize = MAX_PAIRS / 2;

/// The directory stops doubling at this many entries for each chunk, which only keys chosen to
/// collide reach. They then overfill their chunk instead of exhausting memory.
const MAX_DIRECTORY_RATIO: usize = 64;

/// The hash of a key, which means something only to the map that made it and to its clones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyHash(u64);

impl KeyHash {
    fn position(self) -> u32 {
        (self.0 >> u32::BITS) as u32
    }

    fn tag(self) -> u8 {
        self.0 as u8
    }
}

/// A value given in two parts, which are stored one after the other.
#[derive(Clone, Copy)]
struct Parts<'a>(&'a [u8], &'a [u8]);

impl Parts<'_> {
    fn len(self) -> usize {
        self.0.len() + self.1.len()
    }

    fn copy_to(self, room: &mut [u8]) {
        let (first, second) = room.split_at_mut(self.0.len());
        first.copy_from_slice(self.0);
        second.copy_from_slice(self.1);
    }
}

impl<'a> From<&'a [u8]> for Parts<'a> {
    fn from(value: &'a [u8]) -> Self {
        Parts(value, &[])
    }
}

/// Running sums over all chunks.
#[derive(Clone, Default)]
struct Totals {
    pairs: usize,
    heap_bytes: usize,
    allocations: usize,
}

impl Totals {
    fn add(&mut self, chunk: &Chunk) {
        self.pairs += chunk.len();
        self.heap_bytes += chunk.heap_bytes();
        self.allocations += chunk.allocations();
    }

    fn subtract(&mut self, chunk: &Chunk) {
        self.pairs -= chunk.len();
        self.heap_bytes -= chunk.heap_bytes();
        self.allocations -= chunk.allocations();
    }
}

#[derive(Clone)]
pub struct ChunkMap {
    /// Each map has its own seed. With a common one, a few keys copied in scan order from a large
    /// map would share a long prefix and need as large a directory.
    seed: RandomState,
    /// Indexes into `chunks`. Its length is a power of two.
    directory: Vec<u32>,
    chunks: Vec<Chunk>,
    totals: Totals,
    /// The chunks that have only one entry in the directory. With none, it can be halved.
    deepest_chunks: usize,
    /// No chunk holds more pairs than this.
    fullest: usize,
}

impl Default for ChunkMap {
    fn default() -> Self {
        let _data = DataScope::enter();
        let (chunk, mut totals) = (Chunk::default(), Totals::default());
        totals.add(&chunk);
        ChunkMap {
            seed: RandomState::default(),
            directory: vec![0],
            chunks: vec![chunk],
            totals,
            deepest_chunks: 1,
            fullest: 0,
        }
    }
}

impl ChunkMap {
    /// A map of pairs with different keys. It writes each chunk once, where inserting the pairs
    /// would copy each several times as its page grew and split.
    pub fn of(pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) -> ChunkMap {
        ChunkMap::default().filled(pairs)
    }

    fn filled(self, pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) -> ChunkMap {
        let mut map = self;
        let hashes = pairs.iter().map(|(key, _)| map.hash(key.as_ref()));
        let mut hashed = Vec::from_iter(hashes.zip(pairs));
        hashed.sort_unstable_by_key(|(hash, _)| hash.position());
        let depth_max = (pairs.len() | 1).ilog2() as u8;
        let mut pending = vec![(0, 0, &hashed[..])];

        let _data = DataScope::enter();
        (map.chunks, map.totals) = Default::default();
        while let Some((start, depth, hashed)) = pending.pop() {
            if hashed.len() > MAX_PAIRS && depth < depth_max {
                let middle = start + (1 << (u32::BITS - 1 - u32::from(depth)));
                let (lower, upper) =
                    hashed.split_at(hashed.partition_point(|(hash, _)| hash.position() < middle));
                pending.extend([(middle, depth + 1, upper), (start, depth + 1, lower)]);
                continue;
            }
            let pairs =
                hashed.iter().map(|(hash, (key, value))| (*hash, (key.as_ref(), value.as_ref())));
            let chunk = Chunk::with_pairs(start, depth, pairs);
            map.totals.add(&chunk);
            map.fullest = map.fullest.max(chunk.len());
            map.chunks.push(chunk);
        }
        let depth = map.chunks.iter().map(|chunk| chunk.depth).max().unwrap_or(0);
        map.directory = vec![0; 1 << depth];
        map.deepest_chunks = map.chunks.iter().filter(|chunk| chunk.depth == depth).count();
        (0..map.chunks.len()).for_each(|index| map.enter(index));
        map
    }

    /// Like [`ChunkMap::of`], but this map's scan cursors stay valid in the new one.
    pub fn successor(&self, pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) -> ChunkMap {
        ChunkMap { seed: self.seed.clone(), ..ChunkMap::default() }.filled(pairs)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.totals.pairs
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Heap bytes held, in constant time.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.totals.heap_bytes + vec_bytes(&self.directory) + vec_bytes(&self.chunks)
    }

    /// See [`Object::compact`](crate::Object::compact).
    pub fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        mover.vec(&mut self.directory);
        mover.vec(&mut self.chunks);
        mover.each(cursor, self.chunks.len(), |mover, index| self.chunks[index].compact(mover))
    }

    /// In the units of [`Object::drop_cost`](crate::Object::drop_cost).
    pub fn drop_cost(&self) -> usize {
        self.totals.allocations + self.heap_bytes() / 4096
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let hash = self.hash(key);
        self.chunks[self.index_at(hash.position())].find(hash, key).map(|(_, value)| value)
    }

    /// Starts to load what inserting `key` will touch.
    pub fn prefetch(&self, key: &[u8]) {
        self.chunks[self.index_at(self.hash(key).position())].prefetch();
    }

    /// Sets the value of `key`, and tells whether the key is new.
    pub fn insert(&mut self, key: &[u8], value: &[u8]) -> bool {
        self.insert_joined(key, value, &[], |_| {})
    }

    /// Like [`insert`](Self::insert), for the value that is `value` followed by `suffix`. Shows
    /// the value that it replaces to `replaced`.
    pub fn insert_joined(
        &mut self,
        key: &[u8],
        value: &[u8],
        suffix: &[u8],
        replaced: impl FnOnce(&[u8]),
    ) -> bool {
        let _data = DataScope::enter();
        let (hash, value) = (self.hash(key), Parts(value, suffix));
        let mut index = self.index_at(hash.position());
        if let Some((slot, old)) = self.chunks[index].find(hash, key) {
            replaced(old);
            let old_len = old.len();
            if old_len + value.len() > 0 {
                self.edit(index, |chunk| chunk.replace(slot, old_len, hash, key, value));
            }
            return false;
        }
        if self.chunks[index].len() >= MAX_PAIRS {
            self.split(index);
            index = self.index_at(hash.position());
        }
        self.edit(index, |chunk| chunk.push(hash, key, value));
        self.fullest = self.fullest.max(self.chunks[index].len());
        true
    }

    /// Overwrites the end of the value of `key`, which must be at least as long as `end`.
    pub fn overwrite_end(&mut self, key: &[u8], end: &[u8]) {
        let _data = DataScope::enter();
        let hash = self.hash(key);
        let index = self.index_at(hash.position());
        if let Some((slot, _)) = self.chunks[index].find(hash, key) {
            self.edit(index, |chunk| {
                let value = chunk.value_mut(slot);
                let start = value.len() - end.len();
                value[start..].copy_from_slice(end);
            });
        }
    }

    /// Removes `key`, and tells whether it was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        self.remove_with(key, |_| {}).is_some()
    }

    /// Removes `key`, and returns what `read` makes of its value.
    pub fn remove_with<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let hash = self.hash(key);
        let index = self.index_at(hash.position());
        let (slot, value) = self.chunks[index].find(hash, key)?;
        let result = read(value);
        self.remove_slot(index, slot);
        Some(result)
    }

    /// Removes a pair, each with the same chance, and returns what `read` makes of its key.
    pub fn remove_random<T>(
        &mut self,
        rng: &mut fastrand::Rng,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        let (index, slot) = self.random_slot(rng)?;
        let result = read(self.chunks[index].pair(slot).0);
        self.remove_slot(index, slot);
        Some(result)
    }

    /// Removes chunks, each with the same chance, until one would bring their pairs above `most`.
    pub fn remove_random_chunks(&mut self, most: usize, rng: &mut fastrand::Rng) -> Vec<Chunk> {
        let (mut removed, least_len) = (Vec::new(), self.len().saturating_sub(most));
        while self.len() > least_len {
            let index = rng.usize(..self.chunks.len());
            match self.chunks[index].len() {
                0 => continue,
                len if self.len() - len < least_len => break,
                _ => self.edit(index, |chunk| removed.push(chunk.take())),
            }
            self.merge_sparse(index);
        }
        removed
    }

    /// The pairs whose keys have this hash.
    pub fn with_hash(&self, hash: KeyHash) -> impl Iterator<Item = Pair<'_>> {
        let candidates = self.chunks[self.index_at(hash.position())].candidates(hash);
        candidates.filter(move |(key, _)| self.hash(key) == hash)
    }

    pub fn iter(&self) -> impl Iterator<Item = Pair<'_>> {
        self.chunks.iter().flat_map(Chunk::iter)
    }

    /// Visits one chunk and returns the next cursor, which is 0 at the end.
    ///
    /// A cursor is the lowest position not yet visited. Splits and merges never change a key's
    /// position, so a walk from 0 to 0 meets every key that was there throughout, exactly once.
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(&'a [u8], &'a [u8])) -> u64 {
        let position = cursor as u32;
        let chunk = &self.chunks[self.index_at(position)];
        chunk
            .iter()
            .filter(|(key, _)| chunk.start == position || self.hash(key).position() >= position)
            .for_each(|(key, value)| visit(key, value));
        (u64::from(chunk.start) + chunk.width()) % (1 << u32::BITS)
    }

    /// A pair, each with the same chance.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Pair<'_>> {
        self.random_slot(rng).map(|(index, slot)| self.chunks[index].pair(slot))
    }

    /// Draws among all slots that the chunks could have until one is taken. Merging keeps chunks
    /// about a quarter full or more, so that takes a few draws.
    fn random_slot(&self, rng: &mut fastrand::Rng) -> Option<(usize, usize)> {
        let slots = self.fullest.min(self.len());
        (slots > 0).then(|| {
            loop {
                let (index, slot) = (rng.usize(..self.chunks.len()), rng.usize(..slots));
                if slot < self.chunks[index].len() {
                    return (index, slot);
                }
            }
        })
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        let mut hasher = self.seed.build_hasher();
        hasher.write(key);
        KeyHash(hasher.finish())
    }

    fn depth(&self) -> u8 {
        self.directory.len().ilog2() as u8
    }

    /// The entry of the directory that covers `position`.
    #[inline]
    fn entry_at(&self, position: u64) -> usize {
        ((position * self.directory.len() as u64) >> u32::BITS) as usize
    }

    #[inline]
    fn index_at(&self, position: u32) -> usize {
        self.directory[self.entry_at(position.into())] as usize
    }

    #[inline]
    fn edit(&mut self, index: usize, change: impl FnOnce(&mut Chunk)) {
        let chunk = &mut self.chunks[index];
        self.totals.subtract(chunk);
        change(chunk);
        self.totals.add(chunk);
    }

    /// Makes the directory lead to the chunk at `index` from all of its positions.
    fn enter(&mut self, index: usize) {
        let chunk = &self.chunks[index];
        let start = u64::from(chunk.start);
        let entries = self.entry_at(start)..self.entry_at(start + chunk.width());
        self.directory[entries].fill(index as u32);
    }

    fn split(&mut self, index: usize) {
        if self.chunks[index].depth == self.depth() {
            if self.directory.len() >= self.chunks.len() * MAX_DIRECTORY_RATIO {
                return;
            }
            self.directory = self.directory.iter().flat_map(|&index| [index; 2]).collect();
            self.deepest_chunks = 0;
        }
        let [lower, upper] = self.chunks[index].split(|key| self.hash(key));
        if lower.depth == self.depth() {
            self.deepest_chunks += 2;
        }
        self.edit(index, |chunk| *chunk = lower);
        self.totals.add(&upper);
        self.chunks.push(upper);
        self.enter(self.chunks.len() - 1);
    }

    fn remove_slot(&mut self, index: usize, slot: usize) {
        let _data = DataScope::enter();
        self.edit(index, |chunk| chunk.remove(slot));
        self.merge_sparse(index);
    }

    #[inline]
    fn merge_sparse(&mut self, mut index: usize) {
        let _data = DataScope::enter();
        while let Some(other) = self.half_to_merge_with(index) {
            index = self.merge(index.min(other), index.max(other));
        }
    }

    fn half_to_merge_with(&self, index: usize) -> Option<usize> {
        let chunk = &self.chunks[index];
        if chunk.depth == 0 || chunk.len() > MERGE_AT_PAIRS {
            return None;
        }
        let other_index = self.index_at(chunk.start ^ chunk.width() as u32);
        let other = &self.chunks[other_index];
        (other.depth == chunk.depth && chunk.len() + other.len() <= MERGE_AT_PAIRS)
            .then_some(other_index)
    }

    /// Merges the chunk at `gone` into the one at `kept`, the lower index, which it returns.
    fn merge(&mut self, kept: usize, gone: usize) -> usize {
        let other = self.chunks.swap_remove(gone);
        self.totals.subtract(&other);
        self.edit(kept, |chunk| *chunk = chunk.merge(&other));
        self.enter(kept);
        if gone < self.chunks.len() {
            self.enter(gone);
        }
        if other.depth == self.depth() {
            self.deepest_chunks -= 2;
        }
        if self.deepest_chunks == 0 {
            self.directory = self.directory.iter().copied().step_by(2).collect();
            self.deepest_chunks = self.chunks.iter().filter(|c| c.depth == self.depth()).count();
        }
        if self.chunks.len() < self.chunks.capacity() / 4 {
            self.chunks.shrink_to(self.chunks.len() * 2);
        }
        kept
    }
}
