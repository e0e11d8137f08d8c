//! A cursor over untrusted bytes, which reads the format's lengths, strings and times.

use std::ops::Deref;

use rondo_store::Rope;
use rondo_store::rope::CHUNK_BYTES;
use rondo_store::set::Member;

use crate::error::ensure;
use crate::format::prefix;
use crate::{Error, ErrorKind, STRING_MAX_BYTES, lzf};

#[derive(Clone, Copy)]
pub struct Input<'a> {
    rest: &'a [u8],
    len: usize,
    /// The offset in the file of the first byte.
    base_offset: u64,
    /// The position of the item that an error would be about.
    marked: usize,
}

/// A string in one of the forms that it has in a file.
#[derive(Clone, Copy)]
pub enum Stored<'a> {
    Plain(&'a [u8]),
    Integer(i64),
    Compressed { bytes: &'a [u8], len: usize },
}

impl Stored<'_> {
    pub fn append_to(self, output: &mut Vec<u8>) -> Result<(), ErrorKind> {
        match self {
            Stored::Plain(bytes) => output.extend_from_slice(bytes),
            Stored::Integer(value) => output.extend_from_slice(&Member::from(value)),
            Stored::Compressed { bytes, len } => lzf::expand(bytes, len, output)?,
        }
        Ok(())
    }

    #[inline]
    pub fn is_longer_than(self, max_bytes: usize) -> bool {
        match self {
            Stored::Plain(bytes) => bytes.len() > max_bytes,
            Stored::Integer(_) => false,
            Stored::Compressed { len, .. } => len > max_bytes,
        }
    }

    /// Runs of zeros share one chunk, as they did when the string was saved. So a server has the
    /// memory to load a sparse bitmap or an empty filter that it had the memory to make.
    pub fn to_rope(self) -> Result<Rope, ErrorKind> {
        static ZEROS: [u8; CHUNK_BYTES] = [0; _];
        let (mut rope, mut len) = (Rope::default(), 0);
        let mut take = |piece: &[u8]| {
            if piece != ZEROS {
                rope.write_at(len, piece);
            }
            len += piece.len();
        };
        match self {
            Stored::Plain(bytes) => bytes.chunks(CHUNK_BYTES).for_each(take),
            Stored::Integer(value) => take(&Member::from(value)),
            Stored::Compressed { bytes, len } => {
                lzf::expand_in_pieces(bytes, len, CHUNK_BYTES, take)?
            }
        }
        rope.grow_to(len);
        Ok(rope)
    }
}

/// A string's bytes, which are on the heap only if they were compressed.
pub enum Bytes<'a> {
    Direct(Member<'a>),
    Expanded(Vec<u8>),
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Bytes::Direct(member) => member,
            Bytes::Expanded(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Bytes<'_> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<'a> Input<'a> {
    pub fn new(bytes: &'a [u8], base_offset: u64) -> Self {
        Input { rest: bytes, len: bytes.len(), base_offset, marked: 0 }
    }

    /// Runs `parse`, and gives its fault the offset of the last item that it began.
    #[inline]
    pub fn read<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<T, ErrorKind>,
    ) -> Result<T, Error> {
        parse(self).map_err(|fault| fault.at(self.base_offset + self.marked as u64))
    }

    /// Parses a packed form, which must fill its string exactly. One that runs past it is
    /// damaged, since no more bytes can come.
    pub fn parse_packed<T>(
        bytes: &'a [u8],
        misfit: &'static str,
        parse: impl FnOnce(&mut Self) -> Result<T, ErrorKind>,
    ) -> Result<T, ErrorKind> {
        let mut input = Input::new(bytes, 0);
        match parse(&mut input) {
            Ok(parsed) => ensure(input.is_empty(), misfit).map(|()| parsed),
            Err(ErrorKind::Truncated) => Err(ErrorKind::Damaged(misfit)),
            Err(fault) => Err(fault),
        }
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.len - self.rest.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn mark(&mut self) {
        self.marked = self.position();
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], ErrorKind> {
        let Some(bytes) = self.rest.split_off(..len) else { return Err(ErrorKind::Truncated) };
        Ok(bytes)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], ErrorKind> {
        let Some((array, rest)) = self.rest.split_first_chunk() else {
            return Err(ErrorKind::Truncated);
        };
        self.rest = rest;
        Ok(*array)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, ErrorKind> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub fn peek(mut self) -> Result<u8, ErrorKind> {
        self.byte()
    }

    /// A little-endian integer of one to eight bytes.
    #[inline]
    pub fn signed(&mut self, width: usize) -> Result<i64, ErrorKind> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.take(width)?);
        Ok(i64::from_le_bytes(bytes) >> (64 - 8 * width))
    }

    /// A time in Unix milliseconds, where -1 stands for none. Earlier times count as 0.
    pub fn time_ms(&mut self) -> Result<Option<u64>, ErrorKind> {
        self.signed(8).map(|time_ms| (time_ms != -1).then_some(time_ms.max(0) as u64))
    }

    #[inline]
    pub fn length(&mut self) -> Result<u64, ErrorKind> {
        self.mark();
        Ok(match self.byte()? {
            first @ ..prefix::LENGTH_14 => first.into(),
            first @ ..prefix::LENGTH_32 => u16::from_be_bytes([first & 0x3f, self.byte()?]).into(),
            prefix::LENGTH_32 => u32::from_be_bytes(self.array()?).into(),
            prefix::LENGTH_64 => u64::from_be_bytes(self.array()?),
            _ => return Err(ErrorKind::Damaged("a length has an unknown encoding")),
        })
    }

    #[inline]
    pub fn stored(&mut self) -> Result<Stored<'a>, ErrorKind> {
        let start = self.position();
        let stored = match self.peek() {
            Ok(first @ prefix::INTEGER_8..=prefix::INTEGER_32) => {
                self.byte().and_then(|_| self.signed(1 << (first & 3))).map(Stored::Integer)
            }
            Ok(prefix::COMPRESSED) => self.compressed(),
            _ => self.string_length().and_then(|len| self.take(len)).map(Stored::Plain),
        };
        self.marked = start;
        stored
    }

    /// Like [`Input::stored`], but refuses 4 GiB or more, which only the value of a string key may
    /// have.
    #[inline]
    pub fn short_stored(&mut self) -> Result<Stored<'a>, ErrorKind> {
        let stored = self.stored()?;
        let is_short = !stored.is_longer_than(u32::MAX as usize);
        ensure(is_short, "a name or an element has 4 GiB or more").map(|()| stored)
    }

    pub fn string(&mut self) -> Result<Bytes<'a>, ErrorKind> {
        Ok(match self.short_stored()? {
            Stored::Plain(bytes) => Bytes::Direct(bytes.into()),
            Stored::Integer(value) => Bytes::Direct(value.into()),
            compressed => {
                let mut bytes = Vec::new();
                compressed.append_to(&mut bytes)?;
                Bytes::Expanded(bytes)
            }
        })
    }

    /// A score as files before version 8 have it.
    pub fn score_text(&mut self) -> Result<&'a [u8], ErrorKind> {
        self.mark();
        match self.byte()? {
            253 => Ok(b"nan"),
            254 => Ok(b"inf"),
            255 => Ok(b"-inf"),
            len => self.take(len.into()),
        }
    }

    fn compressed(&mut self) -> Result<Stored<'a>, ErrorKind> {
        self.byte()?;
        let (stored_len, len) = (self.string_length()?, self.string_length()?);
        Ok(Stored::Compressed { bytes: self.take(stored_len)?, len })
    }

    #[inline]
    fn string_length(&mut self) -> Result<usize, ErrorKind> {
        let len = self.length()?;
        ensure(len <= STRING_MAX_BYTES as u64, "a string claims more than 1 TiB")
            .map(|()| len as usize)
    }
}
