//! Cuts a master's stream into whole records, and keeps their bytes to be passed on unchanged.

use rondo_engine::command::Table;
use rondo_engine::loading::{Damage, Naming, Passage, StreamReader};
use rondo_resp::Output;

use super::{Hub, Peer, Point, output_of};

/// The bytes of some whole records, and the database that is selected after them.
pub struct Excerpt {
    bytes: Output,
    db: usize,
}

impl Excerpt {
    /// Call this once its commands have run.
    pub fn pass_on<P: Peer>(self, hub: &mut Hub<P>) {
        hub.append(&self.bytes);
        hub.history.point.db = self.db;
    }
}

pub struct Follower {
    reader: StreamReader,
    /// The bytes that are not yet taken, and where they start.
    untaken: Vec<u8>,
    offset: u64,
}

impl Follower {
    pub fn new(start: &Point, database_count: usize) -> Follower {
        let reader = StreamReader::of_master(start.offset, start.db, database_count);
        Follower { reader, untaken: Vec::new(), offset: start.offset }
    }

    pub fn with_naming(self, naming: Naming) -> Follower {
        Follower { reader: self.reader.with_naming(naming), ..self }
    }

    /// The records before any damage can still be taken.
    pub fn feed(&mut self, bytes: &[u8], commands: &Table) -> Result<(), Damage> {
        self.untaken.extend_from_slice(bytes);
        self.reader.feed(bytes);
        self.reader.parse(commands)
    }

    /// The records that have become whole, if any have.
    pub fn take(&mut self) -> Option<(Passage, Excerpt)> {
        let end = self.reader.whole_offset();
        let len = (end - std::mem::replace(&mut self.offset, end)) as usize;
        (len > 0).then(|| {
            let rest = self.untaken.split_off(len);
            let bytes = output_of(std::mem::replace(&mut self.untaken, rest));
            (self.reader.take(), Excerpt { bytes, db: self.reader.whole_db() })
        })
    }

    /// Whether the master has asked for an acknowledgement since the last call.
    pub fn take_question(&mut self) -> bool {
        self.reader.take_question()
    }
}
