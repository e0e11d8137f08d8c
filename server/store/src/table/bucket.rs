//! One cache line of the table: nine tags and the addresses of their entries.

pub const LANES: usize = 9;
/// The tag of an empty lane.
const VACANT: u8 = 0;
const ALL_LANES: u32 = (1 << LANES) - 1;

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Bucket {
    tags: [u8; LANES],
    /// How many entries found this bucket full and lie further on. A lookup stops at zero, so a
    /// removal needs no tombstone. Once it saturates it stays, until the segment is rebuilt.
    overflow_count: u8,
    addresses: [[u8; 6]; LANES],
}

const _: () = assert!(size_of::<Bucket>() == 64);

/// A set of a bucket's lanes.
pub struct Lanes(u32);

impl Iterator for Lanes {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let lane = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
        self.0 &= self.0 - 1;
        Some(lane)
    }
}

impl Bucket {
    /// The lanes that may hold the key with this hash.
    #[inline]
    pub fn matching(&self, hash: u64) -> Lanes {
        Lanes(self.mask(tag(hash)))
    }

    #[inline]
    pub fn vacant(&self) -> Lanes {
        Lanes(self.mask(VACANT))
    }

    #[inline]
    pub fn occupied(&self) -> Lanes {
        Lanes(self.mask(VACANT) ^ ALL_LANES)
    }

    #[inline]
    pub fn is_occupied(&self, lane: usize) -> bool {
        self.tags[lane] != VACANT
    }

    #[inline]
    pub fn address(&self, lane: usize) -> usize {
        let mut bytes = [0; 8];
        bytes[..6].copy_from_slice(&self.addresses[lane]);
        u64::from_le_bytes(bytes) as usize
    }

    #[inline]
    pub fn set_address(&mut self, lane: usize, address: usize) {
        let [bytes @ .., 0, 0] = (address as u64).to_le_bytes() else {
            panic!("Linux hands out addresses above 48 bits only on request");
        };
        self.addresses[lane] = bytes;
    }

    #[inline]
    pub fn occupy(&mut self, lane: usize, hash: u64, address: usize) {
        self.set_address(lane, address);
        self.tags[lane] = tag(hash);
    }

    #[inline]
    pub fn vacate(&mut self, lane: usize) {
        self.tags[lane] = VACANT;
    }

    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.overflow_count != 0
    }

    #[inline]
    pub fn add_overflow(&mut self) {
        self.overflow_count = self.overflow_count.saturating_add(1);
    }

    #[inline]
    pub fn remove_overflow(&mut self) {
        if self.overflow_count != u8::MAX {
            self.overflow_count -= 1;
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline]
    fn mask(&self, tag: u8) -> u32 {
        use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_load_si128, _mm_movemask_epi8, _mm_set1_epi8};
        // SAFETY: every x86-64 has SSE2, and a bucket is 64 aligned bytes with no padding.
        let equal = unsafe {
            let head = _mm_load_si128(std::ptr::from_ref(self).cast());
            _mm_movemask_epi8(_mm_cmpeq_epi8(head, _mm_set1_epi8(tag as i8)))
        };
        equal as u32 & ALL_LANES
    }

    #[cfg(not(target_arch = "x86_64"))]
    #[inline]
    fn mask(&self, tag: u8) -> u32 {
        self.portable_mask(tag)
    }

    #[cfg(any(test, not(target_arch = "x86_64")))]
    #[inline]
    fn portable_mask(&self, tag: u8) -> u32 {
        (0..LANES).fold(0, |mask, lane| mask | u32::from(self.tags[lane] == tag) << lane)
    }
}

#[inline]
fn tag(hash: u64) -> u8 {
    (hash as u8).max(VACANT + 1)
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline]
pub fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_to_match_tags_agree() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let mut bucket = Bucket { overflow_count: rng.u8(..4), ..Bucket::default() };
            bucket.tags.fill_with(|| rng.u8(..4));
            assert!((0..4).all(|tag| bucket.mask(tag) == bucket.portable_mask(tag)));
        }
    }
}
