//! Bytes with holes for numbers.
//!
//! Every placeholder has a fixed width, so a request is encoded once, lengths and all, and each use
//! costs one copy and a few patches.

const DIGITS: usize = 12;

/// The first number that does not fit a placeholder.
pub const NUMBER_LIMIT: u64 = 10u64.pow(DIGITS as u32);

/// A number in decimal, padded with zeros.
pub type Digits = [u8; DIGITS];

pub fn digits(mut number: u64) -> Digits {
    let mut digits = [0; DIGITS];
    // Groups of four keep the chain of dependent divisions short.
    for group in digits.as_chunks_mut::<4>().0.iter_mut().rev() {
        let part = (number % 10_000) as u32;
        *group = [part / 1000, part / 100 % 10, part / 10 % 10, part % 10].map(|d| b'0' + d as u8);
        number /= 10_000;
    }
    digits
}

/// The number that fills a hole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Index,
    Random,
    Connection,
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
    /// Finds the placeholders in one word of a template.
    pub fn from_word(word: &str, value_size: usize) -> Self {
        let value_digits = value_size.min(DIGITS);
        // Name, prefix, source, width, bytes of filler.
        let placeholders = [
            ("__key__", "key:", Source::Index, DIGITS, 0),
            ("__index__", "", Source::Index, DIGITS, 0),
            ("__value__", "", Source::Index, value_digits, value_size - value_digits),
            ("__random__", "", Source::Random, DIGITS, 0),
            ("__connection__", "", Source::Connection, DIGITS, 0),
        ];
        let mut pattern = Self::default();
        let mut rest = word.as_bytes();
        while !rest.is_empty() {
            let found = placeholders.iter().find(|(name, ..)| rest.starts_with(name.as_bytes()));
            if let Some(&(name, prefix, source, width, filler)) = found {
                pattern.push_text(prefix);
                pattern.holes.push(Hole { offset: pattern.len(), width, source });
                pattern.bytes.resize(pattern.len() + width + filler, b'x');
                rest = &rest[name.len()..];
            } else {
                pattern.bytes.extend(rest.split_off_first());
            }
        }
        pattern
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn uses(&self, source: Source) -> bool {
        self.holes.iter().any(|hole| hole.source == source)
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

    /// Appends the bytes to `output`, with each hole filled by `number`.
    #[inline]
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

    fn rendered(word: &str, value_size: usize) -> String {
        let mut output = Vec::new();
        Pattern::from_word(word, value_size).render(&mut output, |source| match source {
            Source::Index => digits(123_456),
            Source::Random => digits(NUMBER_LIMIT - 1),
            Source::Connection => digits(7),
        });
        String::from_utf8(output).unwrap()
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
