//! What a connection has yet to send, and the pool that its buffers come from.

use std::collections::VecDeque;
use std::mem;

use rondo_resp::Output;

/// Outputs that together stay under this are joined, so that a backlog of many small messages
/// takes few buffers.
const JOIN_BYTES: usize = 64 << 10;
/// One send offers the kernel at most this much, so that one fast reader cannot hold the core.
const OFFER_BYTES: usize = 1 << 20;
const OFFER_SLICES: usize = 256;
const POOLED_BUFFER_BYTES: usize = 256 << 10;
const POOL_BYTES: usize = 4 << 20;

/// Empty buffers, shared by the connections of one core.
#[derive(Default)]
pub struct Pool {
    outputs: Vec<Output>,
    capacity_bytes: usize,
}

impl Pool {
    fn take(&mut self) -> Output {
        let output = self.outputs.pop().unwrap_or_default();
        self.capacity_bytes -= output.capacity();
        output
    }

    fn give(&mut self, mut output: Output) {
        let is_oversized = output.capacity().max(output.len()) > POOLED_BUFFER_BYTES;
        if !is_oversized && self.capacity_bytes + output.capacity() <= POOL_BYTES {
            output.clear();
            self.capacity_bytes += output.capacity();
            self.outputs.push(output);
        }
    }
}

/// A queue of outputs. Sent bytes are skipped, never moved, so draining takes linear time.
#[derive(Default)]
pub struct Outbox {
    outputs: VecDeque<Output>,
    /// How far the first output has been sent.
    cursor: Cursor,
    unsent_bytes: usize,
}

#[derive(Default)]
struct Cursor {
    bytes: usize,
    slice: usize,
    bytes_into_slice: usize,
}

impl Outbox {
    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    /// Takes the content of `output`, and leaves it empty.
    pub fn push(&mut self, output: &mut Output, pool: &mut Pool) {
        self.unsent_bytes += output.len();
        match self.outputs.back_mut() {
            _ if output.is_empty() => {}
            Some(last) if last.len() + output.len() <= JOIN_BYTES => {
                last.push_all(output);
                output.clear();
            }
            _ => self.outputs.push_back(mem::replace(output, pool.take())),
        }
    }

    /// The next bytes to send, as a bounded number of slices, none of them empty.
    pub fn offer(&self) -> impl Iterator<Item = &[u8]> {
        let mut first_slice = self.cursor.slice;
        let mut start = self.cursor.bytes_into_slice;
        let mut room = OFFER_BYTES;
        self.outputs
            .iter()
            .flat_map(move |output| output.slices().skip(mem::take(&mut first_slice)))
            .take(OFFER_SLICES)
            .map_while(move |slice| {
                let slice = &slice[mem::take(&mut start)..];
                let len = slice.len().min(room);
                room -= len;
                (len > 0).then(|| &slice[..len])
            })
    }

    /// Forgets the first `byte_count` unsent bytes.
    pub fn advance(&mut self, mut byte_count: usize, pool: &mut Pool) {
        self.unsent_bytes -= byte_count;
        while let Some(output) =
            self.outputs.pop_front_if(|first| first.len() - self.cursor.bytes <= byte_count)
        {
            byte_count -= output.len() - mem::take(&mut self.cursor).bytes;
            pool.give(output);
        }
        let Some(first) = self.outputs.front() else { return self.outputs.shrink_to(4) };
        self.cursor.bytes += byte_count;
        self.cursor.bytes_into_slice += byte_count;
        for slice in first.slices().skip(self.cursor.slice) {
            let Some(rest) = self.cursor.bytes_into_slice.checked_sub(slice.len()) else { break };
            self.cursor.bytes_into_slice = rest;
            self.cursor.slice += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn short_writes_of_any_length_send_every_byte_once() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut outbox, mut pool) = (Outbox::default(), Pool::default());
        let (mut given, mut sent) = (Vec::new(), Vec::new());
        let mut output = Output::default();
        for step in 0..3000 {
            for _ in 0..random.usize(..4) {
                let longest = [3, 200, 30_000][random.usize(..3)];
                let bytes = vec![random.u8(..); random.usize(..longest)];
                given.extend_from_slice(&bytes);
                if random.bool() {
                    output.push(&bytes)
                } else {
                    output.push_chunk(&Arc::new(bytes))
                }
            }
            outbox.push(&mut output, &mut pool);
            assert!(output.is_empty());
            while outbox.unsent_bytes() > 0 && (step == 2999 || random.bool()) {
                let offer = outbox.offer().collect::<Vec<_>>().concat();
                let taken = random.usize(..=offer.len());
                sent.extend_from_slice(&offer[..taken]);
                outbox.advance(taken, &mut pool);
            }
        }
        assert!(sent == given);
        assert!(outbox.outputs.is_empty());
    }

    #[test]
    fn an_oversized_buffer_is_not_pooled() {
        let mut pool = Pool::default();
        for len in [100, POOLED_BUFFER_BYTES + 1] {
            let mut output = Output::default();
            output.push(&vec![0; len]);
            pool.give(output);
        }
        assert_eq!((pool.outputs.len(), pool.capacity_bytes), (1, 100));
    }
}
