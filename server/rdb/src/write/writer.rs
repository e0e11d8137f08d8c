//! Writes the format's lengths, strings and times to any sink.

use std::io::{Result, Write};

use rondo_resp::number::parse_i64;
use rondo_store::Text;
use rondo_store::rope::CHUNK_BYTES;

use crate::Options;
use crate::format::{opcode, prefix};
use crate::lzf::{BLOCK_MAX_BYTES, Compressor};

/// Shorter strings are not worth compressing.
const COMPRESSED_MIN_BYTES: usize = 21;
/// What compression must save to pay for its longer header.
const SAVING_MIN_BYTES: usize = 4;

const _: () = assert!(CHUNK_BYTES <= BLOCK_MAX_BYTES);

pub struct RdbWriter<'a, W> {
    sink: &'a mut W,
    pub(super) compressor: &'a mut Compressor,
    pub(super) options: Options,
}

impl<'a, W: Write> RdbWriter<'a, W> {
    pub fn new(sink: &'a mut W, compressor: &'a mut Compressor, options: Options) -> Self {
        RdbWriter { sink, compressor, options }
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) -> Result<()> {
        self.sink.write_all(bytes)
    }

    #[inline]
    pub fn length(&mut self, length: u64) -> Result<()> {
        match length {
            ..0x40 => self.raw(&[length as u8]),
            0x40..0x4000 => self.raw(&[prefix::LENGTH_14 | (length >> 8) as u8, length as u8]),
            0x4000..=0xffff_ffff => self.tagged(prefix::LENGTH_32, &(length as u32).to_be_bytes()),
            _ => self.tagged(prefix::LENGTH_64, &length.to_be_bytes()),
        }
    }

    #[inline]
    pub fn count(&mut self, count: usize) -> Result<()> {
        self.length(count as u64)
    }

    pub fn time_ms(&mut self, time_ms: Option<u64>) -> Result<()> {
        let time_ms = time_ms.map_or(-1, |time_ms| time_ms.try_into().unwrap_or(i64::MAX));
        self.raw(&time_ms.to_le_bytes())
    }

    #[inline]
    pub fn string(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(value) = parse_i64(bytes).and_then(|value| i32::try_from(value).ok()) else {
            return self.text(bytes.into());
        };
        let (tag, width) = match value {
            -0x80..0x80 => (prefix::INTEGER_8, 1),
            -0x8000..0x8000 => (prefix::INTEGER_16, 2),
            _ => (prefix::INTEGER_32, 4),
        };
        self.tagged(tag, &value.to_le_bytes()[..width])
    }

    /// Works a chunk at a time. The compressed size comes first in the file, so a string of
    /// several chunks is compressed twice, which is the price of not holding all of it.
    #[inline]
    pub fn text(&mut self, text: Text) -> Result<()> {
        if self.options.compresses && text.len() >= COMPRESSED_MIN_BYTES {
            let size: usize =
                text.slices(..).map(|chunk| self.compressor.compress(chunk).len()).sum();
            if size + SAVING_MIN_BYTES <= text.len() {
                return self.compressed(text, size);
            }
        }
        self.count(text.len())?;
        text.slices(..).try_for_each(|chunk| self.raw(chunk))
    }

    pub fn function(&mut self, source: &[u8]) -> Result<()> {
        self.raw(&[opcode::FUNCTION])?;
        self.string(source)
    }

    fn compressed(&mut self, text: Text, size: usize) -> Result<()> {
        self.raw(&[prefix::COMPRESSED])?;
        self.count(size)?;
        self.count(text.len())?;
        if text.len() <= CHUNK_BYTES {
            return self.sink.write_all(self.compressor.output());
        }
        text.slices(..).try_for_each(|chunk| self.sink.write_all(self.compressor.compress(chunk)))
    }

    #[inline]
    fn tagged(&mut self, tag: u8, bytes: &[u8]) -> Result<()> {
        self.raw(&[tag])?;
        self.raw(bytes)
    }
}
