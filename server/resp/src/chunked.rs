//! A long argument that was received as the chunks in which it will be stored.

use std::sync::OnceLock;

use crate::Chunk;

#[derive(Clone, Debug)]
pub struct ChunkedArgument {
    chunks: Vec<Chunk>,
    /// Made only for a reader that needs one slice, such as `MONITOR` or a transaction's queue.
    contiguous: OnceLock<Vec<u8>>,
}

impl ChunkedArgument {
    pub fn new(chunks: Vec<Chunk>) -> Self {
        ChunkedArgument { chunks, contiguous: OnceLock::new() }
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    pub fn byte_len(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.len()).sum()
    }

    pub fn capacity(&self) -> usize {
        self.byte_len() + self.contiguous.get().map_or(0, Vec::capacity)
    }

    pub fn contiguous(&self) -> &[u8] {
        self.contiguous
            .get_or_init(|| Vec::from_iter(self.chunks.iter().map(|chunk| &chunk[..])).concat())
    }
}
