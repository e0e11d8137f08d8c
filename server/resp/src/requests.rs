//! The arguments of many requests in one buffer, so that a request allocates nothing.

use std::ops::Range;

/// Where one argument lies in its buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

/// A growing list of arguments. A request is a range of it.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub(crate) bytes: Vec<u8>,
    pub(crate) spans: Vec<Span>,
}

impl Requests {
    /// The number of arguments.
    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// The heap bytes reserved.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity() + self.spans.capacity() * size_of::<Span>()
    }

    #[inline]
    pub fn push(&mut self, argument: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(argument);
        self.spans.push(Span { start, end: self.bytes.len() });
    }

    /// Makes room for arguments of this many bytes together.
    pub fn reserve(&mut self, byte_count: usize) {
        self.bytes.reserve_exact(byte_count);
    }

    /// Keeps the first `len` arguments.
    pub fn truncate(&mut self, len: usize) {
        self.spans.truncate(len);
        self.bytes.truncate(self.spans.last().map_or(0, |span| span.end));
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Arguments<'_> {
        Arguments { bytes: &self.bytes, spans: &self.spans[range] }
    }

    pub fn all(&self) -> Arguments<'_> {
        self.slice(0..self.len())
    }
}

impl<A: AsRef<[u8]>> Extend<A> for Requests {
    fn extend<I: IntoIterator<Item = A>>(&mut self, arguments: I) {
        arguments.into_iter().for_each(|argument| self.push(argument.as_ref()));
    }
}

impl<A: AsRef<[u8]>> FromIterator<A> for Requests {
    fn from_iter<I: IntoIterator<Item = A>>(arguments: I) -> Self {
        let mut requests = Requests::default();
        requests.extend(arguments);
        requests
    }
}

/// A run of arguments, and an iterator over them.
#[derive(Clone, Debug, Default)]
pub struct Arguments<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) spans: &'a [Span],
}

impl<'a> Arguments<'a> {
    #[inline]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| &self.bytes[span.start..span.end])
    }

    /// Two at a time, without an odd last one.
    #[inline]
    pub fn pairs(self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {
        let bytes = move |span: &Span| &self.bytes[span.start..span.end];
        self.spans.as_chunks().0.iter().map(move |[first, second]| (bytes(first), bytes(second)))
    }

    /// Takes up to `count` arguments off the front.
    #[inline]
    pub fn split_front(&mut self, count: usize) -> Arguments<'a> {
        let (spans, rest) = self.spans.split_at(count.min(self.spans.len()));
        self.spans = rest;
        Arguments { bytes: self.bytes, spans }
    }
}

impl<'a> Iterator for Arguments<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.spans.split_off_first().map(|span| &self.bytes[span.start..span.end])
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.spans.len(), Some(self.spans.len()))
    }
}

impl ExactSizeIterator for Arguments<'_> {}
