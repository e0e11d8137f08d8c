//! A string that can be changed in place, made of bounded chunks that are shared copy-on-write.

mod spine;
mod text;

use std::iter;
use std::sync::Arc;

use rondo_resp::Chunk;
use spine::{Spine, ZEROS};
pub use text::Text;

use crate::Object;
use crate::heap::{DataScope, Mover};

pub const CHUNK_BYTES: usize = 64 * 1024;

/// All chunks but the last are full, so an offset finds its chunk by division. A full chunk that
/// holds nothing but zeros when it is added takes no memory until it is written, whether it comes
/// from padding, from a client or from a snapshot.
#[derive(Clone, Default)]
pub struct Rope(Spine);

fn chunk_of(bytes: impl AsRef<[u8]> + Into<Vec<u8>>) -> Chunk {
    if bytes.as_ref() == **ZEROS { Arc::clone(&ZEROS) } else { Arc::new(bytes.into()) }
}

impl Rope {
    /// None is empty, and all but the last are full.
    pub fn from_chunks(chunks: impl ExactSizeIterator<Item = Vec<u8>>) -> Self {
        let _data = DataScope::enter();
        let mut rope = Rope::default();
        rope.0.extend(chunks.map(chunk_of));
        rope
    }

    /// The same, for chunks that were received as such, and stay shared with their request.
    pub fn sharing(chunks: &[Chunk]) -> Self {
        let _data = DataScope::enter();
        let mut rope = Rope::default();
        rope.0.extend(chunks.iter().map(|it| Arc::clone(if *it == *ZEROS { &ZEROS } else { it })));
        rope
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.chunks().split_last().map_or(0, |(last, full)| full.len() * CHUNK_BYTES + last.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn chunks(&self) -> &[Chunk] {
        self.0.chunks()
    }

    #[inline]
    pub fn text(&self) -> Text<'_> {
        self.into()
    }

    pub fn append(&mut self, mut bytes: &[u8]) {
        let _data = DataScope::enter();
        if let Some((last, count)) = self.reserve_in_last(bytes.len()) {
            last.extend_from_slice(&bytes[..count]);
            bytes = &bytes[count..];
        }
        self.0.extend(bytes.chunks(CHUNK_BYTES).map(chunk_of));
    }

    /// Pads with zeros up to `len`.
    pub fn grow_to(&mut self, len: usize) {
        let _data = DataScope::enter();
        let mut missing = len.saturating_sub(self.len());
        if let Some((last, count)) = self.reserve_in_last(missing) {
            last.resize(last.len() + count, 0);
            missing -= count;
        }
        self.0.extend(iter::repeat_n(&ZEROS, missing / CHUNK_BYTES).map(|zeros| Arc::clone(zeros)));
        let rest = missing % CHUNK_BYTES;
        self.0.extend((rest > 0).then(|| Arc::new(vec![0; rest])).into_iter());
    }

    /// Overwrites from `offset` on, padding with zeros up to there.
    pub fn write_at(&mut self, mut offset: usize, bytes: &[u8]) {
        self.grow_to(offset);
        let (mut inside, beyond) = bytes.split_at(bytes.len().min(self.len() - offset));
        while !inside.is_empty() {
            let target = self.rest_of_chunk_mut(offset);
            let count = target.len().min(inside.len());
            target[..count].copy_from_slice(&inside[..count]);
            (offset, inside) = (offset + count, &inside[count..]);
        }
        self.append(beyond);
    }

    /// Pads with zeros if `index` is past the end.
    #[inline]
    pub fn byte_mut(&mut self, index: usize) -> &mut u8 {
        if index >= self.len() {
            self.grow_to(index + 1);
        }
        &mut self.rest_of_chunk_mut(index)[0]
    }

    /// The whole string, if it fits in one chunk. It must not grow past [`CHUNK_BYTES`].
    pub fn single_chunk_mut(&mut self) -> Option<&mut Vec<u8>> {
        let _data = DataScope::enter();
        if self.chunks().is_empty() {
            self.0.extend(iter::once(Chunk::default()));
        }
        (self.chunks().len() == 1).then(|| self.0.chunk_mut(0))
    }

    #[inline]
    fn rest_of_chunk_mut(&mut self, offset: usize) -> &mut [u8] {
        let _data = DataScope::enter();
        &mut self.0.chunk_mut(offset / CHUNK_BYTES)[offset % CHUNK_BYTES..]
    }

    /// The last chunk and how many of `wanted` more bytes it takes, unless that is none. Its
    /// capacity doubles, but never past a chunk's size.
    fn reserve_in_last(&mut self, wanted: usize) -> Option<(&mut Vec<u8>, usize)> {
        let (last, full) = self.chunks().split_last()?;
        let count = wanted.min(CHUNK_BYTES - last.len());
        if count == 0 {
            return None;
        }
        let last = self.0.chunk_mut(full.len());
        if last.len() + count > last.capacity() {
            last.reserve_exact(last.len().clamp(count, CHUNK_BYTES - last.len()));
        }
        Some((last, count))
    }
}

impl From<&[u8]> for Rope {
    fn from(bytes: &[u8]) -> Self {
        let mut rope = Rope::default();
        rope.append(bytes);
        rope
    }
}

impl Object for Rope {
    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn is_spent(&self) -> bool {
        false
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        self.0.compact(mover, cursor)
    }

    /// A chunk is two blocks, and freeing them gives no memory to the system.
    fn drop_cost(&self) -> usize {
        2 * self.chunks().len()
    }
}
