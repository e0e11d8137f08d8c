//! A run of whole records, which owns its bytes so that it can go to other threads.

use std::ops::Range;

use rondo_store::Contents;

use super::{Decoder, Encoding, Input, apply_supplement};
use crate::{AccessInfo, Error, ErrorKind};

/// A record that is not a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MetadataRecord {
    /// A fact about the file, such as `repl-id`.
    Aux { name: Vec<u8>, value: Vec<u8> },
    /// The source code of a function library.
    Function(Vec<u8>),
}

impl MetadataRecord {
    /// The name of the [`MetadataRecord::Aux`] that stands for a slot import of Valkey's. Its value is
    /// `name:first-last first-last ...`.
    pub const SLOT_IMPORT: &str = "slot-import";
}

/// What the records ahead of a key say about it.
#[derive(Clone, Copy, Default)]
pub(super) struct Attributes {
    pub db: u64,
    pub deadline_ms: Option<u64>,
    pub usage: Option<AccessInfo>,
}

/// Where a key's name and value lie in its batch.
pub(super) struct KeySpan {
    pub attributes: Attributes,
    pub encoding: Encoding,
    pub key: Range<usize>,
    /// A stream's supplement lies behind its name, up to here.
    pub supplement_end: usize,
    pub value: Range<usize>,
}

/// Threads can take a batch each, or share one and each pick the keys of their own shard.
#[derive(Default)]
pub struct Batch {
    pub(super) bytes: Vec<u8>,
    /// The offset of `bytes` in the file.
    pub(super) offset: u64,
    /// The keys' names, which the file may hold as numbers or compressed.
    pub(super) keys: Vec<u8>,
    pub(super) spans: Vec<KeySpan>,
    pub(super) notes: Vec<MetadataRecord>,
}

impl Batch {
    pub fn notes(&self) -> &[MetadataRecord] {
        &self.notes
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether it has no keys. It may still have notes.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// `index` is below [`Batch::len`].
    #[inline]
    pub fn record(&self, index: usize) -> Record<'_> {
        let span = &self.spans[index];
        let Attributes { db, deadline_ms, usage } = span.attributes;
        Record {
            db,
            key: &self.keys[span.key.clone()],
            deadline_ms,
            usage,
            encoding: span.encoding,
            supplement: &self.keys[span.key.end..span.supplement_end],
            value: &self.bytes[span.value.clone()],
            value_offset: self.offset + span.value.start as u64,
        }
    }

    pub fn records(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        (0..self.len()).map(|index| self.record(index))
    }
}

/// A key with its value still encoded.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// As the file has it: the loader compares it with its number of databases.
    pub db: u64,
    pub key: &'a [u8],
    pub deadline_ms: Option<u64>,
    pub usage: Option<AccessInfo>,
    encoding: Encoding,
    supplement: &'a [u8],
    value: &'a [u8],
    value_offset: u64,
}

impl<'a> Record<'a> {
    /// Gives `None` for an empty collection, which old versions of Redis could leave in a file
    /// and a load leaves out. Hash fields are kept whatever their deadlines.
    #[inline]
    pub fn decode(self, decoder: &'a mut Decoder) -> Result<Option<Contents<'a>>, Error> {
        let mut input = Input::new(self.value, self.value_offset);
        let decoded = input.read(|input| {
            let mut contents = decoder.decode(self.encoding, input)?;
            if !self.supplement.is_empty() {
                apply_supplement(self.supplement, contents.as_mut())?;
            }
            Ok(contents)
        });
        decoded.map_err(|error| error.in_key(self.key))
    }

    /// The error for a loader that finds that it already has this key.
    pub fn duplicate_error(self) -> Error {
        ErrorKind::Damaged("the key comes twice").at(self.value_offset).in_key(self.key)
    }
}
