//! Reads a string without regard to whether it is inline or a rope.

use std::borrow::Cow;
use std::ops::{Bound, Range, RangeBounds};

use rondo_resp::{Chunk, Reply};

use super::{CHUNK_BYTES, Rope};
use crate::INLINE_MAX;

/// A view of a string. The default is the empty string.
#[derive(Clone, Copy)]
pub enum Text<'a> {
    Bytes(&'a [u8]),
    Rope(&'a Rope),
}

impl<'a> Text<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Text::Bytes(bytes) => bytes.len(),
            Text::Rope(rope) => rope.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn byte(self, index: usize) -> Option<u8> {
        match self {
            Text::Bytes(bytes) => bytes.get(index),
            Text::Rope(rope) => rope.chunks().get(index / CHUNK_BYTES)?.get(index % CHUNK_BYTES),
        }
        .copied()
    }

    /// The part of `range` that lies within the string, cut at each multiple of [`CHUNK_BYTES`].
    /// No slice is empty.
    pub fn slices<R: RangeBounds<usize>>(
        self,
        range: R,
    ) -> impl DoubleEndedIterator<Item = &'a [u8]> + use<'a, R> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = self.len().min(match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => usize::MAX,
        });
        let numbers =
            if start < end { start / CHUNK_BYTES..end.div_ceil(CHUNK_BYTES) } else { 0..0 };
        numbers.map(move |number| {
            let base = number * CHUNK_BYTES;
            let chunk = match self {
                Text::Bytes(bytes) => &bytes[base..],
                Text::Rope(rope) => &rope.chunks()[number],
            };
            &chunk[start.saturating_sub(base)..CHUNK_BYTES.min(end - base)]
        })
    }

    /// The string in one piece, copied only if it has several chunks.
    #[inline]
    pub fn contiguous(self) -> Cow<'a, [u8]> {
        match self {
            Text::Bytes(bytes) => Cow::Borrowed(bytes),
            Text::Rope(rope) => match rope.chunks() {
                [chunk] => Cow::Borrowed(chunk),
                _ => Cow::Owned(self.slices(..).collect::<Vec<_>>().concat()),
            },
        }
    }

    /// Writes a bulk string, which shares a large rope's chunks.
    #[inline(always)]
    pub fn reply(self, reply: &mut Reply) {
        match self {
            Text::Bytes(bytes) => reply.bulk(bytes),
            Text::Rope(rope) if rope.len() > INLINE_MAX => reply.bulk_chunks(rope.chunks()),
            Text::Rope(_) => reply.bulk(self.contiguous()),
        }
    }

    /// Writes part of the string as a bulk string, which shares the chunks that it covers whole.
    /// `range` lies within the string.
    pub fn reply_range(self, range: Range<usize>, reply: &mut Reply) {
        match self {
            Text::Rope(rope) if !range.is_empty() => {
                let chunks = &rope.chunks()[range.start / CHUNK_BYTES..];
                if range.start / CHUNK_BYTES == (range.end - 1) / CHUNK_BYTES {
                    return reply.bulk(self.slices(range).next().unwrap_or_default());
                }
                let share = |(slice, chunk): (&[u8], &Chunk)| {
                    if slice.len() == chunk.len() { chunk.clone() } else { slice.to_vec().into() }
                };
                reply.bulk_chunks(&self.slices(range).zip(chunks).map(share).collect::<Vec<_>>());
            }
            Text::Rope(_) => reply.bulk(b""),
            Text::Bytes(bytes) => reply.bulk(&bytes[range]),
        }
    }
}

impl Default for Text<'_> {
    fn default() -> Self {
        Text::Bytes(&[])
    }
}

impl<'a> From<&'a [u8]> for Text<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Text::Bytes(bytes)
    }
}

impl<'a> From<&'a Rope> for Text<'a> {
    #[inline]
    fn from(rope: &'a Rope) -> Self {
        Text::Rope(rope)
    }
}

impl PartialEq<&[u8]> for Text<'_> {
    fn eq(&self, bytes: &&[u8]) -> bool {
        self.len() == bytes.len() && self.slices(..).eq(bytes.chunks(CHUNK_BYTES))
    }
}
