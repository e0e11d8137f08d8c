//! A member of a set as bytes, whether it is stored as bytes or as a number.

use std::ops::Deref;

const MAX_DIGITS: usize = "-9223372036854775808".len();

#[derive(Clone, Copy)]
pub struct Member<'a>(Text<'a>);

#[derive(Clone, Copy)]
enum Text<'a> {
    Stored(&'a [u8]),
    Printed { digits: [u8; MAX_DIGITS], len: u8 },
}

impl<'a> From<&'a [u8]> for Member<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Member(Text::Stored(bytes))
    }
}

impl From<i64> for Member<'_> {
    #[inline]
    fn from(value: i64) -> Self {
        let (mut buffer, mut digits) = (itoa::Buffer::new(), [0; MAX_DIGITS]);
        let text = buffer.format(value).as_bytes();
        digits[..text.len()].copy_from_slice(text);
        Member(Text::Printed { digits, len: text.len() as u8 })
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Text::Stored(bytes) => bytes,
            Text::Printed { digits, len } => &digits[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Member<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}
