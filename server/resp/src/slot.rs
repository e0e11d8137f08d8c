//! Which cluster slot a key belongs to. Servers and cluster clients must agree on it.

pub const SLOT_COUNT: usize = 16384;
const STRIDE: usize = 8;
/// That of CRC-16/XMODEM.
const POLYNOMIAL: u16 = 0x1021;

/// `[n][byte]` is the checksum of `byte` followed by `n` zeros. A checksum is linear, so eight
/// bytes are summed by eight independent lookups where the plain loop needs eight dependent ones.
/// Above its 16 bits, the entry of `{` has a bit that no other table's has.
static CHECKSUMS: [[u32; 256]; STRIDE] = {
    let (mut checksums, mut byte) = ([[0; 256]; STRIDE], 0);
    while byte < 256 {
        let (mut sum, mut bit) = ((byte as u16) << 8, 0);
        while bit < 8 * STRIDE {
            sum = sum << 1 ^ if sum >> 15 == 1 { POLYNOMIAL } else { 0 };
            checksums[bit / 8][byte] =
                sum as u32 | ((byte == b'{' as usize) as u32) << (16 + bit / 8);
            bit += 1;
        }
        byte += 1;
    }
    checksums
};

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
    let look_up = |bytes: &[u8]| {
        let entries = bytes.iter().rev().zip(&CHECKSUMS);
        entries.fold(0, |sum, (&byte, table)| sum ^ table[usize::from(byte)])
    };
    // Leading zeros leave a checksum at zero, so the odd bytes are taken as the end of a stride.
    let (first, strides) = bytes.as_rchunks::<STRIDE>();
    let mut braces = look_up(first);
    let mut sum = braces as u16;
    for stride in strides {
        let (own, [high, low]) = (look_up(stride), sum.to_be_bytes().map(usize::from));
        braces |= own;
        sum = (own ^ CHECKSUMS[STRIDE - 1][high] ^ CHECKSUMS[STRIDE - 2][low]) as u16;
    }
    (sum, braces >> 16 != 0)
}

#[cfg(test)]
mod tests {
    use crc16::{State, XMODEM};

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
