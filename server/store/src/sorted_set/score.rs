//! The bytes that stand for a score, which are few for the numbers that people use.
//!
//! A tag comes first. Low tags are the score itself. Each other tag gives a form and the width of
//! the little-endian signed integer that follows. Every double comes back bit for bit.

/// The first of eight tags, for widths 1 to 8, whose integer is the score.
const WHOLE: u8 = 232;
/// Likewise for an integer that counts thousandths, as prices and ratings do.
const THOUSANDTHS: u8 = WHOLE + 8;
/// Likewise for the bits of the double.
const BITS: u8 = THOUSANDTHS + 8;

pub(super) struct EncodedScore {
    bytes: [u8; 9],
    len: usize,
}

impl EncodedScore {
    #[inline]
    pub fn new(score: f64) -> Self {
        let is_score = |candidate: f64| candidate.to_bits() == score.to_bits();
        let whole = score as i64;
        if is_score(whole as f64) {
            return match u8::try_from(whole) {
                Ok(tag @ ..WHOLE) => EncodedScore { bytes: [tag; 9], len: 1 },
                _ => Self::tagged(WHOLE, whole),
            };
        }
        let thousandths = (score * 1000.0 + 0.5f64.copysign(score)) as i64;
        if is_score(thousandths as f64 / 1000.0) {
            Self::tagged(THOUSANDTHS, thousandths)
        } else {
            Self::tagged(BITS, score.to_bits() as i64)
        }
    }

    fn tagged(form: u8, integer: i64) -> Self {
        let sign_bits = (integer ^ (integer >> 63)).leading_zeros() as u8;
        let width = (65 - sign_bits).div_ceil(8);
        let mut bytes = [form + (width - 1); 9];
        bytes[1..].copy_from_slice(&integer.to_le_bytes());
        EncodedScore { bytes, len: 1 + usize::from(width) }
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl AsRef<[u8]> for EncodedScore {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

/// Reads the score that `bytes` starts with, and gives it with the bytes that follow.
#[inline]
pub(super) fn split_score(bytes: &[u8]) -> (f64, &[u8]) {
    let (tag, rest) = (bytes[0], &bytes[1..]);
    if tag < WHOLE {
        return (f64::from(tag), rest);
    }
    let width = usize::from(tag % 8) + 1;
    let word = match rest.first_chunk() {
        Some(word) => i64::from_le_bytes(*word),
        None => rest.iter().rfold(0, |word, byte| word << 8 | i64::from(*byte)),
    };
    let spare_bits = 64 - 8 * width;
    let integer = word << spare_bits >> spare_bits;
    let score = match tag {
        ..THOUSANDTHS => integer as f64,
        THOUSANDTHS..BITS => integer as f64 / 1000.0,
        BITS.. => f64::from_bits(integer as u64),
    };
    (score, &rest[width..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_scores_are_short() {
        let sizes =
            [(0.0, 1), (231.0, 1), (-1.0, 2), (232.0, 3), (9.99, 3), (1.8e12, 7), (1e-9, 9)];
        for (score, len) in sizes {
            assert_eq!(EncodedScore::new(score).as_bytes().len(), len, "{score}");
        }
    }

    #[test]
    fn every_double_comes_back_exactly() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut scores = vec![-0.0, f64::INFINITY, f64::NEG_INFINITY, 5e-324, 2f64.powi(63)];
        for _ in 0..20_000 {
            let integer = rng.i64(..) >> rng.u32(..64);
            scores.extend([integer as f64, integer as f64 / 100.0, f64::from_bits(integer as u64)]);
        }
        for score in scores {
            for tail in [&b""[..], b"a long enough member"] {
                let bytes = [EncodedScore::new(score).as_bytes(), tail].concat();
                let (read, rest) = split_score(&bytes);
                assert_eq!((read.to_bits(), rest), (score.to_bits(), tail));
            }
        }
    }
}
