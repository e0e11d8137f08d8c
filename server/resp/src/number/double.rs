//! Doubles, such as scores, to and from text with no allocation.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;

use super::literal::Literal;

/// Whole numbers up to this size are printed as integers.
const INTEGER_MAX: f64 = (1u64 << 62) as f64;

/// Reads a double, decimal or hexadecimal. Infinities are numbers. NaN, spaces, and a number too
/// large or too small for a double are refused.
#[inline]
pub fn parse_f64(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    let value = nearest(text)?;
    let is_ordinary = value != 0.0 && value.is_finite();
    (is_ordinary || Literal::split(text)?.is_zero_or_infinity()).then_some(value)
}

/// Reads a double as Redis reads the ends of a score range: nothing is zero, leading spaces are
/// skipped, a NUL ends the text, and a number out of range becomes zero or an infinity.
pub fn parse_f64_leniently(text: &[u8]) -> Option<f64> {
    let text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
    if text.is_empty() {
        return Some(0.0);
    }
    nearest(str::from_utf8(text).ok()?.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']))
}

#[inline]
fn nearest(text: &str) -> Option<f64> {
    if let Ok(value) = text.parse::<f64>() {
        return (!value.is_nan()).then_some(value);
    }
    let literal = Literal::split(text).filter(|literal| literal.is_hexadecimal)?;
    Some(f64::from_bits(literal.hexadecimal::<Double>()?.to_bits() as u64))
}

/// A double as a reply shows it: the shortest digits that read back the same, in Redis's layout.
#[derive(Clone, Copy, Debug, Default)]
pub struct DoubleText {
    bytes: [u8; 31],
    len: u8,
}

impl DoubleText {
    pub fn new(value: f64) -> Self {
        let mut text = DoubleText::default();
        if value.is_sign_negative() && !value.is_nan() {
            text.push(b"-");
        }
        match value.abs() {
            size if size.is_nan() => text.push(b"nan"),
            f64::INFINITY => text.push(b"inf"),
            size if size <= INTEGER_MAX && size as u64 as f64 == size => {
                text.push(itoa::Buffer::new().format(size as u64).as_bytes());
            }
            size => {
                let (digits, scale) = shortest_digits(size);
                text.lay_out(itoa::Buffer::new().format(digits).as_bytes(), scale);
            }
        }
        text
    }

    /// Writes `digits` times ten to the power of `scale`.
    fn lay_out(&mut self, digits: &[u8], scale: i32) {
        let whole_len = digits.len() as i32 + scale;
        let exponent = whole_len - 1;
        let zeros = |count: i32| &b"0000000"[..count as usize];
        if (0..=7).contains(&scale) {
            self.push_all([digits, zeros(scale)]);
        } else if scale > 0 || (scale <= -7 && exponent.abs() >= 4) {
            let (first, rest) = digits.split_at(1);
            let point: &[u8] = if rest.is_empty() { b"" } else { b"." };
            self.push_all([first, point, rest, if exponent < 0 { b"e" } else { b"e+" }]);
            self.push(itoa::Buffer::new().format(exponent).as_bytes());
        } else if whole_len <= 0 {
            self.push_all([b"0.", zeros(-whole_len), digits]);
        } else {
            let (whole, fraction) = digits.split_at(whole_len as usize);
            self.push_all([whole, b".", fraction]);
        }
    }

    fn push_all<const N: usize>(&mut self, pieces: [&[u8]; N]) {
        pieces.into_iter().for_each(|piece| self.push(piece));
    }

    fn push(&mut self, piece: &[u8]) {
        self.bytes[self.len.into()..][..piece.len()].copy_from_slice(piece);
        self.len += piece.len() as u8;
    }
}

impl AsRef<[u8]> for DoubleText {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// The digits of a positive number, with no zeros at the end, and the power of ten to apply.
fn shortest_digits(value: f64) -> (u64, i32) {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(value);
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = whole.bytes().chain(fraction.bytes());
    let mut digits = all.fold(0, |sum, byte| sum * 10 + u64::from(byte - b'0'));
    let mut scale = exponent.parse().unwrap_or(0) - fraction.len() as i32;
    while digits % 10 == 0 {
        digits /= 10;
        scale += 1;
    }
    (digits, scale)
}
