//! The payloads of `DUMP` and `FUNCTION DUMP`: a body, its version, and a checksum of both.

use std::io;

use rondo_store::{Content, Contents};

use crate::error::ensure;
use crate::format::{CRC, STREAM_SUPPLEMENT, code, opcode};
use crate::read::{Encoding, Input, apply_supplement};
use crate::write::{RdbWriter, encoding_of};
use crate::{Checksum, Decoder, Error, ErrorKind, Options, Version, lzf};

/// Fails only for a stream entry of 4 GiB or more.
pub fn dump(content: Content, options: Options) -> io::Result<Vec<u8>> {
    let (code, version) = encoding_of(content, options);
    let mut bytes = vec![code];
    let mut compressor = lzf::Compressor::default();
    let mut writer = RdbWriter::new(&mut bytes, &mut compressor, options);
    writer.value(code, content)?;
    if let code::STREAM_2 | code::STREAM_3 = code {
        writer.supplement(content)?;
    }
    Ok(add_footer(bytes, version))
}

/// Takes the source code of each library.
pub fn dump_functions(
    libraries: impl IntoIterator<Item: AsRef<[u8]>>,
    options: Options,
) -> Vec<u8> {
    let (mut bytes, mut compressor) = (Vec::new(), lzf::Compressor::default());
    let mut writer = RdbWriter::new(&mut bytes, &mut compressor, options);
    for source in libraries {
        writer.function(source.as_ref()).expect("a vector takes any bytes");
    }
    add_footer(bytes, Version::BASE)
}

fn add_footer(mut bytes: Vec<u8>, version: Version) -> Vec<u8> {
    bytes.extend(version.number().to_le_bytes());
    bytes.extend(crc_fast::checksum(CRC, &bytes).to_le_bytes());
    bytes
}

/// A payload whose version and checksum are good, and whose body is yet to be read.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    body: &'a [u8],
    version: Version,
}

impl<'a> Payload<'a> {
    /// Its errors are the ones that Redis words as "version or checksum are wrong".
    pub fn open(bytes: &'a [u8], checksum: Checksum) -> Result<Self, Error> {
        let (sealed, sum) = bytes.split_last_chunk().ok_or(ErrorKind::Truncated.at(0))?;
        let (body, version) = sealed.split_last_chunk().ok_or(ErrorKind::Truncated.at(0))?;
        let version = Version::new(u16::from_le_bytes(*version));
        let version = version.map_err(|fault| fault.at(body.len() as u64))?;
        if !checksum.accepts(*sum, || crc_fast::checksum(CRC, sealed)) {
            return Err(ErrorKind::Checksum.at(sealed.len() as u64));
        }
        Ok(Payload { body, version })
    }

    pub fn version(self) -> Version {
        self.version
    }

    /// The value of a `DUMP`.
    pub fn decode(self, decoder: &'a mut Decoder) -> Result<Contents<'a>, Error> {
        Input::new(self.body, 0).read(|input| {
            let code = input.byte()?;
            let encoding = Encoding::new(code, self.version, input)?;
            let mut contents = decoder.decode(encoding, input)?;
            if input.peek() == Ok(opcode::AUX) {
                input.byte()?;
                ensure(*input.string()? == *STREAM_SUPPLEMENT, "bytes follow the value")?;
                apply_supplement(&input.string()?, contents.as_mut())?;
            }
            input.mark();
            ensure(input.is_empty(), "bytes follow the value")?;
            contents.ok_or(ErrorKind::Damaged("a collection is empty"))
        })
    }

    /// The source code of each library in a `FUNCTION DUMP`.
    pub fn functions(self) -> Result<Vec<Vec<u8>>, Error> {
        Input::new(self.body, 0).read(|input| {
            let mut libraries = Vec::new();
            while !input.is_empty() {
                input.mark();
                ensure(input.byte()? == opcode::FUNCTION, "given type is not a function")?;
                libraries.push(input.string()?.to_vec());
            }
            Ok(libraries)
        })
    }
}
