//! Listpacks: a size, a count, and elements that each end with their own size.

use std::io;

use rondo_resp::number::parse_i64;
use rondo_store::set::Member;

use crate::ErrorKind;
use crate::error::ensure;
use crate::read::Input;

const HEADER_BYTES: usize = 6;
pub const END: u8 = 0xff;
/// A count that does not fit its field.
pub const MANY: u16 = u16::MAX;

/// An element of a listpack, or of one of the older packed forms.
#[derive(Clone, Copy)]
pub enum Element<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

impl<'a> Element<'a> {
    pub fn text(self) -> Member<'a> {
        match self {
            Element::Bytes(bytes) => bytes.into(),
            Element::Integer(value) => value.into(),
        }
    }

    pub fn integer(self) -> Result<i64, ErrorKind> {
        match self {
            Element::Bytes(bytes) => {
                parse_i64(bytes).ok_or(ErrorKind::Damaged("an integer is missing"))
            }
            Element::Integer(value) => Ok(value),
        }
    }
}

pub fn parse(bytes: &[u8]) -> Result<Vec<Element<'_>>, ErrorKind> {
    Input::parse_packed(bytes, "a listpack is cut short or overlong", |input| {
        let size = u32::from_le_bytes(input.array()?);
        ensure(size as usize == bytes.len(), "a listpack has the wrong size")?;
        let count = u16::from_le_bytes(input.array()?);
        let mut elements = Vec::with_capacity(usize::from(count).min(bytes.len() / 2));
        while input.peek()? != END {
            let start = input.position();
            elements.push(element(input)?);
            check_size_suffix(input.position() - start, input)?;
        }
        input.byte()?;
        ensure(count == MANY || elements.len() == count.into(), "a listpack has the wrong count")?;
        Ok(elements)
    })
}

fn element<'a>(input: &mut Input<'a>) -> Result<Element<'a>, ErrorKind> {
    let tag = input.byte()?;
    Ok(match tag {
        ..0x80 => Element::Integer(tag.into()),
        0x80..0xc0 => Element::Bytes(input.take((tag & 0x3f).into())?),
        0xc0..0xe0 => Element::Integer((i16::from_be_bytes([tag, input.byte()?]) << 3 >> 3).into()),
        0xe0..0xf0 => {
            let len = u16::from_be_bytes([tag & 0x0f, input.byte()?]);
            Element::Bytes(input.take(len.into())?)
        }
        0xf0 => {
            let len = u32::from_le_bytes(input.array()?);
            Element::Bytes(input.take(len as usize)?)
        }
        0xf1..=0xf3 => Element::Integer(input.signed(usize::from(tag - 0xf1) + 2)?),
        0xf4 => Element::Integer(input.signed(8)?),
        _ => return Err(ErrorKind::Damaged("a listpack element has an unknown encoding")),
    })
}

/// An element's size, in `len` groups of seven bits that are read from the right.
fn size_suffix(size: usize, len: u32) -> impl Iterator<Item = u8> {
    (1..=len).map(move |nth| (size >> (7 * (len - nth))) as u8 & 0x7f | u8::from(nth > 1) << 7)
}

fn size_suffix_len(size: usize) -> u32 {
    size.ilog2() / 7 + 1
}

/// Older versions of Redis spend a needless group, of zeros, on a size that just fills its groups.
fn check_size_suffix(size: usize, input: &mut Input) -> Result<(), ErrorKind> {
    let len = size_suffix_len(size + usize::from(input.peek()? == 0));
    size_suffix(size, len).try_for_each(|expected| {
        ensure(input.byte()? == expected, "a listpack element has the wrong size")
    })
}

pub struct ListpackBuilder {
    bytes: Vec<u8>,
    count: u16,
}

impl ListpackBuilder {
    pub fn new() -> Self {
        ListpackBuilder { bytes: vec![0; HEADER_BYTES], count: 0 }
    }

    pub fn push(&mut self, text: &[u8]) {
        match (parse_i64(text), text.len()) {
            (Some(value), _) => self.push_integer(value),
            (_, len @ ..64) => self.push_element(&[0x80 | len as u8], text),
            (_, len @ ..4096) => self.push_element(&(0xe000 | len as u16).to_be_bytes(), text),
            (_, len) => self.push_element(&((len as u64) << 8 | 0xf0).to_le_bytes()[..5], text),
        }
    }

    pub fn push_integer(&mut self, value: i64) {
        let (tag, width) = match value {
            0..128 => (value as u8, 0),
            -4096..4096 => (0xc0 | (value >> 8) as u8 & 0x1f, 1),
            -0x8000..0x8000 => (0xf1, 2),
            -0x80_0000..0x80_0000 => (0xf2, 3),
            -0x8000_0000..0x8000_0000 => (0xf3, 4),
            _ => (0xf4, 8),
        };
        self.push_element(&[tag], &value.to_le_bytes()[..width]);
    }

    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        self.bytes.push(END);
        let size = u32::try_from(self.bytes.len())
            .map_err(|_| io::Error::other("a stream entry is too large for the RDB format"))?;
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_BYTES].copy_from_slice(&self.count.to_le_bytes());
        Ok(self.bytes)
    }

    fn push_element(&mut self, head: &[u8], body: &[u8]) {
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(body);
        let size = head.len() + body.len();
        self.bytes.extend(size_suffix(size, size_suffix_len(size)));
        self.count = self.count.saturating_add(1);
    }
}
