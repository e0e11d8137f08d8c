//! What a connection has yet to send.

use std::collections::VecDeque;
use std::mem;

use rondo_resp::{Output, OutputPool};

/// Outputs that together stay under this are joined, so that a backlog of many small messages
/// takes few buffers.
const JOIN_BYTES: usize = 64 << 10;
/// One send offers the kernel at most this much, so that one fast reader cannot hold the core.
const SEND_MAX_BYTES: usize = 1 << 20;
const SEND_MAX_SLICES: usize = 256;

/// A queue of outputs. Sent bytes are skipped, never moved, so draining takes linear time.
#[derive(Default)]
pub struct SendQueue {
    outputs: VecDeque<Output>,
    /// How far the first output has been sent.
    cursor: Cursor,
    unsent_bytes: usize,
    /// The capacity of all outputs but the last, which may still grow.
    sealed_bytes: usize,
}

#[derive(Default)]
struct Cursor {
    bytes: usize,
    slice: usize,
    bytes_into_slice: usize,
}

impl SendQueue {
    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    /// The memory that it takes, without the chunks that it shares.
    pub fn capacity(&self) -> usize {
        self.sealed_bytes + self.outputs.back().map_or(0, Output::capacity)
    }

    /// Takes the content of `output`, and leaves it empty.
    pub fn push(&mut self, output: &mut Output, pool: &mut OutputPool) {
        self.unsent_bytes += output.len();
        match self.outputs.back_mut() {
            _ if output.is_empty() => {}
            Some(last) if last.len() + output.len() <= JOIN_BYTES => {
                last.push_all(output);
                output.clear();
            }
            last => {
                self.sealed_bytes += last.map_or(0, |last| last.capacity());
                self.outputs.push_back(mem::replace(output, pool.take()));
            }
        }
    }

    /// The next bytes to send, as a bounded number of slices, none of them empty.
    pub fn next_slices(&self) -> impl Iterator<Item = &[u8]> {
        let mut first_slice = self.cursor.slice;
        let mut start = self.cursor.bytes_into_slice;
        let mut room = SEND_MAX_BYTES;
        self.outputs
            .iter()
            .flat_map(move |output| output.slices().skip(mem::take(&mut first_slice)))
            .take(SEND_MAX_SLICES)
            .map_while(move |slice| {
                let slice = &slice[mem::take(&mut start)..];
                let len = slice.len().min(room);
                room -= len;
                (len > 0).then(|| &slice[..len])
            })
    }

    /// Forgets the first `byte_count` unsent bytes.
    pub fn advance(&mut self, mut byte_count: usize, pool: &mut OutputPool) {
        self.unsent_bytes -= byte_count;
        while let Some(output) =
            self.outputs.pop_front_if(|first| first.len() - self.cursor.bytes <= byte_count)
        {
            byte_count -= output.len() - mem::take(&mut self.cursor).bytes;
            if !self.outputs.is_empty() {
                self.sealed_bytes -= output.capacity();
            }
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
        let (mut send_queue, mut pool) = (SendQueue::default(), OutputPool::default());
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
            send_queue.push(&mut output, &mut pool);
            assert!(output.is_empty());
            assert_eq!(
                send_queue.capacity(),
                send_queue.outputs.iter().map(Output::capacity).sum()
            );
            while send_queue.unsent_bytes() > 0 && (step == 2999 || random.bool()) {
                let next_slices = send_queue.next_slices().collect::<Vec<_>>().concat();
                let taken = random.usize(..=next_slices.len());
                sent.extend_from_slice(&next_slices[..taken]);
                send_queue.advance(taken, &mut pool);
            }
        }
        assert!(sent == given);
        assert!(send_queue.outputs.is_empty());
    }
}
