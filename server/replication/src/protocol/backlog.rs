//! The last bytes of the stream, in a chain of blocks that all replicas share.

use std::collections::VecDeque;
use std::sync::Arc;

use rondo_resp::{Chunk, Output};

const BLOCK_BYTES: usize = 16 * 1024;
/// How many blocks the chain keeps room for after a replica has caught up.
const KEPT_BLOCKS: usize = 1024;

#[derive(Default)]
pub struct Backlog {
    /// These never change, so they are handed on by reference.
    sealed: VecDeque<Chunk>,
    sealed_bytes: usize,
    /// The newest bytes, which can only be copied.
    open: Vec<u8>,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.sealed_bytes + self.open.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.sealed_bytes + self.open.capacity() + self.sealed.capacity() * size_of::<Chunk>()
    }

    /// The chunks of large strings join the chain as they are.
    pub fn append(&mut self, records: &Output) {
        for (bytes, chunk) in records.pieces() {
            self.copy_in(bytes);
            match chunk {
                Some(chunk) if chunk.len() >= BLOCK_BYTES => {
                    self.seal();
                    self.link(Arc::clone(chunk));
                }
                Some(chunk) => self.copy_in(chunk),
                None => {}
            }
        }
    }

    /// Makes a block of the open bytes, however few they are.
    pub fn seal(&mut self) {
        if !self.open.is_empty() {
            self.link(Arc::new(self.open.clone()));
            self.open.clear();
        }
    }

    /// Frees the blocks that hold none of the last `kept_bytes`.
    pub fn trim(&mut self, kept_bytes: usize) {
        let mut spare_bytes = self.len().saturating_sub(kept_bytes);
        while let Some(block) = self.sealed.pop_front_if(|block| block.len() <= spare_bytes) {
            spare_bytes -= block.len();
            self.sealed_bytes -= block.len();
        }
        self.sealed.shrink_to(KEPT_BLOCKS.max(4 * self.sealed.len()));
    }

    /// Those of the last `count` bytes that are sealed. Whole blocks are shared, and only a cut one
    /// is copied.
    pub fn last_sealed(&self, count: usize) -> Output {
        assert!(count <= self.len());
        let (mut output, mut left) = (Output::default(), count.saturating_sub(self.open.len()));
        let mut first = self.sealed.len();
        while left > 0 {
            let block = &self.sealed[first - 1];
            if block.len() > left {
                output.push(&block[block.len() - left..]);
                break;
            }
            (first, left) = (first - 1, left - block.len());
        }
        self.sealed.range(first..).for_each(|block| output.push_chunk(block));
        output
    }

    pub fn last(&self, count: usize) -> Output {
        let mut output = self.last_sealed(count);
        output.push(&self.open[self.open.len().saturating_sub(count)..]);
        output
    }

    fn copy_in(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = BLOCK_BYTES - self.open.len();
            let piece;
            (piece, bytes) = bytes.split_at(room.min(bytes.len()));
            self.open.reserve_exact(room);
            self.open.extend_from_slice(piece);
            if self.open.len() == BLOCK_BYTES {
                let block = std::mem::take(&mut self.open);
                self.link(Arc::new(block));
            }
        }
    }

    fn link(&mut self, block: Chunk) {
        self.sealed_bytes += block.len();
        self.sealed.push_back(block);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_back_any_end_of_what_it_keeps() {
        let (mut random, mut backlog) = (fastrand::Rng::with_seed(1), Backlog::default());
        let mut stream = Vec::new();
        for _ in 0..300 {
            let mut records = Output::default();
            for _ in 0..random.usize(..4) {
                let mut bytes = vec![0; random.usize(..2 * BLOCK_BYTES) >> random.u8(..8)];
                random.fill(&mut bytes);
                stream.extend_from_slice(&bytes);
                if random.bool() { records.push(&bytes) } else { records.push_chunk(&bytes.into()) }
            }
            backlog.append(&records);
            if random.u8(..5) == 0 {
                backlog.seal();
            }
            let kept_bytes = random.usize(..8 * BLOCK_BYTES).min(backlog.len());
            backlog.trim(kept_bytes);
            assert!((kept_bytes..kept_bytes + 2 * BLOCK_BYTES).contains(&backlog.len()));
            let count = random.usize(..=kept_bytes);
            let (end, sealed) = (&stream[stream.len() - count..], backlog.last_sealed(count));
            assert!(*backlog.last(count).contiguous() == *end);
            assert!(*sealed.contiguous() == end[..count.saturating_sub(backlog.open.len())]);
        }
    }
}
