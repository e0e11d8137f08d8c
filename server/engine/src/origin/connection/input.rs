//! Received bytes whose commands have not yet run, and the pool that their buffers come from.

use rondo_resp::{Chunk, UnfinishedArgument};

use super::LongStrings;
use crate::prelude::*;

/// From this much input on, sharing its buffer with a round is cheaper than a copy.
const SHARED_BYTES_MIN: usize = 2048;
/// A buffer up to this size is neither charged nor shrunk.
pub const SMALL_BYTES: usize = 4096;

/// Buffers past these bounds go back to the allocator when they are empty.
const POOLED_BUFFER_BYTES: usize = 256 << 10;
const POOL_BYTES: usize = 8 << 20;
const POOL_LEN: usize = 256;
/// A buffer doubles up to here, and then grows by quarters.
const DOUBLED_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct InputPool {
    buffers: Vec<Vec<u8>>,
    capacity_bytes: usize,
}

impl InputPool {
    pub fn capacity(&self) -> usize {
        self.capacity_bytes
    }

    #[inline]
    fn take(&mut self) -> Vec<u8> {
        let buffer = self.buffers.pop().unwrap_or_default();
        self.capacity_bytes -= buffer.capacity();
        buffer
    }

    /// Takes back the buffers that were shared with a round which has run.
    pub fn reclaim(&mut self, requests: &mut Requests) {
        requests.drain_shared().filter_map(Arc::into_inner).for_each(|buffer| self.give(buffer));
    }

    #[inline]
    fn give(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() <= POOLED_BUFFER_BYTES.min(POOL_BYTES - self.capacity_bytes)
            && self.buffers.len() < POOL_LEN
        {
            buffer.clear();
            self.capacity_bytes += buffer.capacity();
            self.buffers.push(buffer);
        }
    }
}

#[derive(Default)]
pub struct Input {
    bytes: Vec<u8>,
    start: usize,
    /// The batch in flight, if its round reads it in place. It comes before `bytes`.
    shared: Option<Box<SharedInput>>,
    pub long_strings: Option<Box<LongStrings>>,
}

/// A buffer that a round shares, and the part of it that is input.
pub struct SharedInput {
    buffer: Chunk,
    range: Range<usize>,
    /// How many arguments the round had before.
    first_argument: usize,
}

impl SharedInput {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }
}

impl Input {
    /// The input that is not shared.
    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub fn len(&self) -> usize {
        let long_bytes = self.long_strings.as_deref().map_or(0, LongStrings::received_bytes);
        self.unread().len()
            + self.shared.as_ref().map_or(0, |shared| shared.range.len())
            + long_bytes
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        let shared_bytes = self.shared.as_ref().map_or(0, |shared| shared.buffer.capacity());
        self.bytes.capacity()
            + shared_bytes
            + self.long_strings.as_deref().map_or(0, LongStrings::capacity)
    }

    /// Has an unfinished argument of the request at `offset` go on in chunks.
    pub fn begin_long_string(&mut self, offset: usize, argument: UnfinishedArgument) {
        let strings = self.long_strings.get_or_insert_default();
        let (string, start) =
            (strings.push(offset, argument.index, argument.len), self.start + offset);
        // At most the first byte of the line break can follow it.
        let rest = string.take_from(&self.bytes[start + argument.header.end..]).first().copied();
        self.bytes.truncate(start + argument.header.start);
        self.bytes.extend(b"$0\r\n".iter().copied().chain(rest));
    }

    /// Has `requests` share all of the input, if that is long. [`Input::settle`] must follow.
    #[inline]
    pub fn share(&mut self, requests: &mut Requests) -> Option<SharedInput> {
        if self.unread().len() < SHARED_BYTES_MIN || self.long_strings.is_some() {
            return None;
        }
        let Input { bytes, start, .. } = std::mem::take(self);
        let (range, buffer) = (start..bytes.len(), Arc::new(bytes));
        requests.share(&buffer);
        Some(SharedInput { buffer, range, first_argument: requests.len() })
    }

    /// The round keeps `read_bytes` of what was shared. Of that and the rest, the shorter is copied.
    pub fn settle(
        &mut self,
        SharedInput { buffer, range, first_argument }: SharedInput,
        read_bytes: usize,
        requests: &mut Requests,
        pool: &mut InputPool,
    ) {
        let (read, rest) = (range.start..range.start + read_bytes, range.start + read_bytes..);
        if read_bytes < range.len() - read_bytes {
            requests.unshare(first_argument, read);
            return (self.bytes, self.start) = (Arc::unwrap_or_clone(buffer), range.start);
        }
        if read_bytes < range.len() {
            self.push(&buffer[rest], pool);
        }
        self.shared = Some(Box::new(SharedInput { buffer, range: read, first_argument }));
    }

    /// Puts the batch of a void round back in front.
    pub fn take_back(&mut self) {
        if let Some(shared) = self.shared.take() {
            (self.bytes, self.start) = ([shared.bytes(), self.unread()].concat(), 0);
            self.long_strings.iter_mut().for_each(|strings| strings.shift(shared.range.len()));
        }
    }

    /// Whether it has a buffer, and that is too small for `byte_count` more.
    #[inline]
    pub fn must_grow_for(&self, byte_count: usize) -> bool {
        self.bytes.capacity() - self.bytes.len() < byte_count && self.bytes.capacity() > 0
    }

    /// Grows toward the length that the client has announced, but only as far as the bytes that it
    /// has really sent make that likely.
    #[cold]
    pub fn grow(&mut self, byte_count: usize, announced_bytes: usize) {
        let (len, needed) = (self.bytes.len(), self.bytes.len() + byte_count);
        let announced = self.start.saturating_add(announced_bytes);
        let capacity = if announced >= needed {
            announced
                .saturating_add(SMALL_BYTES)
                .min(self.trusted_bytes())
                .max(needed)
                .max(len + len / 4)
        } else {
            needed.max(if len < DOUBLED_BYTES { len * 2 } else { len + len / 4 })
        };
        self.bytes.reserve_exact(capacity - len);
    }

    pub fn is_oversized(&self, announced_bytes: usize) -> bool {
        let announced =
            if announced_bytes == 0 { 0 } else { self.start.saturating_add(announced_bytes) };
        let announced = announced.saturating_add(SMALL_BYTES);
        self.bytes.capacity() > (self.unread().len() * 4).max(announced.min(self.trusted_bytes()))
    }

    pub fn shrink(&mut self) {
        (self.bytes, self.start) = (self.unread().to_vec(), 0);
    }

    /// The most that is reserved for an announced length. It leaps ahead because every step of
    /// growth is a copy, and leaves a block of another size with the allocator.
    fn trusted_bytes(&self) -> usize {
        const LEAP_MAX_BYTES: usize = 4 << 20;
        let len = self.bytes.len();
        (len * 64).clamp(SMALL_BYTES, LEAP_MAX_BYTES).max(len * 4)
    }

    /// An idle connection holds no buffer, so it takes one from `pool`.
    #[inline]
    pub fn push(&mut self, bytes: &[u8], pool: &mut InputPool) {
        if self.bytes.capacity() == 0 {
            self.bytes = pool.take();
        }
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub fn consume(&mut self, mut byte_count: usize, pool: &mut InputPool) {
        if self.shared.take().is_some() {
            return;
        }
        if let Some(strings) = &mut self.long_strings {
            byte_count = strings.consume(byte_count);
            self.long_strings.take_if(|strings| strings.is_empty());
        }
        self.start += byte_count;
        if self.start == self.bytes.len() {
            pool.give(std::mem::take(self).bytes);
        } else if self.start > self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.start));
        }
    }
}
