//! The forms of a number that C's `strtod` reads, shared by both widths of float.

use std::io::{Cursor, Write};

use rustc_apfloat::Float;

/// Far past the range of any float, and far from overflowing when digit counts are added.
const EXPONENT_MAX: i64 = 1 << 40;

/// A number's text, cut into its sign, digits and exponent.
pub(super) struct Literal<'a> {
    is_negative: bool,
    pub is_hexadecimal: bool,
    /// The digits with their point, or the word for infinity.
    pub digits: &'a str,
    pub exponent: i64,
}

impl<'a> Literal<'a> {
    /// Checks the sign and the exponent. The digits are checked as they are converted.
    pub fn split(text: &'a str) -> Option<Self> {
        let (is_negative, text) = split_sign(text);
        let hexadecimal = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"));
        let markers = if hexadecimal.is_some() { ['p', 'P'] } else { ['e', 'E'] };
        let text = hexadecimal.unwrap_or(text);
        let (digits, exponent) = text.split_once(markers).unwrap_or((text, "0"));
        let exponent = parse_exponent(exponent)?;
        Some(Literal { is_negative, is_hexadecimal: hexadecimal.is_some(), digits, exponent })
    }

    /// Whether the text names zero or infinity itself, as opposed to being rounded to one.
    pub fn is_zero_or_infinity(&self) -> bool {
        self.is_infinity() || self.digits.bytes().all(|byte| matches!(byte, b'0' | b'.'))
    }

    pub fn is_infinity(&self) -> bool {
        self.digits.starts_with(['i', 'I'])
    }

    pub fn signed<F: Float>(&self, magnitude: F) -> F {
        if self.is_negative { -magnitude } else { magnitude }
    }

    /// Rounds hexadecimal digits of any length to the nearest float.
    pub fn hexadecimal<F: Float>(&self) -> Option<F> {
        let (whole, fraction) = self.digits.split_once('.').unwrap_or((self.digits, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let (mut mantissa, mut exponent) = (0u128, self.exponent - 4 * fraction.len() as i64);
        for character in whole.chars().chain(fraction.chars()) {
            let digit = u128::from(character.to_digit(16)?);
            if mantissa >> 120 == 0 {
                mantissa = mantissa << 4 | digit;
            } else {
                // Digits this far down only break ties.
                mantissa |= u128::from(digit != 0);
                exponent += 4;
            }
        }
        let mut text = Cursor::new([0; 48]);
        write!(text, "0x{mantissa:x}p{}", exponent.clamp(-20_000, 20_000)).ok()?;
        let text = str::from_utf8(&text.get_ref()[..text.position() as usize]).ok()?;
        Some(self.signed(text.parse().ok()?))
    }
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn parse_exponent(text: &str) -> Option<i64> {
    let (is_negative, digits) = split_sign(text);
    let magnitude = digits.chars().try_fold(0, |sum: i64, character| {
        Some(EXPONENT_MAX.min(sum * 10 + i64::from(character.to_digit(10)?)))
    })?;
    (!digits.is_empty()).then_some(if is_negative { -magnitude } else { magnitude })
}
