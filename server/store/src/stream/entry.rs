//! One entry's fields: how they are packed, and how they are read back.
//!
//! A list of names is a count followed by length-prefixed strings. An entry's body is its values,
//! behind its own list of names if it cannot use its node's. A value is a varint whose low bit says
//! whether the rest is a number or the length of the bytes that follow.

use rondo_resp::number::parse_i64;

use super::StreamId;
use crate::varint;

#[derive(Clone)]
pub struct Entry<'a> {
    pub id: StreamId,
    pub fields: Fields<'a>,
}

/// An entry's names and values, in the order in which they were given.
#[derive(Clone)]
pub struct Fields<'a> {
    len: usize,
    names: &'a [u8],
    values: &'a [u8],
}

impl<'a> Fields<'a> {
    /// `names` and `values` may run on past their ends.
    pub(super) fn new(mut names: &'a [u8], values: &'a [u8]) -> Self {
        Fields { len: varint::take(&mut names) as usize, names, values }
    }

    /// The fields of a body that starts with its own names.
    pub(super) fn with_own_names(body: &'a [u8]) -> Self {
        let mut fields = Fields::new(body, &[]);
        fields.values = fields.names;
        for _ in 0..fields.len {
            varint::take_string(&mut fields.values);
        }
        fields
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], Text<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.len = self.len.checked_sub(1)?;
        Some((varint::take_string(&mut self.names), take_value(&mut self.values)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl ExactSizeIterator for Fields<'_> {}

/// A field's value: borrowed, or written out from the number that it was stored as.
pub enum Text<'a> {
    Bytes(&'a [u8]),
    Digits { digits: [u8; 20], len: u8 },
}

impl AsRef<[u8]> for Text<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match self {
            Text::Bytes(bytes) => bytes,
            Text::Digits { digits, len } => &digits[..usize::from(*len)],
        }
    }
}

pub(super) fn push_names<'a>(target: &mut Vec<u8>, names: impl ExactSizeIterator<Item = &'a [u8]>) {
    varint::push(target, names.len() as u64);
    for name in names {
        varint::push(target, name.len() as u64);
        target.extend_from_slice(name);
    }
}

/// Whether `list` starts with a list of exactly these names.
pub(super) fn has_names<'a>(
    mut list: &[u8],
    mut names: impl ExactSizeIterator<Item = &'a [u8]>,
) -> bool {
    varint::take(&mut list) == names.len() as u64
        && names.all(|name| varint::take_string(&mut list) == name)
}

pub(super) fn push_value(target: &mut Vec<u8>, value: &[u8]) {
    if let Some(number @ 0..) = parse_i64(value) {
        varint::push(target, (number as u64) << 1 | 1);
    } else {
        varint::push(target, (value.len() as u64) << 1);
        target.extend_from_slice(value);
    }
}

#[inline]
fn take_value<'a>(source: &mut &'a [u8]) -> Text<'a> {
    let header = varint::take(source);
    if header & 1 == 0 {
        let (bytes, rest) = source.split_at((header >> 1) as usize);
        *source = rest;
        return Text::Bytes(bytes);
    }
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(header >> 1).as_bytes();
    let mut digits = [0; _];
    digits[..text.len()].copy_from_slice(text);
    Text::Digits { digits, len: text.len() as u8 }
}
