//! What the budget of client buffers knows of one connection.

use crate::prelude::*;

/// Under pressure, requests from this size on are received a few at a time.
pub const LARGE_REQUEST_BYTES: usize = 256 * 1024;

/// A count, and since when it has not changed.
#[derive(Default)]
pub struct StallTimer(Option<(u64, u64)>);

impl StallTimer {
    pub fn unchanged_since_ms(&mut self, count: u64, now_ms: u64) -> u64 {
        self.0.take_if(|(known, _)| *known != count);
        self.0.get_or_insert((count, now_ms)).1
    }
}

/// Whether a connection may receive a large request while buffers are short.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ReceivePermit {
    #[default]
    Unneeded,
    /// The last request was large, so the next is received in pieces until its length is known.
    Expected,
    Waiting,
    /// It holds this many bytes of its core's allowance.
    Granted(usize),
}

#[derive(Default)]
pub struct BufferAccount {
    /// Its buffers were large at the last review, so it is reviewed at every flush.
    pub is_large: bool,
    pub charged: Usage,
    pub over_soft_limit_since_ms: Option<u64>,
    pub sends: StallTimer,
    pub receives: StallTimer,
    /// Its next commands wait until it has read more of its replies.
    pub awaits_reader: bool,
    /// It reads no replies, perhaps until it has written its whole pipeline, so receiving goes on.
    pub needs_input_read: bool,
    pub permit: ReceivePermit,
    /// The size of its last batch, until a review takes it.
    pub finished_bytes: usize,
}

impl BufferAccount {
    #[inline]
    pub fn note_finished(&mut self, request_bytes: usize) {
        self.is_large |= request_bytes >= LARGE_REQUEST_BYTES;
        self.finished_bytes = request_bytes;
    }
}
