//! The bytes of a request or a reply, with holes where its placeholders' numbers go.
//!
//! Where every placeholder has a fixed width, a request is encoded once, lengths and all, and each use
//! costs one copy and a few patches.

use crate::word::{Piece, Word};

pub const DIGITS: usize = 12;
pub const TAG_DIGITS: usize = 3;

/// The first number that does not fit a placeholder.
pub const NUMBER_LIMIT: u64 = 10u64.pow(DIGITS as u32);

/// A number in decimal, padded with zeros.
pub type Digits = [u8; DIGITS];

#[inline]
pub fn digits(number: u64) -> Digits {
    let mut digits = [0; DIGITS];
    digits[..8].copy_from_slice(&eight_digits(number / 10_000));
    digits[8..].copy_from_slice(&eight_digits(number % 10_000)[4..]);
    digits
}

pub fn number_of(digits: &Digits) -> u64 {
    digits.iter().fold(0, |number, digit| 10 * number + u64::from(digit - b'0'))
}

/// Computes all eight digits in one register, by splitting the number in halves three times.
/// Digits stored one at a time would stall the wide load that copies them next.
#[inline]
fn eight_digits(number: u64) -> [u8; 8] {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    // In these ranges, `* 10_486 >> 20` divides by 100 and `* 103 >> 10` by 10.
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    let ones = tens | ((twos - 10 * tens) << 8);
    (ones | u64::from_le_bytes([b'0'; 8])).to_le_bytes()
}

/// The number that fills a hole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Index,
    Random,
    Connection,
    /// A fresh number from the distribution of the indices.
    Drawn,
    /// A hash tag, which is the same throughout an operation.
    Tag,
}

#[derive(Clone, Copy, Debug)]
struct Hole {
    offset: usize,
    width: usize,
    source: Source,
}

#[derive(Debug, Default)]
pub struct Pattern {
    bytes: Vec<u8>,
    holes: Vec<Hole>,
}

impl Pattern {
    /// Gives `None` if the word varies in more than its digits.
    pub fn from_word(word: &Word) -> Option<Self> {
        let mut pattern = Self::default();
        for piece in &word.0 {
            let (source, len) = match piece {
                Piece::Text(text) => {
                    pattern.bytes.extend_from_slice(text);
                    continue;
                }
                Piece::Padded(source, width) => (*source, *width),
                Piece::Value(values) => (Source::Index, values.padded_size()?),
                Piece::Plain(_) | Piece::Ttl(_) => return None,
            };
            pattern.holes.push(Hole { offset: pattern.len(), width: len.min(DIGITS), source });
            pattern.bytes.resize(pattern.len() + len, b'x');
        }
        Some(pattern)
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn push_text(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
    }

    /// Appends `word` as a RESP bulk string.
    pub fn push_bulk(&mut self, word: &Self) {
        self.push_text(&format!("${}\r\n", word.len()));
        let start = self.len();
        self.holes
            .extend(word.holes.iter().map(|&hole| Hole { offset: start + hole.offset, ..hole }));
        self.bytes.extend_from_slice(&word.bytes);
        self.push_text("\r\n");
    }

    /// Whether `text` is what `render` would write.
    #[inline]
    pub fn matches<'a>(&self, text: &[u8], number: impl Fn(Source) -> &'a Digits) -> bool {
        if text.len() != self.len() {
            return false;
        }
        let is_same = |start, end| start == end || text[start..end] == self.bytes[start..end];
        let mut checked = 0;
        self.holes.iter().all(|hole| {
            let start = std::mem::replace(&mut checked, hole.offset + hole.width);
            let (found, digits) = (&text[hole.offset..checked], number(hole.source));
            is_same(start, hole.offset)
                && Digits::try_from(found)
                    .map_or_else(|_| digits.ends_with(found), |all| all == *digits)
        }) && is_same(checked, text.len())
    }

    /// Appends the bytes to `output`, with each hole filled by `number`.
    #[inline(always)]
    pub fn render(&self, output: &mut Vec<u8>, mut number: impl FnMut(Source) -> Digits) {
        let start = output.len();
        output.extend_from_slice(&self.bytes);
        for hole in &self.holes {
            let (target, digits) = (&mut output[start + hole.offset..], number(hole.source));
            // A copy of constant length is two moves; any other is a call.
            if hole.width == DIGITS {
                target[..DIGITS].copy_from_slice(&digits);
            } else {
                target[..hole.width].copy_from_slice(&digits[DIGITS - hole.width..]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::Values;
    use crate::word::Token;

    fn pattern_of(text: &str, value_size: usize) -> Pattern {
        let token = Token { text: text.into(), is_quoted: true };
        let word = Word::parse(&token, &Values::padded(value_size).into()).unwrap();
        Pattern::from_word(&word).unwrap()
    }

    fn rendered(word: &str, value_size: usize) -> String {
        let mut output = Vec::new();
        pattern_of(word, value_size).render(&mut output, |source| match source {
            Source::Index => digits(123_456),
            Source::Random => digits(NUMBER_LIMIT - 1),
            _ => digits(7),
        });
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn writes_every_group_of_digits() {
        for number in (0..10_000).flat_map(|n| [n * 100_010_001, n * 99_999_989]) {
            assert_eq!(digits(number), format!("{number:012}").as_bytes());
        }
    }

    #[test]
    fn matches_only_what_it_renders() {
        let number = digits(123_456);
        for value_size in [0, 3, 20] {
            let word = "a__index__b__value__c";
            let pattern = pattern_of(word, value_size);
            let text = rendered(word, value_size).into_bytes();
            assert!(pattern.matches(&text, |_| &number));
            for position in 0..text.len() {
                let mut changed = text.clone();
                changed[position] ^= 1;
                assert!(!pattern.matches(&changed, |_| &number));
                assert!(!pattern.matches(&text[..position], |_| &number));
            }
        }
    }

    #[test]
    fn fills_each_placeholder() {
        assert_eq!(rendered("__key__", 0), "key:000000123456");
        assert_eq!(rendered("é__index__:__random__", 0), "é000000123456:999999999999");
        assert_eq!(rendered("___connection__-__other__", 0), "_000000000007-__other__");
    }

    #[test]
    fn a_value_has_exactly_its_size() {
        assert_eq!(rendered("__value__", 0), "");
        assert_eq!(rendered("__value__", 3), "456");
        assert_eq!(rendered("__value__", 15), "000000123456xxx");
    }
}
