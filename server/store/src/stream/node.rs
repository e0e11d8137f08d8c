//! A run of consecutive entries, packed into one buffer.
//!
//! The buffer starts with the first entry's field names, which later entries share if they can.
//! Each entry is then:
//!
//! | Part | Form |
//! |---|---|
//! | id | two varints, as the distance from the node's base id |
//! | body | see [`super::entry`], behind a varint of its size and whether it has its own names |
//! | size of the parts above | a varint with its bytes reversed, for walking backwards |
//!
//! Clients can see where nodes end, because an approximate trim removes only whole ones. So a node
//! also counts the entries and bytes that Redis's listpack would hold, in which deleted entries
//! keep their room, and is full when that would be.

use std::ops::Range;

use rondo_resp::number::parse_i64;

use super::StreamId;
use super::entry::{self, Entry, Fields};
use crate::heap::{Mover, arc_bytes, vec_bytes};
use crate::{Limits, varint};

/// The bound on a node whatever the limits say, since a write to a shared node copies all of it.
const MAX_BYTES: usize = 1 << 20;

/// The fields of an entry that is being added. They are walked more than once.
pub trait NewFields<'a>: ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {}

impl<'a, T: ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone> NewFields<'a> for T {}

#[derive(Clone, Default)]
pub struct Node {
    bytes: Vec<u8>,
    names_bytes: usize,
    /// The first and last ids that were added, which may since have been removed.
    base_id: StreamId,
    top_id: StreamId,
    len: usize,
    added_count: usize,
    /// Without the two counts at the listpack's start, whose width varies.
    listpack_bytes: usize,
}

impl Node {
    pub fn new<'a>(id: StreamId, fields: impl NewFields<'a>, capacity: usize) -> Self {
        const FRAME_BYTES: usize = 7;
        let names = fields.clone().map(|(name, _)| name);
        let mut bytes = Vec::with_capacity(capacity);
        entry::push_names(&mut bytes, names.clone());
        let mut node = Node {
            names_bytes: bytes.len(),
            bytes,
            base_id: id,
            top_id: id,
            len: 0,
            added_count: 0,
            listpack_bytes: FRAME_BYTES + listpack_list_bytes(names) + listpack_integer_bytes(0),
        };
        node.push(id, fields);
        if node.used_bytes() > capacity {
            node.shrink();
        }
        node
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn base_id(&self) -> StreamId {
        self.base_id
    }

    pub fn top_id(&self) -> StreamId {
        self.top_id
    }

    pub fn used_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn heap_bytes(&self) -> usize {
        arc_bytes::<Node>() + vec_bytes(&self.bytes)
    }

    pub fn compact(&mut self, mover: &mut Mover) {
        mover.vec(&mut self.bytes);
    }

    pub fn has_room<'a>(&self, fields: impl NewFields<'a>, limits: &Limits) -> bool {
        let max_bytes = match limits.stream_node_max_bytes {
            0 => MAX_BYTES,
            bytes => bytes.min(MAX_BYTES),
        };
        let counts_bytes = listpack_integer_bytes(self.len as i64)
            + listpack_integer_bytes((self.added_count - self.len) as i64);
        let new_bytes: usize = fields.map(|(name, value)| name.len() + value.len()).sum();
        self.listpack_bytes + counts_bytes + new_bytes < max_bytes
            && !(1..=self.added_count).contains(&limits.stream_node_max_entries)
    }

    /// `id` must be above every entry's.
    pub fn push<'a>(&mut self, id: StreamId, fields: impl NewFields<'a>) {
        let names = fields.clone().map(|(name, _)| name);
        let has_own_names = !entry::has_names(&self.bytes, names.clone());
        let start = self.bytes.len();
        let ms_delta = id.ms - self.base_id.ms;
        let sequence_delta = id.sequence - self.sequence_base(ms_delta);
        varint::push(&mut self.bytes, ms_delta);
        varint::push(&mut self.bytes, sequence_delta);

        // The body's size is known only afterwards, and nearly always fits in the byte left here.
        let size_at = self.bytes.len();
        self.bytes.push(0);
        if has_own_names {
            entry::push_names(&mut self.bytes, names);
        }
        fields.clone().for_each(|(_, value)| entry::push_value(&mut self.bytes, value));
        let header = ((self.bytes.len() - size_at - 1) as u64) << 1 | u64::from(has_own_names);
        if varint::size(header) > 1 {
            self.bytes.splice(size_at..size_at, std::iter::repeat_n(0, varint::size(header) - 1));
        }
        varint::write(&mut self.bytes[size_at..], header);

        let end = self.bytes.len();
        varint::push(&mut self.bytes, (end - start) as u64);
        self.bytes[end..].reverse();

        self.listpack_bytes += self.listpack_entry_bytes(id, fields, has_own_names);
        self.top_id = id;
        self.len += 1;
        self.added_count += 1;
    }

    /// Removes the entries at `spans`, which come from [`Cursor::next_span`], in order.
    pub fn remove(&mut self, spans: &[Range<usize>]) {
        let Some(first) = spans.first() else { return };
        let mut end = first.start;
        let next_starts = spans[1..].iter().map(|span| span.start).chain([self.bytes.len()]);
        for (span, next_start) in spans.iter().zip(next_starts) {
            self.bytes.copy_within(span.end..next_start, end);
            end += next_start - span.end;
        }
        self.bytes.truncate(end);
        self.len -= spans.len();
    }

    /// Gives back spare room, if there is enough to be worth a copy.
    pub fn shrink(&mut self) {
        if self.bytes.capacity() - self.bytes.len() > self.bytes.len() / 16 {
            self.bytes.shrink_to_fit();
        }
    }

    pub fn iter(&self) -> Cursor<'_> {
        Cursor { node: self, span: self.names_bytes..self.bytes.len() }
    }

    /// The entries from `id` on.
    pub fn starting_at(&self, id: StreamId) -> Cursor<'_> {
        Cursor { node: self, span: self.offset_of(id)..self.bytes.len() }
    }

    /// The entries up to and including `id`.
    pub fn ending_at(&self, id: StreamId) -> Cursor<'_> {
        let end = id.successor().map_or(self.bytes.len(), |next| self.offset_of(next));
        Cursor { node: self, span: self.names_bytes..end }
    }

    /// Where the first entry at or after `id` starts. The search runs from the end whose id is
    /// nearer, so a reader that keeps up with the writer pays for no old entries.
    fn offset_of(&self, id: StreamId) -> usize {
        let mut cursor = self.iter();
        if u128::from(id) <= u128::from(self.base_id).midpoint(self.top_id.into()) {
            std::iter::from_fn(|| cursor.next_span())
                .find(|(entry_id, _)| *entry_id >= id)
                .map_or(self.bytes.len(), |(_, span)| span.start)
        } else {
            std::iter::from_fn(|| cursor.next_back_span())
                .find(|(entry_id, _)| *entry_id < id)
                .map_or(self.names_bytes, |(_, span)| span.end)
        }
    }

    /// Sequence numbers restart in each millisecond, so only the first one's are relative.
    #[inline]
    fn sequence_base(&self, ms_delta: u64) -> u64 {
        if ms_delta == 0 { self.base_id.sequence } else { 0 }
    }

    #[inline]
    fn take_id(&self, source: &mut &[u8]) -> StreamId {
        let ms_delta = varint::take(source);
        let sequence = self.sequence_base(ms_delta) + varint::take(source);
        StreamId::new(self.base_id.ms + ms_delta, sequence)
    }

    #[inline]
    fn entry_at(&self, offset: usize) -> Entry<'_> {
        let mut rest = &self.bytes[offset..];
        let id = self.take_id(&mut rest);
        let fields = match varint::take(&mut rest) & 1 {
            0 => Fields::new(&self.bytes, rest),
            _ => Fields::with_own_names(rest),
        };
        Entry { id, fields }
    }

    /// Redis stores flags, two deltas, any names, the values, and the number of those elements.
    fn listpack_entry_bytes<'a>(
        &self,
        id: StreamId,
        fields: impl NewFields<'a>,
        has_own_names: bool,
    ) -> usize {
        let (name_count, names_bytes) = match has_own_names {
            true => (fields.len() + 1, listpack_list_bytes(fields.clone().map(|(name, _)| name))),
            false => (0, 0),
        };
        let integers = [
            0,
            id.ms.wrapping_sub(self.base_id.ms) as i64,
            id.sequence.wrapping_sub(self.base_id.sequence) as i64,
            (3 + name_count + fields.len()) as i64,
        ];
        names_bytes
            + integers.into_iter().map(listpack_integer_bytes).sum::<usize>()
            + fields.map(|(_, value)| listpack_element_bytes(value)).sum::<usize>()
    }
}

/// Walks a node's entries from either end.
#[derive(Clone)]
pub struct Cursor<'a> {
    node: &'a Node,
    span: Range<usize>,
}

impl Cursor<'_> {
    /// The next entry's id, and its place in the node.
    #[inline]
    pub fn next_span(&mut self) -> Option<(StreamId, Range<usize>)> {
        if self.span.is_empty() {
            return None;
        }
        let start = self.span.start;
        let mut rest = &self.node.bytes[start..];
        let id = self.node.take_id(&mut rest);
        let body_bytes = (varint::take(&mut rest) >> 1) as usize;
        let size = self.node.bytes.len() - rest.len() - start + body_bytes;
        self.span.start += size + varint::size(size as u64);
        Some((id, start..self.span.start))
    }

    #[inline]
    fn next_back_span(&mut self) -> Option<(StreamId, Range<usize>)> {
        let end = self.span.end;
        let mut size = 0;
        for (index, byte) in self.node.bytes[self.span.clone()].iter().rev().enumerate() {
            size |= usize::from(byte & 0x7f) << (7 * index);
            if byte & 0x80 == 0 {
                self.span.end -= size + index + 1;
                let id = self.node.take_id(&mut &self.node.bytes[self.span.end..]);
                return Some((id, self.span.end..end));
            }
        }
        None
    }
}

impl<'a> Iterator for Cursor<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        self.next_span().map(|(_, span)| self.node.entry_at(span.start))
    }
}

impl<'a> DoubleEndedIterator for Cursor<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<Entry<'a>> {
        self.next_back_span().map(|(_, span)| self.node.entry_at(span.start))
    }
}

/// The bytes of a count followed by that many elements.
fn listpack_list_bytes<'a>(elements: impl ExactSizeIterator<Item = &'a [u8]>) -> usize {
    listpack_integer_bytes(elements.len() as i64)
        + elements.map(listpack_element_bytes).sum::<usize>()
}

fn listpack_element_bytes(element: &[u8]) -> usize {
    if let Some(integer) = parse_i64(element) {
        return listpack_integer_bytes(integer);
    }
    let size = match element.len() {
        len @ ..64 => 1 + len,
        len @ ..4096 => 2 + len,
        len => 5 + len,
    };
    size + varint::size(size as u64)
}

fn listpack_integer_bytes(integer: i64) -> usize {
    match integer {
        0..128 => 2,
        -0x1000..0x1000 => 3,
        -0x8000..0x8000 => 4,
        -0x80_0000..0x80_0000 => 5,
        -0x8000_0000..0x8000_0000 => 6,
        _ => 10,
    }
}
