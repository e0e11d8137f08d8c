//! A long string on its way in, which is received into the chunks that will be stored.
//!
//! Its request keeps an empty argument in its place, so that the parser need not know of it.

use rondo_resp::Chunk;
use rondo_store::heap::DataScope;
use rondo_store::rope::CHUNK_BYTES;

use crate::prelude::*;

pub struct LongString {
    /// Where its request starts in the input.
    pub request_start: usize,
    /// Its place in that request.
    pub index: usize,
    pub len: usize,
    pub chunks: Vec<Chunk>,
    /// The chunk that is being filled. Only this much is reserved ahead of what has been sent.
    open_chunk: Vec<u8>,
}

impl LongString {
    pub fn new(index: usize, len: usize) -> Self {
        LongString { request_start: 0, index, len, chunks: Vec::new(), open_chunk: Vec::new() }
    }

    pub fn received_bytes(&self) -> usize {
        self.closed_bytes() + self.open_chunk.len()
    }

    pub fn capacity(&self) -> usize {
        self.closed_bytes() + self.open_chunk.capacity()
    }

    pub fn is_whole(&self) -> bool {
        self.closed_bytes() == self.len
    }

    /// Has `read` append to a chunk, up to its capacity, and returns whether that was filled.
    pub fn fill_chunk(&mut self, read: impl FnOnce(&mut Vec<u8>)) -> bool {
        if self.open_chunk.capacity() == 0 {
            let _data = DataScope::enter();
            self.open_chunk = Vec::with_capacity(CHUNK_BYTES.min(self.len - self.closed_bytes()));
        }
        read(&mut self.open_chunk);
        let is_full = self.open_chunk.len() == self.open_chunk.capacity();
        if is_full {
            let data = DataScope::enter();
            let chunk = Arc::new(std::mem::take(&mut self.open_chunk));
            drop(data);
            self.chunks.push(chunk);
        }
        is_full
    }

    /// Takes what it lacks from the start of `bytes`, and gives the rest.
    pub fn take_from<'a>(&mut self, mut bytes: &'a [u8]) -> &'a [u8] {
        while !bytes.is_empty() && !self.is_whole() {
            self.fill_chunk(|chunk| {
                let taken;
                (taken, bytes) = bytes.split_at(bytes.len().min(chunk.capacity() - chunk.len()));
                chunk.extend_from_slice(taken);
            });
        }
        bytes
    }

    fn closed_bytes(&self) -> usize {
        self.len.min(self.chunks.len() * CHUNK_BYTES)
    }
}
