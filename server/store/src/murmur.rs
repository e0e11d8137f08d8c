//! Austin Appleby's MurmurHash64A, which the formats of HyperLogLogs and Bloom filters fix.

pub const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;

pub fn murmur_64a(bytes: &[u8], seed: u64) -> u64 {
    let multiply = |value: u64| value.wrapping_mul(MULTIPLIER);
    let fold = |value: u64| value ^ value >> 47;

    let (words, tail) = bytes.as_chunks::<8>();
    let mut hash = words.iter().fold(seed ^ multiply(bytes.len() as u64), |hash, word| {
        multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(*word)))))
    });
    if !tail.is_empty() {
        hash = multiply(hash ^ tail.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)));
    }
    fold(multiply(fold(hash)))
}
