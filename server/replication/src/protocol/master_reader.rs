//! Cuts a master's stream into whole records, and keeps their bytes to be passed on unchanged.

use rondo_engine::IncomingNames;
use rondo_loading::{RecordBatch, RecordError, StreamReader};
use rondo_model::command::Table;
use rondo_resp::{Chunk, Output};

use super::{Peer, ReplicationStream, ResumePoint};

/// The bytes of some whole records, and the database that is selected after them.
pub struct RawRecords {
    bytes: Output,
    db: usize,
}

impl RawRecords {
    /// Call this once its commands have run.
    pub fn pass_on<P: Peer>(self, stream: &mut ReplicationStream<P>) {
        stream.append(&self.bytes);
        stream.history.point.db = self.db;
    }
}

pub struct MasterReader {
    reader: StreamReader,
    /// The bytes that are not yet taken, and where they start.
    untaken: Vec<u8>,
    offset: u64,
}

impl MasterReader {
    pub fn new(start: &ResumePoint, database_count: usize) -> MasterReader {
        let reader = StreamReader::of_master(start.offset, start.db, database_count);
        MasterReader { reader, untaken: Vec::new(), offset: start.offset }
    }

    pub fn with_incoming_names(self, incoming_names: IncomingNames) -> MasterReader {
        MasterReader { reader: self.reader.with_incoming_names(incoming_names), ..self }
    }

    /// The records before any damage can still be taken.
    pub fn feed(&mut self, bytes: &[u8], commands: &Table) -> Result<(), RecordError> {
        self.untaken.extend_from_slice(bytes);
        self.reader.feed(bytes);
        self.reader.parse(commands)
    }

    /// The records that have become whole, if any have.
    pub fn take(&mut self) -> Option<(RecordBatch, RawRecords)> {
        let end = self.reader.whole_offset();
        let len = (end - std::mem::replace(&mut self.offset, end)) as usize;
        (len > 0).then(|| {
            let rest = self.untaken.split_off(len);
            self.untaken.shrink_to_fit();
            let mut bytes = Output::default();
            bytes.push_chunk(&Chunk::from(std::mem::replace(&mut self.untaken, rest)));
            (self.reader.take(), RawRecords { bytes, db: self.reader.whole_db() })
        })
    }

    /// Whether the master has asked for an acknowledgement since the last call.
    pub fn take_question(&mut self) -> bool {
        self.reader.take_question()
    }
}
