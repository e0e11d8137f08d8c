//! Cuts a file into records as its bytes arrive, however they are cut themselves.

use std::io::{self, Read};
use std::mem;

use crc_fast::Digest;

use super::batch::{Attributes, KeySpan};
use super::encoding::unsupported_module;
use super::layout::ValueSkipper;
use super::{Batch, Encoding, Input, MetadataRecord};
use crate::format::{CRC, STREAM_SUPPLEMENT, opcode};
use crate::{AccessInfo, Checksum, Error, ErrorKind, Version};

const READ_BYTES: usize = 256 * 1024;

/// The cheap first stage of a load: give it bytes, call [`Splitter::split`], and repeat until it
/// [is done](Splitter::is_done) or the bytes end; then call [`Splitter::finish`].
///
/// It holds only bytes that have arrived, and of those only the unfinished record. The checksum
/// comes last, so a loader must be ready to drop what it has loaded.
pub struct Splitter {
    /// The bytes that are in no batch yet, and their offset in the file.
    buffer: Vec<u8>,
    offset: u64,
    /// How much of the buffer is understood, and how much of that is whole records.
    walked_bytes: usize,
    whole_bytes: usize,
    digest: Digest,
    checksum: Checksum,
    parser: RecordParser,
}

#[derive(Default)]
struct RecordParser {
    state: State,
    version: Version,
    attributes: Attributes,
    walk: ValueSkipper,
    /// The name of the key whose value is being walked.
    key: Vec<u8>,
    /// For the next key to end.
    supplement: Vec<u8>,
    batch: Batch,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Header,
    Record,
    Value {
        encoding: Encoding,
        len: usize,
    },
    Checksum,
    Done,
}

impl Splitter {
    pub fn new(checksum: Checksum) -> Self {
        Splitter {
            buffer: Vec::new(),
            offset: 0,
            walked_bytes: 0,
            whole_bytes: 0,
            digest: Digest::new(CRC),
            checksum,
            parser: RecordParser::default(),
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// Reads a batch's worth from a file, and returns how many bytes that was: 0 at its end.
    pub fn read_from(&mut self, file: impl Read) -> io::Result<usize> {
        self.buffer.reserve(READ_BYTES);
        file.take(READ_BYTES as u64).read_to_end(&mut self.buffer)
    }

    /// The records that have become whole since the last call, which may be none.
    pub fn split(&mut self) -> Result<Batch, Error> {
        match self.walk() {
            Err(error) if error.fault != ErrorKind::Truncated => return Err(error),
            _ if self.whole_bytes == 0 => return Ok(Batch::default()),
            _ => {}
        }
        let rest = self.buffer.split_off(self.whole_bytes);
        let (bytes, offset) = (mem::replace(&mut self.buffer, rest), self.offset);
        if self.checksum == Checksum::Verify {
            self.digest.update(&bytes);
        }
        self.offset += bytes.len() as u64;
        self.walked_bytes -= mem::take(&mut self.whole_bytes);
        Ok(Batch { bytes, offset, ..mem::take(&mut self.parser.batch) })
    }

    /// Whether the end of the snapshot has been split off, with a good checksum.
    pub fn is_done(&self) -> bool {
        self.parser.state == State::Done
    }

    /// How many bytes have gone into batches.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Known once the header has arrived.
    pub fn version(&self) -> Option<Version> {
        (self.parser.state != State::Header).then_some(self.parser.version)
    }

    /// Gives back the bytes that came after the snapshot, or says where it was cut short.
    pub fn finish(self) -> Result<Vec<u8>, Error> {
        if self.is_done() {
            return Ok(self.buffer);
        }
        Err(self.parser.name_key(ErrorKind::Truncated.at(self.offset + self.walked_bytes as u64)))
    }

    fn walk(&mut self) -> Result<(), Error> {
        let mut input = Input::new(&self.buffer, self.offset);
        input.read(|input| input.take(self.walked_bytes))?;
        let parser = &mut self.parser;
        let verify = |end: usize, stored| {
            let mut digest = self.digest;
            self.checksum.accepts(stored, || {
                digest.update(&self.buffer[..end]);
                digest.finalize()
            })
        };
        let walked = input.read(|input| {
            while parser.state != State::Done {
                parser.step(input, verify)?;
                self.walked_bytes = input.position();
                if !matches!(parser.state, State::Value { .. }) {
                    self.whole_bytes = self.walked_bytes;
                }
            }
            Ok(())
        });
        walked.map_err(|error| match error.fault {
            ErrorKind::Truncated => error,
            _ => parser.name_key(error),
        })
    }
}

impl RecordParser {
    /// Takes one item. If its bytes run out, the same step can be tried again with more.
    #[inline]
    fn step(
        &mut self,
        input: &mut Input,
        verify: impl Fn(usize, [u8; 8]) -> bool,
    ) -> Result<(), ErrorKind> {
        input.mark();
        let start = input.position();
        self.state = match self.state {
            State::Header => {
                self.version = Version::from_header(input.array()?)?;
                State::Record
            }
            State::Record => self.record(input)?,
            State::Value { encoding, len } => {
                let goes_on = self.walk.step(input)?;
                let len = len + input.position() - start;
                if goes_on {
                    State::Value { encoding, len }
                } else {
                    self.end_key(encoding, len, input.position())
                }
            }
            State::Checksum if !verify(start, input.array()?) => return Err(ErrorKind::Checksum),
            State::Checksum | State::Done => State::Done,
        };
        Ok(())
    }

    #[inline]
    fn record(&mut self, input: &mut Input) -> Result<State, ErrorKind> {
        let attributes = &mut self.attributes;
        match input.byte()? {
            code @ ..opcode::VENDOR => return self.start_key(code, input),
            opcode::DEADLINE_MS => attributes.deadline_ms = input.time_ms()?,
            opcode::DEADLINE_SECONDS => {
                attributes.deadline_ms = Some(input.signed(4)?.max(0) as u64 * 1000);
            }
            opcode::IDLE => attributes.usage = Some(AccessInfo::IdleSeconds(input.length()?)),
            opcode::FREQUENCY => attributes.usage = Some(AccessInfo::Frequency(input.byte()?)),
            opcode::SELECT => attributes.db = input.length()?,
            // Tables grow a segment at a time, so hints on their sizes are of no use.
            opcode::DATABASE_SIZE => (0..2).try_for_each(|_| input.length().map(drop))?,
            opcode::SLOT_INFO => (0..3).try_for_each(|_| input.length().map(drop))?,
            opcode::AUX => {
                let (name, value) = (input.string()?.to_vec(), input.string()?.to_vec());
                if name == STREAM_SUPPLEMENT {
                    self.supplement = value;
                } else {
                    self.batch.notes.push(MetadataRecord::Aux { name, value });
                }
            }
            opcode::FUNCTION => {
                self.batch.notes.push(MetadataRecord::Function(input.string()?.to_vec()))
            }
            opcode::END if self.version.has_checksum() => return Ok(State::Checksum),
            opcode::END => return Ok(State::Done),
            opcode::MODULE_AUX => {
                return Err(unsupported_module("data of module", input.length()?));
            }
            opcode::VENDOR if self.version.is_valkey() => {
                self.batch.notes.push(slot_import(input)?)
            }
            foreign @ (opcode::VENDOR | opcode::PRERELEASE_FUNCTION) => {
                let what = match foreign {
                    opcode::PRERELEASE_FUNCTION => "a function from a release candidate of 7.0",
                    _ => "a module's metadata on a key",
                };
                return Err(ErrorKind::Unsupported(what.into()));
            }
        }
        Ok(State::Record)
    }

    #[inline]
    fn start_key(&mut self, code: u8, input: &mut Input) -> Result<State, ErrorKind> {
        let key = input.short_stored()?;
        let encoding = Encoding::new(code, self.version, &mut input.clone());
        self.key.clear();
        key.append_to(&mut self.key)?;
        if let Err(ErrorKind::Unsupported(_)) = encoding {
            // From here on an error names the key.
            self.state = State::Value { encoding: Encoding::String, len: 0 };
        }
        let encoding = encoding?;
        self.walk.start(encoding);
        Ok(State::Value { encoding, len: 0 })
    }

    #[inline]
    fn end_key(&mut self, encoding: Encoding, len: usize, end: usize) -> State {
        let Batch { keys, spans, .. } = &mut self.batch;
        let key = keys.len()..keys.len() + self.key.len();
        keys.extend_from_slice(&self.key);
        keys.append(&mut self.supplement);
        let (attributes, supplement_end) = (self.attributes, keys.len());
        spans.push(KeySpan { attributes, encoding, key, supplement_end, value: end - len..end });
        self.attributes = Attributes { db: self.attributes.db, ..Attributes::default() };
        State::Record
    }

    fn name_key(&self, error: Error) -> Error {
        if matches!(self.state, State::Value { .. }) { error.in_key(&self.key) } else { error }
    }
}

/// Reads Valkey's record of an unfinished atomic migration, whose keys are among the others.
fn slot_import(input: &mut Input) -> Result<MetadataRecord, ErrorKind> {
    let mut value = input.string()?.to_vec();
    value.push(b':');
    for _ in 0..input.length()? {
        value.extend(format!("{}-{} ", input.length()?, input.length()?).bytes());
    }
    Ok(MetadataRecord::Aux { name: MetadataRecord::SLOT_IMPORT.into(), value })
}
