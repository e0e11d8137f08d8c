//! A string that can be changed in place, made of bounded chunks that are shared copy-on-write.

mod text;

use std::sync::Arc;
use std::{iter, mem};

use rondo_resp::Chunk;
pub use text::Text;

use crate::Object;

pub const CHUNK_BYTES: usize = 64 * 1024;

#[derive(Clone, Default)]
pub struct Rope {
    /// All but the last are full, so an offset finds its chunk by division. The spine has no spare
    /// room: it grows once for each chunk, and at 512 MB it is only as large as one.
    chunks: Box<[Chunk]>,
}

impl Rope {
    /// None is empty, and all but the last are full.
    pub(crate) fn from_chunks(chunks: impl Iterator<Item = Vec<u8>>) -> Self {
        Rope { chunks: chunks.map(Arc::new).collect() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.chunks.split_last().map_or(0, |(last, full)| full.len() * CHUNK_BYTES + last.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    #[inline]
    pub fn text(&self) -> Text<'_> {
        self.into()
    }

    pub fn append(&mut self, mut bytes: &[u8]) {
        if let Some((last, count)) = self.reserve_in_last(bytes.len()) {
            last.extend_from_slice(&bytes[..count]);
            bytes = &bytes[count..];
        }
        self.push_chunks(bytes.chunks(CHUNK_BYTES).map(|piece| Arc::new(piece.to_vec())));
    }

    /// Pads with zeros up to `len`. Whole chunks of them share one allocation until written.
    pub fn grow_to(&mut self, len: usize) {
        let mut missing = len.saturating_sub(self.len());
        if let Some((last, count)) = self.reserve_in_last(missing) {
            last.resize(last.len() + count, 0);
            missing -= count;
        }
        let zeros = |len| Arc::new(vec![0; len]);
        if missing >= CHUNK_BYTES {
            self.push_chunks(iter::repeat_n(zeros(CHUNK_BYTES), missing / CHUNK_BYTES));
        }
        let rest = missing % CHUNK_BYTES;
        self.push_chunks((rest > 0).then(|| zeros(rest)).into_iter());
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
        if self.chunks.is_empty() {
            self.chunks = Box::new([Chunk::default()]);
        }
        let [chunk] = &mut *self.chunks else { return None };
        Some(Arc::make_mut(chunk))
    }

    #[inline]
    fn rest_of_chunk_mut(&mut self, offset: usize) -> &mut [u8] {
        &mut Arc::make_mut(&mut self.chunks[offset / CHUNK_BYTES])[offset % CHUNK_BYTES..]
    }

    /// The last chunk and how many of `wanted` more bytes it takes, unless that is none. Its
    /// capacity doubles, but never past a chunk's size.
    fn reserve_in_last(&mut self, wanted: usize) -> Option<(&mut Vec<u8>, usize)> {
        let last = self.chunks.last_mut()?;
        let count = wanted.min(CHUNK_BYTES - last.len());
        if count == 0 {
            return None;
        }
        let last = Arc::make_mut(last);
        if last.len() + count > last.capacity() {
            last.reserve_exact(last.len().clamp(count, CHUNK_BYTES - last.len()));
        }
        Some((last, count))
    }

    fn push_chunks(&mut self, new: impl ExactSizeIterator<Item = Chunk>) {
        let mut chunks = mem::take(&mut self.chunks).into_vec();
        chunks.reserve_exact(new.len());
        chunks.extend(new);
        self.chunks = chunks.into();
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

    /// Shared zeros count in full, since any write may make them real.
    fn heap_bytes(&self) -> usize {
        const OVERHEAD: usize = size_of::<(Chunk, [usize; 2], Vec<u8>)>();
        self.chunks.iter().map(|chunk| OVERHEAD + chunk.capacity()).sum()
    }

    fn drop_cost(&self) -> usize {
        self.chunks.len() + self.len() / 4096
    }
}
