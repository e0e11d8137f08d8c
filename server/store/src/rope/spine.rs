//! The chunks of a rope, and the sum of their memory.

use std::sync::{Arc, LazyLock};

use rondo_resp::Chunk;

use super::CHUNK_BYTES;
use crate::heap::{Mover, arc_bytes, block_bytes, vec_bytes};

/// A full chunk of zeros, which all ropes share and none counts.
pub static ZEROS: LazyLock<Chunk> = LazyLock::new(|| Arc::new(vec![0; CHUNK_BYTES]));

#[derive(Clone)]
pub enum Spine {
    Short(Option<Chunk>),
    Long(Box<Long>),
}

#[derive(Clone, Default)]
pub struct Long {
    /// At least two, with no spare room: at 512 MB this is only as large as one of them.
    chunks: Vec<Chunk>,
    /// The memory of all but the last, which may grow unseen.
    full_bytes: usize,
}

#[inline]
fn chunk_bytes(chunk: &Chunk) -> usize {
    let is_shared_zeros = chunk.len() == CHUNK_BYTES && Arc::ptr_eq(chunk, &ZEROS);
    if is_shared_zeros { 0 } else { arc_bytes::<Vec<u8>>() + vec_bytes(chunk) }
}

impl Default for Spine {
    fn default() -> Self {
        Spine::Short(None)
    }
}

impl Spine {
    #[inline]
    pub fn chunks(&self) -> &[Chunk] {
        match self {
            Spine::Short(chunk) => chunk.as_slice(),
            Spine::Long(long) => &long.chunks,
        }
    }

    /// Only the last chunk may be given another capacity.
    #[inline]
    pub fn chunk_mut(&mut self, index: usize) -> &mut Vec<u8> {
        let long = match self {
            Spine::Short(chunk) => return Arc::make_mut(&mut chunk.as_mut_slice()[index]),
            Spine::Long(long) => long,
        };
        let is_last = index + 1 == long.chunks.len();
        let chunk = &mut long.chunks[index];
        let old_bytes = chunk_bytes(chunk);
        let bytes = Arc::make_mut(chunk);
        if !is_last {
            long.full_bytes += arc_bytes::<Vec<u8>>() + vec_bytes(bytes);
            long.full_bytes -= old_bytes;
        }
        bytes
    }

    pub fn extend(&mut self, mut new: impl ExactSizeIterator<Item = Chunk>) {
        match self {
            _ if new.len() == 0 => {}
            Spine::Short(only @ None) if new.len() == 1 => *only = new.next(),
            Spine::Short(first) => {
                let long = Long { chunks: first.take().into_iter().collect(), full_bytes: 0 };
                *self = Spine::Long(Box::new(long));
                self.extend(new);
            }
            Spine::Long(long) => {
                long.chunks.reserve_exact(new.len());
                for chunk in new {
                    long.full_bytes += long.chunks.last().map_or(0, chunk_bytes);
                    long.chunks.push(chunk);
                }
            }
        }
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let last_bytes = self.chunks().last().map_or(0, chunk_bytes);
        let Spine::Long(long) = self else { return last_bytes };
        block_bytes(size_of::<Long>()) + vec_bytes(&long.chunks) + long.full_bytes + last_bytes
    }

    pub fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        let chunks = match self {
            Spine::Short(chunk) => chunk.as_mut_slice(),
            Spine::Long(long) => {
                let chunks = &mut mover.boxed(long).chunks;
                mover.vec(chunks);
                chunks
            }
        };
        mover.each(cursor, chunks.len(), |mover, index| {
            if let Some(bytes) = mover.arc(&mut chunks[index]) {
                mover.vec(bytes);
            }
        })
    }
}
