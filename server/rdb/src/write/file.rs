//! Joins pieces and large values into one file, with its header and its checksum.
//!
//! The header names a version that is known only when the last key is written. So the body is
//! summed on its own, and at the end that sum is combined with the sum of the header that the file
//! should have. Patching nine bytes then makes the file whole, with no second pass.

use std::io::{BufWriter, IntoInnerError, Result, Write};

use crc_fast::Digest;

use super::RdbWriter;
use crate::format::{CRC, HEADER_BYTES, opcode};
use crate::lzf::Compressor;
use crate::{EncodedKeys, Entry, Options, Version};

/// The most that the sink is given in one write.
pub const WRITE_MAX_BYTES: usize = 1 << 20;

/// It holds one buffer, whatever the size of the values. After an error the file is useless.
pub struct FileWriter<W: Write> {
    body: BufWriter<ChecksumWriter<W>>,
    compressor: Compressor,
    options: Options,
    declared: Version,
    needed: Version,
}

/// A file that is complete once its header is patched.
#[must_use]
pub struct Finished<W> {
    pub sink: W,
    pub version: Version,
    pub size_bytes: u64,
    /// What to write at offset 0, if the data needed more than the declared version.
    pub header_patch: Option<[u8; HEADER_BYTES]>,
}

impl<W: Write> FileWriter<W> {
    /// A file declares [`Version::BASE`]. A sink that cannot be patched, such as a socket, must
    /// declare enough from the start: [`crate::Flavor::highest_version`] always is.
    pub fn new(mut sink: W, declared: Version, options: Options) -> Result<Self> {
        sink.write_all(&declared.header())?;
        let summed =
            ChecksumWriter { sink, digest: options.has_checksum.then(|| Digest::new(CRC)), len: 0 };
        let body = BufWriter::with_capacity(WRITE_MAX_BYTES, summed);
        let compressor = Compressor::default();
        Ok(FileWriter { body, compressor, options, declared, needed: declared })
    }

    /// A fact about the file, such as `redis-ver` or `repl-id`. Numbers go as their text.
    pub fn aux(&mut self, name: &str, value: impl AsRef<[u8]>) -> Result<()> {
        let mut writer = self.writer();
        writer.raw(&[opcode::AUX])?;
        writer.string(name.as_bytes())?;
        writer.string(value.as_ref())
    }

    /// The source code of a function library.
    pub fn function(&mut self, source: &[u8]) -> Result<()> {
        self.writer().function(source)
    }

    pub fn piece(&mut self, piece: &EncodedKeys) -> Result<()> {
        self.needed = self.needed.max(piece.version);
        self.body.write_all(&piece.bytes)
    }

    /// Encodes a key here and now, which suits one that is too large for a shard to spend time on.
    pub fn entry(&mut self, entry: Entry) -> Result<()> {
        self.needed = self.writer().entry(entry, false)?.max(self.needed);
        Ok(())
    }

    /// Ends a file that keeps the header it began with, whatever its keys needed.
    pub fn finish_as_declared(mut self) -> Result<Finished<W>> {
        self.needed = self.declared;
        self.finish()
    }

    pub fn finish(mut self) -> Result<Finished<W>> {
        self.body.write_all(&[opcode::END])?;
        let ChecksumWriter { mut sink, digest, len } =
            self.body.into_inner().map_err(IntoInnerError::into_error)?;
        let header = self.needed.header();
        let sum = digest.map_or(0, |body| {
            crc_fast::checksum_combine(CRC, crc_fast::checksum(CRC, &header), body.finalize(), len)
        });
        sink.write_all(&sum.to_le_bytes())?;
        sink.flush()?;
        Ok(Finished {
            sink,
            version: self.needed,
            size_bytes: (HEADER_BYTES + size_of_val(&sum)) as u64 + len,
            header_patch: (self.needed != self.declared).then_some(header),
        })
    }

    fn writer(&mut self) -> RdbWriter<'_, impl Write> {
        RdbWriter::new(&mut self.body, &mut self.compressor, self.options)
    }
}

/// Counts and sums what its sink accepts.
struct ChecksumWriter<W> {
    sink: W,
    digest: Option<Digest>,
    len: u64,
}

impl<W: Write> Write for ChecksumWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        let len = self.sink.write(&bytes[..bytes.len().min(WRITE_MAX_BYTES)])?;
        if let Some(digest) = &mut self.digest {
            digest.update(&bytes[..len]);
        }
        self.len += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> Result<()> {
        self.sink.flush()
    }
}
