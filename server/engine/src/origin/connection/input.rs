//! Received bytes whose commands have not yet run, and the pool that their buffers come from.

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
}

impl Input {
    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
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
        *self = Input { bytes: self.unread().to_vec(), start: 0 };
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
    pub fn consume(&mut self, byte_count: usize, pool: &mut InputPool) {
        self.start += byte_count;
        if self.start == self.bytes.len() {
            pool.give(std::mem::take(self).bytes);
        } else if self.start > self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.start));
        }
    }
}
