//! LZF: runs of literal bytes, and copies of what lies up to 8 KiB back.
//!
//! A block has no header and no end mark, so blocks that are compressed apart can be joined.

use crate::ErrorKind;
use crate::error::ensure;

pub const BLOCK_MAX_BYTES: usize = 1 << 16;
const LITERALS_MAX: usize = 32;
const COPY_MIN: usize = 3;
const COPY_MAX: usize = 264;
const DISTANCE_MAX: usize = 1 << 13;
/// The length code after which a byte with the rest of the length follows.
const LONG_COPY: usize = 7;

/// Keeps its memory from one block to the next.
#[derive(Default)]
pub struct Compressor {
    /// For each hash of three bytes, where they were last seen.
    positions: Vec<u16>,
    output: Vec<u8>,
}

impl Compressor {
    /// `block` has at most [`BLOCK_MAX_BYTES`].
    pub fn compress(&mut self, block: &[u8]) -> &[u8] {
        // A table no larger than the block keeps short strings cheap.
        let table_len = block.len().next_power_of_two().clamp(64, 2 * DISTANCE_MAX);
        self.positions.clear();
        self.positions.resize(table_len, 0);
        self.output.clear();
        let (mut done, mut at) = (0, 0);
        while let Some(&[a, b, c]) = block[at..].first_chunk() {
            let hash = u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9e37_79b1) >> 18;
            let slot = &mut self.positions[hash as usize & (table_len - 1)];
            let seen = usize::from(std::mem::replace(slot, at as u16));
            if !(1..=DISTANCE_MAX).contains(&(at - seen)) || block[seen..][..COPY_MIN] != [a, b, c]
            {
                at += 1;
                continue;
            }
            let pairs = block[seen..].iter().zip(&block[at..]).take(COPY_MAX);
            let len = pairs.take_while(|(old, new)| old == new).count();
            self.push_literals(&block[done..at]);
            self.push_copy(at - seen, len);
            at += len;
            done = at;
        }
        self.push_literals(&block[done..]);
        &self.output
    }

    /// What the latest block became.
    pub fn output(&self) -> &[u8] {
        &self.output
    }

    fn push_literals(&mut self, bytes: &[u8]) {
        for run in bytes.chunks(LITERALS_MAX) {
            self.output.push(run.len() as u8 - 1);
            self.output.extend_from_slice(run);
        }
    }

    fn push_copy(&mut self, distance: usize, len: usize) {
        let (distance, len) = (distance - 1, len - 2);
        self.output.push((len.min(LONG_COPY) << 5 | distance >> 8) as u8);
        self.output.extend(len.checked_sub(LONG_COPY).map(|rest| rest as u8));
        self.output.push(distance as u8);
    }
}

/// Appends the `len` bytes that `input` stands for. Memory grows with the bytes that really come.
pub fn expand(input: &[u8], len: usize, output: &mut Vec<u8>) -> Result<(), ErrorKind> {
    output.reserve(len.min(4 * input.len()));
    expand_through(input, len, output, |_| 0)
}

/// Shows `take` the string in pieces of `piece_bytes` and a last one, and never holds much more.
pub fn expand_in_pieces(
    input: &[u8],
    len: usize,
    piece_bytes: usize,
    mut take: impl FnMut(&[u8]),
) -> Result<(), ErrorKind> {
    let mut window = Vec::new();
    expand_through(input, len, &mut window, |window| {
        // A later copy may reach this far back.
        if window.len() < piece_bytes + DISTANCE_MAX {
            return 0;
        }
        take(&window[..piece_bytes]);
        window.drain(..piece_bytes).len()
    })?;
    window.chunks(piece_bytes).for_each(take);
    Ok(())
}

/// After each step, `drain` may take bytes off the front of `output`, and returns how many.
#[inline]
fn expand_through(
    mut input: &[u8],
    mut len: usize,
    output: &mut Vec<u8>,
    mut drain: impl FnMut(&mut Vec<u8>) -> usize,
) -> Result<(), ErrorKind> {
    const DAMAGED: &str = "a compressed string is damaged";
    let start = output.len();
    while let Some(&control) = input.split_off_first() {
        let control = usize::from(control);
        if control < LITERALS_MAX {
            output
                .extend_from_slice(input.split_off(..=control).ok_or(ErrorKind::Damaged(DAMAGED))?);
        } else {
            let mut next = || {
                input.split_off_first().map(|&byte| byte.into()).ok_or(ErrorKind::Damaged(DAMAGED))
            };
            let extra: usize = if control >> 5 == LONG_COPY { next()? } else { 0 };
            let distance = ((control & 0x1f) << 8 | next()?) + 1;
            ensure(distance <= output.len() - start, DAMAGED)?;
            let (from, end) = (output.len() - distance, output.len() + (control >> 5) + extra + 2);
            // A copy may overlap its own output, which repeats the bytes.
            while output.len() < end {
                output.extend_from_within(from..output.len().min(from + end - output.len()));
            }
        }
        ensure(output.len() - start <= len, DAMAGED)?;
        len -= drain(output);
    }
    ensure(output.len() - start == len, DAMAGED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_of_any_size_and_redundancy_come_back() {
        let (mut random, mut compressor) = (fastrand::Rng::with_seed(1), Compressor::default());
        for len in (0..300).chain([DISTANCE_MAX + 9, BLOCK_MAX_BYTES]) {
            for greatest in [0, 3, 255] {
                let block: Vec<u8> = (0..len).map(|_| random.u8(..=greatest)).collect();
                let mut output = Vec::new();
                assert_eq!(expand(compressor.compress(&block), len, &mut output), Ok(()));
                assert_eq!(output, block);
            }
        }
    }

    #[test]
    fn a_claimed_length_reserves_nothing() {
        let mut output = Vec::new();
        assert!(expand(b"\x00a", 1 << 31, &mut output).is_err());
        assert!(output.capacity() < 100);
    }
}
