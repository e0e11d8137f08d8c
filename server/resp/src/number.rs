//! Numbers as text, read and written the way Redis does.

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

/// Reads a double. Infinities are numbers; NaN is not.
pub fn parse_f64(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok().filter(|value: &f64| !value.is_nan())
}

/// A double as a reply shows it.
pub struct DoubleText(String);

impl DoubleText {
    pub fn new(value: f64) -> Self {
        DoubleText(value.to_string())
    }
}

impl AsRef<[u8]> for DoubleText {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}
