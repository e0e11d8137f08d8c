//! Entry ids, their order and their text.

use std::fmt;

/// A time in Unix milliseconds, and a sequence number within that millisecond.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub ms: u64,
    pub sequence: u64,
}

impl StreamId {
    /// No entry has this id, so it also stands for "none yet".
    pub const MIN: StreamId = StreamId::new(0, 0);
    pub const MAX: StreamId = StreamId::new(u64::MAX, u64::MAX);

    pub const fn new(ms: u64, sequence: u64) -> Self {
        StreamId { ms, sequence }
    }

    pub fn successor(self) -> Option<StreamId> {
        u128::from(self).checked_add(1).map(StreamId::from)
    }

    pub fn predecessor(self) -> Option<StreamId> {
        u128::from(self).checked_sub(1).map(StreamId::from)
    }

    /// The id as `ms-sequence`.
    pub fn text(self) -> IdText {
        let mut text = IdText { bytes: [0; _], len: 0 };
        let mut digits = itoa::Buffer::new();
        text.push(digits.format(self.ms));
        text.push("-");
        text.push(digits.format(self.sequence));
        text
    }
}

impl From<StreamId> for u128 {
    fn from(id: StreamId) -> u128 {
        u128::from(id.ms) << 64 | u128::from(id.sequence)
    }
}

impl From<u128> for StreamId {
    fn from(bits: u128) -> StreamId {
        StreamId::new((bits >> 64) as u64, bits as u64)
    }
}

impl fmt::Debug for StreamId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.ms, self.sequence)
    }
}

/// An id as text, on the stack.
pub struct IdText {
    /// Room for two numbers of 20 digits and a dash.
    bytes: [u8; 41],
    len: usize,
}

impl IdText {
    fn push(&mut self, piece: &str) {
        self.bytes[self.len..][..piece.len()].copy_from_slice(piece.as_bytes());
        self.len += piece.len();
    }
}

impl AsRef<[u8]> for IdText {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
