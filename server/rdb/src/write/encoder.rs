//! Turns one shard's keys into pieces of a file, which can be joined with others in any order.

use std::io::{Result, Write};
use std::mem;

use rondo_store::{Content, EntryRef};

use super::{RdbWriter, encoding_of};
use crate::format::{code, opcode};
use crate::lzf::Compressor;
use crate::{AccessInfo, Options, Version};

/// A key to be saved.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub db: usize,
    pub key: &'a [u8],
    pub content: Content<'a>,
    pub deadline_ms: Option<u64>,
    pub usage: Option<AccessInfo>,
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn new(db: usize, entry: EntryRef<'a>) -> Self {
        let (key, content, deadline_ms) = (entry.key(), entry.content(), entry.deadline_ms());
        Entry { db, key, content, deadline_ms, usage: None }
    }
}

/// Whole records, which start by selecting their database.
#[derive(Default)]
pub struct EncodedKeys {
    pub(super) bytes: Vec<u8>,
    pub(super) version: Version,
    db: Option<usize>,
}

impl EncodedKeys {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }
}

pub struct Encoder {
    piece: EncodedKeys,
    compressor: Compressor,
    options: Options,
}

impl Encoder {
    /// `options` are those of the file's writer.
    pub fn new(options: Options) -> Self {
        Encoder { piece: EncodedKeys::default(), compressor: Compressor::default(), options }
    }

    /// Fails only for a stream entry of 4 GiB or more, after which the piece is useless.
    #[inline]
    pub fn push(&mut self, entry: Entry) -> Result<()> {
        let EncodedKeys { bytes, version, db } = &mut self.piece;
        let is_selected = db.replace(entry.db) == Some(entry.db);
        let mut writer = RdbWriter::new(bytes, &mut self.compressor, self.options);
        *version = writer.entry(entry, is_selected)?.max(*version);
        Ok(())
    }

    /// What has been pushed since the last [`Encoder::take`].
    pub fn piece(&self) -> &EncodedKeys {
        &self.piece
    }

    pub fn take(&mut self) -> EncodedKeys {
        mem::take(&mut self.piece)
    }
}

impl<W: Write> RdbWriter<'_, W> {
    /// Returns the version that the entry needs.
    #[inline]
    pub(super) fn entry(&mut self, entry: Entry, is_selected: bool) -> Result<Version> {
        if !is_selected {
            self.raw(&[opcode::SELECT])?;
            self.count(entry.db)?;
        }
        let (code, version) = encoding_of(entry.content, self.options);
        if let code::STREAM_2 | code::STREAM_3 = code {
            self.supplement(entry.content)?;
        }
        if entry.deadline_ms.is_some() {
            self.raw(&[opcode::DEADLINE_MS])?;
            self.time_ms(entry.deadline_ms)?;
        }
        match entry.usage {
            Some(AccessInfo::IdleSeconds(seconds)) => {
                self.raw(&[opcode::IDLE])?;
                self.length(seconds)?;
            }
            Some(AccessInfo::Frequency(counter)) => self.raw(&[opcode::FREQUENCY, counter])?,
            None => {}
        }
        self.raw(&[code])?;
        self.string(entry.key)?;
        self.value(code, entry.content)?;
        Ok(version)
    }
}
