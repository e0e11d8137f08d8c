//! Reads a whole file, as a load would, to say what it holds or where it is damaged.

use std::collections::BTreeMap;
use std::{fmt, io};

use foldhash::HashSet;
use rondo_store::{Contents, Kind, Limits};

use crate::error::Shown;
use crate::{Checksum, Decoder, Error, ErrorKind, MetadataRecord, Record, Splitter, Version};

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Refused(#[from] Error),
}

/// What a sound file holds. It displays as a report of several lines.
#[derive(Debug, Default)]
pub struct Summary {
    pub version: Version,
    /// Up to the end of the checksum. In an append-only file, commands follow.
    pub size_bytes: u64,
    pub notes: Vec<MetadataRecord>,
    /// By database and name of type.
    pub key_counts: BTreeMap<(u64, &'static str), u64>,
    pub deadline_count: u64,
    /// Collections with no element, which a load leaves out.
    pub empty_count: u64,
}

/// Holds every key's name in memory, to find any that comes twice, but only one value at a time.
pub fn check(mut file: impl io::Read) -> Result<Summary, CheckError> {
    let mut splitter = Splitter::new(Checksum::Verify);
    let mut decoder = Decoder::new(Limits::default());
    let (mut summary, mut seen) = (Summary::default(), HashSet::default());
    while !splitter.is_done() && splitter.read_from(&mut file)? > 0 {
        let batch = splitter.split()?;
        summary.notes.extend_from_slice(batch.notes());
        for record in batch.records() {
            if !seen.insert((record.db, Box::<[u8]>::from(record.key))) {
                return Err(record.duplicate_error().into());
            }
            summary.count(&record, record.decode(&mut decoder)?);
        }
    }
    summary.version = splitter.version().ok_or(ErrorKind::NotRdb.at(0))?;
    summary.size_bytes = splitter.offset();
    splitter.finish()?;
    Ok(summary)
}

impl Summary {
    fn count(&mut self, record: &Record, contents: Option<Contents>) {
        let kind = match contents {
            None => return self.empty_count += 1,
            Some(Contents::Bytes(_)) => Kind::String,
            Some(Contents::Value(value)) => value.kind(),
        };
        *self.key_counts.entry((record.db, kind.name())).or_default() += 1;
        self.deadline_count += u64::from(record.deadline_ms.is_some());
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "format: {}\nbytes: {}", self.version, self.size_bytes)?;
        let mut library_count = 0;
        for note in &self.notes {
            match note {
                MetadataRecord::Aux { name, value } => {
                    writeln!(out, "aux {}: {}", Shown(name), Shown(value))?
                }
                MetadataRecord::Function(_) => library_count += 1,
            }
        }
        writeln!(out, "function libraries: {library_count}")?;
        for ((db, kind), count) in &self.key_counts {
            writeln!(out, "db{db} {kind} keys: {count}")?;
        }
        writeln!(out, "keys: {}", self.key_counts.values().sum::<u64>())?;
        writeln!(out, "keys with a deadline: {}", self.deadline_count)?;
        write!(out, "empty keys: {}", self.empty_count)
    }
}
