//! The dense encoding: six bits for each register, least significant bit first.

use super::REGISTER_COUNT;
use super::hash::Observation;

const REGISTER_BITS: usize = 6;
const MASK: u8 = (1 << REGISTER_BITS) - 1;
pub const BYTES: usize = REGISTER_COUNT * REGISTER_BITS / 8;

/// The registers that fill a whole number of bytes and, at a byte each, one word.
pub const GROUP_LEN: usize = 8;
const GROUP_BYTES: usize = GROUP_LEN * REGISTER_BITS / 8;

/// All registers in order, a group at a time.
pub fn groups(body: &[u8]) -> impl Iterator<Item = [u8; GROUP_LEN]> {
    body.as_chunks::<GROUP_BYTES>().0.iter().map(|group| {
        // Moves the halves apart, then the quarters, then single registers.
        let mut word = load(group);
        word = word & 0xff_ffff | word >> 24 << 32;
        word = word & 0x0000_0fff_0000_0fff | (word & 0x00ff_f000_00ff_f000) << 4;
        word = word & 0x003f_003f_003f_003f | (word & 0x0fc0_0fc0_0fc0_0fc0) << 2;
        word.to_le_bytes()
    })
}

/// Raises a register to the rank seen, and says whether it was lower.
#[inline]
pub fn raise(body: &mut [u8], seen: Observation) -> bool {
    let group = &mut body.as_chunks_mut::<GROUP_BYTES>().0[seen.index / GROUP_LEN];
    let shift = seen.index % GROUP_LEN * REGISTER_BITS;
    let word = load(group);
    let old = (word >> shift) as u8 & MASK;
    if old < seen.rank {
        let word = word + (u64::from(seen.rank - old) << shift);
        group.copy_from_slice(&word.to_le_bytes()[..GROUP_BYTES]);
    }
    old < seen.rank
}

#[inline]
fn load(group: &[u8; GROUP_BYTES]) -> u64 {
    let mut word = [0; 8];
    word[..GROUP_BYTES].copy_from_slice(group);
    u64::from_le_bytes(word)
}
