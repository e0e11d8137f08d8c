//! The hash that places a key in the table.

use std::hash::Hasher;

use foldhash::SharedSeed;
use foldhash::quality::FoldHasher;

/// A key's hash, the same in all keyspaces of one seed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyHash(pub(super) u64);

impl KeyHash {
    /// A scan has yet to visit the key for as long as its cursor is not above this.
    #[inline]
    pub fn cursor(self) -> u64 {
        self.0 >> (u64::BITS - super::CURSOR_BITS)
    }

    #[inline]
    pub fn fingerprint(self) -> Fingerprint {
        (self.0 >> 32) as u32 & !0xff | self.0 as u32 & 0xff
    }

    /// The least hash that has this fingerprint, which is good enough to prefetch by.
    #[inline]
    pub(crate) fn with_fingerprint(fingerprint: Fingerprint) -> KeyHash {
        KeyHash(u64::from(fingerprint & !0xff) << 32 | u64::from(fingerprint & 0xff))
    }
}

/// The top 24 bits of a hash, which pick its bucket in all but the largest tables, and its tag.
pub type Fingerprint = u32;

/// foldhash takes a quarter of SipHash's time. All its secrets come from the seed, so colliding
/// keys cannot be prepared in advance, though it is not built to withstand a client that studies
/// the order of `SCAN`.
pub struct KeyHasher {
    seed: u64,
    secrets: SharedSeed,
}

impl KeyHasher {
    pub fn new(seed: u64) -> Self {
        KeyHasher { seed, secrets: SharedSeed::from_u64(seed) }
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        let mut hasher = FoldHasher::with_seed(self.seed, &self.secrets);
        // The length is hashed apart from the bytes, so that neither can cancel the other.
        hasher.write_usize(key.len());
        hasher.write(key);
        KeyHash(skew(hasher.finish()))
    }
}

/// Maps x in [0, 1) to (2x + x²) / 3.
///
/// Under an even hash all segments fill together and split together, so the load swings between
/// 45% and 90% and the pauses come in a burst. This makes hashes twice as dense at one end as at
/// the other: at any size some segments are about to split and some just have.
#[inline]
fn skew(x: u64) -> u64 {
    let square = ((u128::from(x) * u128::from(x)) >> u64::BITS) as u64;
    x - (x - square) / 3
}
