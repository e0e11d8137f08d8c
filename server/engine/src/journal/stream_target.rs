//! The ends of the merged stream: the append-only file, the replicas' feed and slot migrations.

use std::any::Any;

use rondo_shard::effects::{BLOCK_BYTES, is_full_block, share_block};

use crate::prelude::*;

/// Whether replies may leave, as far as one sink is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Commit {
    Done,
    /// Rounds that changed something wait for [`crate::Server::release_replies`].
    Failing,
    /// So do the reads of what they changed.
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
    /// What the sink has yet to get, with the full blocks by reference.
    records: Output,
    /// The block that follows those records, while single effects are copied into it.
    open: Output,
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
            Reply::new(&mut self.open, Protocol::Resp2)
                .bulks(["SELECT", itoa::Buffer::new().format(db)]);
        }
    }

    #[inline]
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.open.push(bytes);
    }

    #[inline]
    pub(super) fn push_range(&mut self, frames: &Output, start: Mark, end: Mark) {
        self.open.push_range(frames, start, end);
        if is_full_block(&self.open, frames.own_bytes(start, end).len()) {
            self.end_block();
        }
    }

    pub(super) fn push_block(&mut self, frames: &Output) {
        self.end_block();
        self.records.push_all(frames);
    }

    /// Takes on all that `other` has been given since the two were in step.
    pub(super) fn follow(&mut self, other: &mut StreamTarget) {
        other.end_block();
        self.records.push_all(&other.records);
        self.db = other.db;
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.records.capacity() + self.open.capacity()
    }

    pub(super) fn trim(&mut self, kept_bytes: usize) {
        if self.heap_bytes() > kept_bytes || !self.is_open() {
            (self.records, self.open) = Default::default();
        }
    }

    fn end_block(&mut self) {
        if self.open.is_empty() {
            return;
        }
        if self.records.is_empty() && self.open.len() < BLOCK_BYTES / 2 {
            return std::mem::swap(&mut self.records, &mut self.open);
        }
        let capacity = self.open.capacity();
        share_block(&mut self.open);
        self.records.push_all(&self.open);
        self.open.clear();
        if self.open.capacity() < capacity {
            self.open = Output::with_capacity(BLOCK_BYTES);
        }
    }

    fn is_drained(&self) -> bool {
        self.records.is_empty() && self.open.is_empty()
    }

    fn drain(&mut self) {
        self.end_block();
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
    pub exports: StreamTarget,
}

impl StreamTargets {
    pub(super) fn each(&mut self) -> [(Targets, &mut StreamTarget); 3] {
        let StreamTargets { aof, replicas, exports } = self;
        [(Targets::AOF, aof), (Targets::REPLICAS, replicas), (Targets::EXPORTS, exports)]
    }

    /// Whether the same effects would give the file and the replicas the same bytes, and go
    /// nowhere else.
    pub(super) fn are_in_step(&self) -> bool {
        let is_ready = |target: &StreamTarget| target.is_open() && target.is_drained();
        is_ready(&self.aof)
            && is_ready(&self.replicas)
            && self.aof.db == self.replicas.db
            && !self.exports.is_open()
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
