//! The two ends of the merged stream: the append-only file and the replicas' feed.

use std::any::Any;

use crate::prelude::*;

/// Whether replies may leave, as far as one sink is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Commit {
    Done,
    /// Rounds that changed something wait for [`crate::Server::release_replies`].
    Failing,
    /// All rounds wait for that call.
    Pending,
}

/// Takes whole records, in Redis's format. It runs on whichever core is merging.
pub trait Sink: Any + Send {
    /// May take the buffer, or leave it to be emptied.
    fn append(&mut self, records: &mut Output);

    /// The stream now holds all rounds before `frontier`. This is also called with nothing new.
    fn commit(&mut self, frontier: u64) -> Commit;
}

#[derive(Default)]
pub struct StreamTarget {
    sink: Option<Box<dyn Sink>>,
    /// The database that the stream has selected.
    db: Option<usize>,
    pub(super) records: Output,
}

impl StreamTarget {
    /// Sends the stream from here on to another sink, or to none, and gives back the old one.
    pub fn replace(&mut self, sink: Option<Box<dyn Sink>>) -> Option<Box<dyn Sink>> {
        self.restart();
        std::mem::replace(&mut self.sink, sink)
    }

    pub fn sink<T: Sink>(&mut self) -> Option<&mut T> {
        let sink: &mut dyn Any = self.sink.as_deref_mut()?;
        sink.downcast_mut()
    }

    /// Makes the stream readable from here on, by selecting its database again.
    pub fn restart(&mut self) {
        self.db = None;
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.sink.is_some()
    }

    #[inline]
    pub(super) fn select(&mut self, db: usize) {
        if self.db.replace(db) != Some(db) {
            Reply::new(&mut self.records, Protocol::Resp2)
                .bulks(["SELECT", itoa::Buffer::new().format(db)]);
        }
    }

    fn drain(&mut self) {
        if let Some(sink) = self.sink.as_mut().filter(|_| !self.records.is_empty()) {
            sink.append(&mut self.records);
            self.records.clear();
        }
    }
}

#[derive(Default)]
pub struct StreamTargets {
    pub aof: StreamTarget,
    pub replicas: StreamTarget,
}

impl StreamTargets {
    pub(super) fn each(&mut self) -> [(Targets, &mut StreamTarget); 2] {
        [(Targets::AOF, &mut self.aof), (Targets::REPLICAS, &mut self.replicas)]
    }

    /// Gives the sinks all that is merged so far.
    pub(super) fn drain(&mut self) {
        self.each().into_iter().for_each(|(_, target)| target.drain());
    }

    pub(super) fn commit(&mut self, frontier: u64) -> Commit {
        self.drain();
        let sinks = self.each().into_iter().filter_map(|(_, target)| target.sink.as_mut());
        sinks.map(|sink| sink.commit(frontier)).max().unwrap_or(Commit::Done)
    }
}

/// Something to do to the targets at one place in the stream.
pub struct Marker {
    pub position: Position,
    pub action: Box<dyn FnOnce(&mut StreamTargets) + Send>,
}
