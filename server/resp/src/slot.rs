//! Which cluster slot a key belongs to. Servers and cluster clients must agree on it.

use std::sync::LazyLock;

use crc16::{State, XMODEM};

pub const SLOT_COUNT: usize = 16384;
const STRIDE: usize = 8;

/// `[n][byte]` is the checksum of `byte` followed by `n` zeros. A checksum is linear, so eight
/// bytes are summed by eight independent lookups where the plain loop needs eight dependent ones.
static CHECKSUMS: LazyLock<[[u16; 256]; STRIDE]> = LazyLock::new(|| {
    std::array::from_fn(|zero_count| {
        std::array::from_fn(|byte| {
            let mut bytes = [0; STRIDE];
            bytes[0] = byte as u8;
            State::<XMODEM>::calculate(&bytes[..=zero_count])
        })
    })
});

#[inline]
pub fn slot_of(key: &[u8]) -> usize {
    let sum = match checksum(key) {
        (sum, false) => sum,
        (_, true) => checksum(hashed_bytes(key)).0,
    };
    usize::from(sum) % SLOT_COUNT
}

/// The slot of all keys that a pattern can form, if its hash tag comes before any wildcard.
pub fn slot_of_pattern(pattern: &[u8]) -> Option<usize> {
    let plain_len = pattern.iter().take_while(|byte| !b"*?[\\".contains(byte)).count();
    let plain = &pattern[..plain_len];
    (plain_len == pattern.len() || hashed_bytes(plain).len() < plain_len).then(|| slot_of(plain))
}

/// The hash tag, which lies between the first `{` and the next `}`, or else the whole key.
#[inline(never)]
fn hashed_bytes(key: &[u8]) -> &[u8] {
    let tag = || {
        let rest = &key[memchr::memchr(b'{', key)? + 1..];
        Some(&rest[..memchr::memchr(b'}', rest)?])
    };
    tag().filter(|tag| !tag.is_empty()).unwrap_or(key)
}

/// Also tells whether there is a `{`, which costs less here than in a pass of its own.
#[inline]
fn checksum(bytes: &[u8]) -> (u16, bool) {
    const ONES: u64 = u64::from_le_bytes([1; STRIDE]);
    let checksums = &*CHECKSUMS;
    let (strides, rest) = bytes.as_chunks::<STRIDE>();
    let (mut sum, mut braces) = (0, 0);
    for &stride in strides {
        let others = u64::from_le_bytes(stride) ^ (ONES * u64::from(b'{'));
        braces |= others.wrapping_sub(ONES) & !others & (ONES << 7);
        let bytes = (u64::from_be_bytes(stride) ^ u64::from(sum) << 48).to_le_bytes();
        sum = bytes
            .iter()
            .zip(checksums)
            .fold(0, |sum, (&byte, table)| sum ^ table[usize::from(byte)]);
    }
    for &byte in rest {
        braces |= u64::from(byte == b'{');
        sum = sum << 8 ^ checksums[0][usize::from((sum >> 8) as u8 ^ byte)];
    }
    (sum, braces != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_is_xmodem_at_every_length() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..70 {
            for _ in 0..50 {
                let bytes: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
                let expected = (State::<XMODEM>::calculate(&bytes), bytes.contains(&b'{'));
                assert_eq!(checksum(&bytes), expected);
            }
        }
    }

    #[test]
    fn only_the_first_tag_counts_and_only_if_it_is_not_empty() {
        assert_eq!(slot_of(b"foo"), 12182);
        assert_eq!(slot_of(b"a{foo}{b}"), 12182);
        assert_eq!(hashed_bytes(b"a{}{b}"), b"a{}{b}");
        assert_eq!(hashed_bytes(b"a{{b}}"), b"{b");
        assert_eq!(hashed_bytes(b"a}b{"), b"a}b{");
    }
}
