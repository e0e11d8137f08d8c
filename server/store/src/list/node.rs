//! A bounded run of list elements in one allocation, with room to grow at both ends.
//!
//! ```text
//! header | front gap | link payload | link payload | ... | back gap
//! ```
//!
//! A *link* is the exclusive or of an element's tag and its predecessor's, as in an XOR-linked
//! list. Whoever knows one tag can work out the next in either direction, so one byte for each
//! element does the work of a listpack's two. The header holds the last tag.
//!
//! The gaps start at an eighth of the node or less. With them a push or a pop seldom moves another
//! element, and an edit in the middle moves only the shorter side.

use std::ops::Range;

use super::End;
use super::element::{Element, payload_size};
use crate::heap::{DataScope, Mover, block_bytes, roomy_bytes};

const HEADER_BYTES: usize = 11;
/// The largest allocation that has gaps. Only a node of one element is larger.
pub const MAX_NODE_BYTES: usize = 1 << 16;

#[derive(Clone, Default)]
pub struct Node(Box<[u8]>);

#[derive(Clone, Copy, Default)]
struct Header {
    front_gap: u16,
    back_gap: u16,
    len: u16,
    listpack_bytes: u32,
    last_tag: u8,
}

/// A place between two elements. It stays valid through edits behind it.
#[derive(Clone, Copy, Default)]
struct Cursor {
    offset: usize,
    tag_before: u8,
}

/// Reads elements from a place in a node, in either direction.
#[derive(Clone, Default)]
pub struct Reader<'a> {
    content: &'a [u8],
    cursor: Cursor,
}

impl<'a> Reader<'a> {
    /// Reads the next element on the way from `from` to the other end.
    #[inline]
    pub fn next(&mut self, from: End) -> Option<Element<'a>> {
        self.step(from).map(|(tag, payload)| Element::read(tag, payload))
    }

    #[inline(always)]
    fn step(&mut self, from: End) -> Option<(u8, &'a [u8])> {
        let Cursor { offset, tag_before } = self.cursor;
        match from {
            End::Front => {
                let (link, rest) = self.content.get(offset..)?.split_first()?;
                let tag = link ^ tag_before;
                let size = payload_size(tag, |width| &rest[..width]);
                self.cursor = Cursor { offset: offset + 1 + size, tag_before: tag };
                Some((tag, &rest[..size]))
            }
            End::Back if offset == 0 => None,
            End::Back => {
                let size = payload_size(tag_before, |width| &self.content[offset - width..offset]);
                let start = offset - size - 1;
                self.cursor =
                    Cursor { offset: start, tag_before: self.content[start] ^ tag_before };
                Some((tag_before, &self.content[start + 1..offset]))
            }
        }
    }
}

impl Node {
    #[inline]
    pub fn block(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.header().len.into()
    }

    /// The bytes in use, the header's included.
    #[inline]
    pub fn size(&self) -> usize {
        HEADER_BYTES + self.content().len()
    }

    /// The size of a node that holds the elements of this one and of `other`.
    pub fn joined_size(&self, other: &Node) -> usize {
        self.size() + other.content().len()
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        block_bytes(self.0.len())
    }

    pub fn compact(&mut self, mover: &mut Mover) {
        mover.slice(&mut self.0);
    }

    /// The size of a Redis listpack with the same elements.
    #[inline]
    pub fn listpack_bytes(&self) -> usize {
        const FRAME_BYTES: usize = 7;
        FRAME_BYTES + self.header().listpack_bytes as usize
    }

    /// A reader that stands at `end`.
    #[inline]
    pub fn reader(&self, end: End) -> Reader<'_> {
        let content = self.content();
        let cursor = match end {
            End::Front => Cursor::default(),
            End::Back => Cursor { offset: content.len(), tag_before: self.header().last_tag },
        };
        Reader { content, cursor }
    }

    /// A reader that stands before the element at `index`, having come from the nearer end.
    #[inline]
    pub fn seek(&self, index: usize) -> Reader<'_> {
        let after = self.len() - index;
        let (from, steps) = if index <= after { (End::Front, index) } else { (End::Back, after) };
        let mut reader = self.reader(from);
        for _ in 0..steps {
            reader.step(from);
        }
        reader
    }

    #[inline]
    pub fn push(&mut self, end: End, element: Element) {
        self.splice(self.reader(end).cursor, 0, Some(element));
    }

    /// Puts `element`, if there is one, in place of the elements at `range`.
    #[inline]
    pub fn replace(&mut self, range: Range<usize>, element: Option<Element>) {
        self.splice(self.seek(range.start).cursor, range.len(), element);
    }

    /// Removes `count` elements at `end`.
    #[inline]
    pub fn remove_end(&mut self, end: End, count: usize) {
        self.replace(end.span(count, self.len()), None);
    }

    pub fn contains(&self, needle: Element, from: End) -> bool {
        self.find(self.reader(from).cursor, from, needle).is_some()
    }

    /// Removes the first `max_count` elements that equal `needle`, and says how many there were.
    pub fn remove_equal(&mut self, needle: Element, from: End, max_count: usize) -> usize {
        let mut cursor = self.reader(from).cursor;
        let mut count = 0;
        while count < max_count
            && let Some(found) = self.find(cursor, from, needle)
        {
            self.splice(found, 1, None);
            cursor = found;
            count += 1;
        }
        count
    }

    /// Adds the elements of `other` at the back.
    pub fn append(&mut self, other: &Node) {
        let (addition, end) = (other.header(), self.content().len());
        let mut header = self.resize_span(end..end, other.content().len());
        let content = self.content_mut(header);
        content[end..].copy_from_slice(other.content());
        if let Some(link) = content.get_mut(end) {
            *link ^= header.last_tag;
            header.last_tag = addition.last_tag;
        }
        header.len += addition.len;
        header.listpack_bytes += addition.listpack_bytes;
        self.set_header(header);
    }

    /// The place before the first match on the way from `cursor`.
    fn find(&self, cursor: Cursor, from: End, needle: Element) -> Option<Cursor> {
        let mut reader = Reader { content: self.content(), cursor };
        let needle_tag = needle.tag();
        loop {
            let before_step = reader.cursor;
            let (tag, payload) = reader.step(from)?;
            if tag == needle_tag && Element::read(tag, payload) == needle {
                return Some(if from == End::Front { before_step } else { reader.cursor });
            }
        }
    }

    #[inline]
    fn splice(&mut self, at: Cursor, count: usize, element: Option<Element>) {
        if count == self.len() {
            *self = Node::default();
            if let Some(element) = element {
                self.edit(at, 0, Some(element));
            }
        } else {
            self.edit(at, count, element);
        }
    }

    #[inline]
    fn edit(&mut self, at: Cursor, count: usize, element: Option<Element>) {
        let mut reader = Reader { content: self.content(), cursor: at };
        let removed = std::iter::from_fn(|| reader.next(End::Front)).take(count);
        let removed_listpack_bytes: u32 = removed.map(Element::listpack_bytes).sum();
        let old_end = reader.cursor;

        let size = element.map_or(0, Element::size);
        let mut header = self.resize_span(at.offset..old_end.offset, size);
        header.len -= count as u16;
        header.listpack_bytes -= removed_listpack_bytes;
        let (entry, rest) = self.content_mut(header)[at.offset..].split_at_mut(size);
        let mut tag = at.tag_before;
        if let Some(element) = element {
            tag = element.tag();
            entry[0] = at.tag_before ^ tag;
            element.write(&mut entry[1..]);
            header.len += 1;
            header.listpack_bytes += element.listpack_bytes();
        }
        match rest.first_mut() {
            Some(link) => *link ^= old_end.tag_before ^ tag,
            None => header.last_tag = tag,
        }
        self.set_header(header);
    }

    /// Makes the content at `span` into `size` bytes of any value. Returns the header with its
    /// new gaps, for the caller to finish and store.
    #[inline]
    fn resize_span(&mut self, span: Range<usize>, size: usize) -> Header {
        let mut header = self.header();
        let old = self.content_range(header);
        let (before, after) = (old.start..old.start + span.start, old.start + span.end..old.end);
        let side = if before.len() < after.len() { End::Front } else { End::Back };
        let gap = match side {
            End::Front => &mut header.front_gap,
            End::Back => &mut header.back_gap,
        };
        let needed = HEADER_BYTES + before.len() + size + after.len();
        match (usize::from(*gap) + span.len()).checked_sub(size) {
            Some(new_gap) if needed >= self.0.len() / 2 && !self.0.is_empty() => {
                *gap = new_gap as u16;
                match side {
                    End::Front if before.is_empty() => {}
                    End::Back if after.is_empty() => {}
                    End::Front => self.0.copy_within(before, HEADER_BYTES + new_gap),
                    End::Back => self.0.copy_within(after, before.end + size),
                }
                header
            }
            _ if (needed + needed / 32..=(2 * needed).min(MAX_NODE_BYTES))
                .contains(&self.0.len()) =>
            {
                self.slide(before, size, after, side)
            }
            _ => self.reallocate(before, size, after, side),
        }
    }

    /// Moves `before` and `after`, `size` bytes apart, so that most of the node's room lies at
    /// `side`. A list of fixed length, such as a feed, gains at one end what it loses at the other.
    fn slide(
        &mut self,
        before: Range<usize>,
        size: usize,
        after: Range<usize>,
        side: End,
    ) -> Header {
        let spare = self.0.len() - (HEADER_BYTES + before.len() + size + after.len());
        let front_gap = if side == End::Front { spare - spare / 8 } else { spare / 8 };
        let start = HEADER_BYTES + front_gap;
        let mut moves = [(after, start + before.len() + size), (before, start)];
        if start < moves[1].0.start {
            moves.reverse();
        }
        moves.into_iter().for_each(|(span, to)| self.0.copy_within(span, to));
        Header {
            front_gap: front_gap as u16,
            back_gap: (spare - front_gap) as u16,
            ..self.header()
        }
    }

    /// Moves `before` and `after`, `size` bytes apart, to an allocation that suits them.
    #[cold]
    fn reallocate(
        &mut self,
        before: Range<usize>,
        size: usize,
        after: Range<usize>,
        side: End,
    ) -> Header {
        let _data = DataScope::enter();
        let needed = HEADER_BYTES + before.len() + size + after.len();
        // A node with room only at its other end serves a queue. It gets a margin at both, or it
        // would come back here after every few pushes.
        let is_queue = (self.0.len() / 2..=self.0.len()).contains(&needed);
        let capacity = roomy_bytes(needed + if is_queue { needed / 16 } else { 0 })
            .min(MAX_NODE_BYTES)
            .max(needed);
        let spare = capacity - needed;
        let front_gap = match side {
            _ if is_queue => spare / 2,
            End::Front => spare,
            End::Back => 0,
        };
        let mut bytes = Vec::with_capacity(capacity);
        bytes.resize(HEADER_BYTES + front_gap, 0);
        bytes.extend_from_slice(&self.0[before]);
        bytes.resize(bytes.len() + size, 0);
        bytes.extend_from_slice(&self.0[after]);
        bytes.resize(capacity, 0);
        let header = self.header();
        self.0 = bytes.into_boxed_slice();
        Header { front_gap: front_gap as u16, back_gap: (spare - front_gap) as u16, ..header }
    }

    #[inline]
    fn content_range(&self, header: Header) -> Range<usize> {
        let end = self.0.len() - usize::from(header.back_gap);
        (HEADER_BYTES + usize::from(header.front_gap)).min(end)..end
    }

    #[inline]
    fn content(&self) -> &[u8] {
        &self.0[self.content_range(self.header())]
    }

    #[inline]
    fn content_mut(&mut self, header: Header) -> &mut [u8] {
        let range = self.content_range(header);
        &mut self.0[range]
    }

    #[inline]
    fn header(&self) -> Header {
        let Some(bytes) = self.0.first_chunk::<HEADER_BYTES>() else { return Header::default() };
        let word = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
        Header {
            front_gap: word(0),
            back_gap: word(2),
            len: word(4),
            listpack_bytes: u32::from_le_bytes([bytes[6], bytes[7], bytes[8], bytes[9]]),
            last_tag: bytes[10],
        }
    }

    #[inline]
    fn set_header(&mut self, header: Header) {
        let bytes = &mut self.0[..HEADER_BYTES];
        bytes[0..2].copy_from_slice(&header.front_gap.to_le_bytes());
        bytes[2..4].copy_from_slice(&header.back_gap.to_le_bytes());
        bytes[4..6].copy_from_slice(&header.len.to_le_bytes());
        bytes[6..10].copy_from_slice(&header.listpack_bytes.to_le_bytes());
        bytes[10] = header.last_tag;
    }
}
