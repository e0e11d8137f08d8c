//! Empty output buffers, which the connections of one core share.

use crate::Output;

const BUFFER_MAX_BYTES: usize = 576 << 10;
const POOL_MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct OutputPool {
    outputs: Vec<Output>,
    capacity_bytes: usize,
}

impl OutputPool {
    pub fn capacity(&self) -> usize {
        self.capacity_bytes
    }

    #[inline]
    pub fn take(&mut self) -> Output {
        let output = self.outputs.pop().unwrap_or_default();
        self.capacity_bytes -= output.capacity();
        output
    }

    #[inline]
    pub fn give(&mut self, mut output: Output) {
        if output.capacity() <= BUFFER_MAX_BYTES.min(POOL_MAX_BYTES - self.capacity_bytes) {
            output.clear();
            self.capacity_bytes += output.capacity();
            self.outputs.push(output);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_buffer_is_not_pooled() {
        let mut pool = OutputPool::default();
        for len in [100, BUFFER_MAX_BYTES + 1] {
            let mut output = Output::default();
            output.push(&vec![0; len]);
            pool.give(output);
        }
        assert!((100..200).contains(&pool.take().capacity()));
        assert_eq!((pool.outputs.len(), pool.capacity()), (0, 0));
    }
}
