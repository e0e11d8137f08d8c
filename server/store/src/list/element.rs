//! One element of a list, and how it is laid out in a node.
//!
//! An element is a one-byte *tag* and a *payload*. The tag of a short string is its length. An
//! integer's tag gives its width. A long string carries its length at both ends of its payload,
//! so any payload can be measured from either side.

use rondo_resp::number::parse_i64;

const MAX_SHORT_BYTES: usize = 245;
/// The tags after this one are integers of 1 to 8 bytes.
const INTEGER: u8 = MAX_SHORT_BYTES as u8;
/// A string whose length takes two bytes.
const LONG: u8 = 254;
/// A string whose length takes eight bytes.
const HUGE: u8 = 255;

/// A byte string. One that spells an integer is always held as that integer, which is smaller,
/// so two elements are equal exactly when their bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element<'a>(Form<'a>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

impl<'a> Element<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Element(parse_i64(bytes).map_or(Form::Bytes(bytes), Form::Integer))
    }

    /// Calls `read` with the element's bytes.
    #[inline]
    pub fn with_bytes<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        let mut digits = itoa::Buffer::new();
        read(match self.0 {
            Form::Bytes(bytes) => bytes,
            Form::Integer(value) => digits.format(value).as_bytes(),
        })
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.with_bytes(<[u8]>::to_vec)
    }

    #[inline]
    pub(super) fn tag(self) -> u8 {
        match self.0 {
            Form::Bytes(bytes) if bytes.len() <= MAX_SHORT_BYTES => bytes.len() as u8,
            Form::Bytes(bytes) if bytes.len() <= usize::from(u16::MAX) => LONG,
            Form::Bytes(_) => HUGE,
            Form::Integer(value) => INTEGER + signed_bits(value).div_ceil(8) as u8,
        }
    }

    /// The bytes that the element takes in a node, with the one for its tag.
    #[inline]
    pub(super) fn size(self) -> usize {
        1 + match self.0 {
            Form::Bytes(bytes) => bytes.len() + 2 * length_width(self.tag()),
            Form::Integer(_) => usize::from(self.tag() - INTEGER),
        }
    }

    /// The bytes that the element would take in a Redis listpack, in which the limits are stated.
    /// Sizes far beyond any limit are all the same.
    #[inline]
    pub(super) fn listpack_bytes(self) -> u32 {
        match self.0 {
            Form::Integer(0..128) => 2,
            Form::Integer(-4096..4096) => 3,
            Form::Integer(value) => match signed_bits(value).div_ceil(8) {
                width @ ..=4 => width + 2,
                _ => 10,
            },
            Form::Bytes(bytes) => match bytes.len().min(1 << 20) as u32 {
                len @ ..64 => len + 2,
                len @ ..126 => len + 3,
                len @ ..4096 => len + 4,
                len @ ..16378 => len + 7,
                len => len + 8,
            },
        }
    }

    /// Fills `payload`, which is one byte shorter than [`Element::size`].
    #[inline]
    pub(super) fn write(self, payload: &mut [u8]) {
        match self.0 {
            Form::Integer(value) => payload.copy_from_slice(&value.to_le_bytes()[..payload.len()]),
            Form::Bytes(bytes) if bytes.len() == payload.len() => payload.copy_from_slice(bytes),
            Form::Bytes(bytes) => {
                let width = length_width(self.tag());
                let length = &(bytes.len() as u64).to_le_bytes()[..width];
                payload[..width].copy_from_slice(length);
                payload[width..][..bytes.len()].copy_from_slice(bytes);
                payload[width + bytes.len()..].copy_from_slice(length);
            }
        }
    }

    #[inline]
    pub(super) fn read(tag: u8, payload: &'a [u8]) -> Self {
        Element(match tag {
            ..=INTEGER => Form::Bytes(payload),
            LONG | HUGE => {
                let width = length_width(tag);
                Form::Bytes(&payload[width..payload.len() - width])
            }
            _ => {
                let unused_bits = 64 - 8 * payload.len();
                Form::Integer((little_endian(payload) << unused_bits) as i64 >> unused_bits)
            }
        })
    }
}

/// The size of the payload that has `tag`. `edge` gives that many bytes from either end of it.
#[inline]
pub(super) fn payload_size<'a>(tag: u8, edge: impl FnOnce(usize) -> &'a [u8]) -> usize {
    match tag {
        ..=INTEGER => usize::from(tag),
        LONG | HUGE => little_endian(edge(length_width(tag))) as usize + 2 * length_width(tag),
        _ => usize::from(tag - INTEGER),
    }
}

#[inline]
fn length_width(tag: u8) -> usize {
    match tag {
        LONG => 2,
        HUGE => 8,
        _ => 0,
    }
}

/// The bits that `value` needs in two's complement.
#[inline]
fn signed_bits(value: i64) -> u32 {
    65 - (value ^ (value >> 63)).leading_zeros()
}

#[inline]
fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, byte| value << 8 | u64::from(*byte))
}
