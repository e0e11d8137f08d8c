//! Long strings on their way in, which are received into the chunks that will be stored.
//!
//! A request keeps an empty argument in the place of one, so that the parser need not know of it.
//! An offset in the input leaves their lengths out, and a count of bytes includes them.

use rondo_resp::Chunk;
use rondo_store::heap::DataScope;
use rondo_store::rope::CHUNK_BYTES;

use crate::prelude::*;

/// The long strings of one connection's input. All but the last are whole.
#[derive(Default)]
pub struct LongStrings {
    queue: VecDeque<LongString>,
    /// What to subtract from a string's `request_start`, with wrapping, to have its offset.
    consumed_offset: usize,
    announced_bytes: usize,
}

impl LongStrings {
    pub fn push(&mut self, request_offset: usize, index: usize, len: usize) -> &mut LongString {
        let request_start = request_offset.wrapping_add(self.consumed_offset);
        self.announced_bytes += len;
        let (chunks, open_chunk) = Default::default();
        self.queue.push_back_mut(LongString { request_start, index, len, chunks, open_chunk })
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn unfinished(&self) -> Option<&LongString> {
        self.queue.back().filter(|last| !last.is_whole())
    }

    pub fn unfinished_mut(&mut self) -> Option<&mut LongString> {
        self.queue.back_mut().filter(|last| !last.is_whole())
    }

    /// Where the request of the last one starts.
    pub fn last_offset(&self) -> usize {
        self.queue.back().map_or(0, |last| self.offset_of(last))
    }

    pub fn received_bytes(&self) -> usize {
        let missing = |last: &LongString| last.len - last.closed_bytes() - last.open_chunk.len();
        self.announced_bytes - self.queue.back().map_or(0, missing)
    }

    pub fn capacity(&self) -> usize {
        let room = |last: &LongString| last.open_chunk.capacity() - last.open_chunk.len();
        self.received_bytes() + self.queue.back().map_or(0, room)
    }

    /// Gives the request at `offset`, which starts with argument `first`, its long strings. Returns
    /// their length.
    pub fn attach(&self, offset: usize, requests: &mut Requests, first: usize) -> usize {
        let earlier_count = self.queue.partition_point(|string| self.offset_of(string) < offset);
        let own = self.queue.range(earlier_count..).take_while(|it| self.offset_of(it) == offset);
        own.inspect(|string| requests.attach(first + string.index, string.chunks.clone()))
            .map(|string| string.len)
            .sum()
    }

    /// Drops those in the first `byte_count` bytes, and returns the offset at which these end.
    pub fn consume(&mut self, mut byte_count: usize) -> usize {
        while self.queue.front().is_some_and(|first| self.offset_of(first) < byte_count)
            && let Some(LongString { len, .. }) = self.queue.pop_front()
        {
            byte_count -= len;
            self.announced_bytes -= len;
        }
        self.consumed_offset = self.consumed_offset.wrapping_add(byte_count);
        byte_count
    }

    /// Follows the insertion of bytes at the start of the input.
    pub fn shift(&mut self, byte_count: usize) {
        self.consumed_offset = self.consumed_offset.wrapping_sub(byte_count);
    }

    fn offset_of(&self, string: &LongString) -> usize {
        string.request_start.wrapping_sub(self.consumed_offset)
    }
}

pub struct LongString {
    request_start: usize,
    /// Its place in its request.
    index: usize,
    pub len: usize,
    chunks: Vec<Chunk>,
    /// The chunk that is being filled. Only this much is reserved ahead of what has been sent.
    open_chunk: Vec<u8>,
}

impl LongString {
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
