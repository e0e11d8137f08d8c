//! Received bytes whose commands have not yet run, and the pool that their buffers come from.

/// Buffers past these bounds go back to the allocator when they are empty.
const POOLED_BUFFER_BYTES: usize = 256 << 10;
const POOL_BYTES: usize = 8 << 20;
const POOL_LEN: usize = 256;

#[derive(Default)]
pub struct InputPool {
    buffers: Vec<Vec<u8>>,
    capacity_bytes: usize,
}

impl InputPool {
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
