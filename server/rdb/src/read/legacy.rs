//! The packed forms that are read and never written: ziplists, zipmaps and intsets.

use super::Input;
use crate::ErrorKind;
use crate::error::ensure;
use crate::listpack::{END, Element, MANY};

/// A size byte after which the real size follows in four bytes.
const WIDE: u8 = 254;

pub fn ziplist(bytes: &[u8]) -> Result<Vec<Element<'_>>, ErrorKind> {
    Input::parse_packed(bytes, "a ziplist is cut short or overlong", |input| {
        let size = u32::from_le_bytes(input.array()?);
        ensure(size as usize == bytes.len(), "a ziplist has the wrong size")?;
        let tail = u32::from_le_bytes(input.array()?);
        let count = u16::from_le_bytes(input.array()?);
        let (mut elements, mut last_start) = (Vec::new(), input.position());
        while input.peek()? != END {
            let start = input.position();
            ensure(short_size(input)? == start - last_start, "a ziplist has a broken link")?;
            elements.push(ziplist_element(input)?);
            last_start = start;
        }
        input.byte()?;
        ensure(tail as usize == last_start, "a ziplist has the wrong tail")?;
        ensure(count == MANY || elements.len() == count.into(), "a ziplist has the wrong count")?;
        Ok(elements)
    })
}

fn ziplist_element<'a>(input: &mut Input<'a>) -> Result<Element<'a>, ErrorKind> {
    let tag = input.byte()?;
    let len = match tag {
        ..0x40 => tag.into(),
        0x40..0x80 => u16::from_be_bytes([tag & 0x3f, input.byte()?]).into(),
        0x80..0xc0 => u32::from_be_bytes(input.array()?) as usize,
        0xc0 => return input.signed(2).map(Element::Integer),
        0xd0 => return input.signed(4).map(Element::Integer),
        0xe0 => return input.signed(8).map(Element::Integer),
        0xf0 => return input.signed(3).map(Element::Integer),
        0xfe => return input.signed(1).map(Element::Integer),
        0xf1..=0xfd => return Ok(Element::Integer((tag - 0xf1).into())),
        _ => return Err(ErrorKind::Damaged("a ziplist element has an unknown encoding")),
    };
    input.take(len).map(Element::Bytes)
}

/// Names and values in turn.
pub fn zipmap(bytes: &[u8]) -> Result<Vec<Element<'_>>, ErrorKind> {
    Input::parse_packed(bytes, "a zipmap is cut short or overlong", |input| {
        let (count, mut elements) = (input.byte()?, Vec::new());
        while input.peek()? != END {
            let name_len = short_size(input)?;
            elements.push(Element::Bytes(input.take(name_len)?));
            let (value_len, unused_len) = (short_size(input)?, input.byte()?);
            elements.push(Element::Bytes(input.take(value_len)?));
            input.take(unused_len.into())?;
        }
        input.byte()?;
        ensure(
            count >= WIDE || elements.len() / 2 == count.into(),
            "a zipmap has the wrong count",
        )?;
        Ok(elements)
    })
}

fn short_size(input: &mut Input) -> Result<usize, ErrorKind> {
    match input.byte()? {
        WIDE => Ok(u32::from_le_bytes(input.array()?) as usize),
        size => ensure(size != END, "a zipmap lacks a value").map(|()| size.into()),
    }
}

pub fn intset(bytes: &[u8]) -> Result<Vec<Element<'_>>, ErrorKind> {
    Input::parse_packed(bytes, "an intset has the wrong count", |input| {
        let width = u32::from_le_bytes(input.array()?);
        ensure(matches!(width, 2 | 4 | 8), "an intset has an unknown width")?;
        let (mut elements, mut previous) = (Vec::new(), None);
        for _ in 0..u32::from_le_bytes(input.array()?) {
            let value = input.signed(width as usize)?;
            ensure(previous.replace(value) < Some(value), "an intset is out of order")?;
            elements.push(Element::Integer(value));
        }
        Ok(elements)
    })
}
