//! Numbers as text, read and written the way Redis does.

mod double;
mod literal;
mod long_double;

pub use double::{DoubleText, parse_f64, parse_f64_leniently};
pub use long_double::LongDouble;

/// Reads a canonical decimal integer: no plus sign, no spaces, no leading zeros.
#[inline]
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if !matches!(digits, [b'1'..=b'9', ..]) || digits.len() > 19 {
        return None;
    }
    let mut magnitude = 0u64;
    for byte in digits {
        magnitude = magnitude * 10 + u64::from(char::from(*byte).to_digit(10)?);
    }
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
}
