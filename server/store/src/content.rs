//! What an entry holds, as it goes in and as it is read.

use crate::{Compressed, Kind, Rope, Text, Value};

/// The longest string that lies in its entry. Longer ones are ropes, which replies share.
pub const INLINE_MAX: usize = 16 * 1024;

/// What a key holds.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    Inline(&'a [u8]),
    Value(&'a Value),
    /// The gate never gives this to a handler that reads a value. Whoever walks a table and needs
    /// more than a type or a length goes through [`crate::Keyspace::with_expanded`].
    Compressed(Compressed<'a>),
}

impl<'a> Content<'a> {
    #[inline]
    pub fn kind(self) -> Kind {
        match self {
            Content::Inline(_) => Kind::String,
            Content::Value(value) => value.kind(),
            Content::Compressed(compressed) => compressed.kind(),
        }
    }

    /// The string, in whichever form it is kept.
    #[inline]
    pub fn text(self) -> Option<Text<'a>> {
        match self {
            Content::Inline(bytes) => Some(bytes.into()),
            Content::Value(Value::String(rope)) => Some(rope.into()),
            Content::Value(_) | Content::Compressed(_) => None,
        }
    }
}

/// What a key is to hold.
pub enum Contents<'a> {
    Bytes(&'a [u8]),
    Value(Value),
}

impl Contents<'_> {
    #[inline]
    pub fn kind(&self) -> Kind {
        match self {
            Contents::Bytes(_) => Kind::String,
            Contents::Value(value) => value.kind(),
        }
    }

    /// When a key with these contents and this deadline is due.
    #[inline(always)]
    pub fn due_ms(&self, deadline_ms: Option<u64>) -> Option<u64> {
        match self {
            Contents::Bytes(_) => deadline_ms,
            Contents::Value(value) => value.due_ms(deadline_ms),
        }
    }

    /// The form in which this is kept.
    #[inline(always)]
    pub(crate) fn settled(self) -> Self {
        match self {
            Contents::Bytes(bytes) if bytes.len() > INLINE_MAX => {
                Contents::Value(Rope::from(bytes).into())
            }
            contents => contents,
        }
    }
}
