//! The arguments of many requests, so that a request allocates nothing. Short input is copied into
//! one buffer. Long input stays in the buffer that it was received into, which is then shared.

use std::ops::Range;

use crate::Chunk;
use crate::chunked::ChunkedArgument;

const BUFFER_SHIFT: u32 = 48;
/// A span that starts this far on, outside any buffer, numbers a chunked argument. So the check of
/// its bounds is all that other arguments pay.
const FIRST_CHUNKED: usize = 1 << BUFFER_SHIFT;

/// Where one argument lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: usize,
    /// The top bits number the shared buffers from 1, and are 0 for the requests' own.
    pub end: usize,
}

impl Span {
    /// `origin` is the empty span at the place that this one was counted from.
    #[inline(always)]
    pub fn counted_from(self, origin: Span) -> Span {
        Span { start: origin.start + self.start, end: origin.end + self.end }
    }

    #[inline(always)]
    fn buffer(self) -> usize {
        self.end >> BUFFER_SHIFT
    }

    #[inline(always)]
    fn read<'a>(self, buffer: &'a [u8], requests: Option<&'a Requests>) -> &'a [u8] {
        #[cold]
        #[inline(never)]
        fn join(span: Span, requests: Option<&Requests>) -> &[u8] {
            span.chunked(requests).expect("a span lies in its buffer or in chunks").contiguous()
        }
        buffer.get(self.range()).unwrap_or_else(|| join(self, requests))
    }

    #[inline(always)]
    fn chunked(self, requests: Option<&Requests>) -> Option<&ChunkedArgument> {
        let number = self.start.checked_sub(FIRST_CHUNKED)?;
        requests?.chunked.get(number)
    }

    #[inline(always)]
    fn range(self) -> Range<usize> {
        self.start..self.end & ((1 << BUFFER_SHIFT) - 1)
    }
}

/// A growing list of arguments. A request is a range of it.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    bytes: Vec<u8>,
    pub(crate) spans: Vec<Span>,
    shared: Vec<Chunk>,
    chunked: Vec<ChunkedArgument>,
    /// How much of the shared buffers and the chunks holds arguments.
    shared_bytes: usize,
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
        self.bytes.len() + self.shared_bytes
    }

    /// No request in here has more [`Arguments::request_bytes`] than this.
    #[inline]
    pub fn request_bytes_bound(&self) -> usize {
        const FRAMING_BYTES_MAX: usize = 16;
        self.byte_len() + (self.len() + 1) * FRAMING_BYTES_MAX
    }

    /// The heap bytes reserved.
    pub fn capacity(&self) -> usize {
        let shared = self.shared.iter().map(|buffer| buffer.capacity());
        let shared_bytes: usize =
            shared.chain(self.chunked.iter().map(ChunkedArgument::capacity)).sum();
        self.bytes.capacity() + self.spans.capacity() * size_of::<Span>() + shared_bytes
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

    /// Takes back the last request, which starts with argument `len`.
    pub fn truncate(&mut self, len: usize) {
        if let Some(first) = self.spans.drain(len..).next().filter(|first| first.buffer() == 0) {
            self.bytes.truncate(first.start);
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
        self.shared.clear();
        self.chunked.clear();
        self.shared_bytes = 0;
    }

    /// Empties it, and gives the buffers that it shared.
    pub fn drain_shared(&mut self) -> impl Iterator<Item = Chunk> {
        self.spans.clear();
        self.chunked.clear();
        self.shared.drain(..)
    }

    /// From now on, requests that are parsed from `buffer` are not copied.
    pub fn share(&mut self, buffer: &Chunk) {
        debug_assert!(self.shared.len() < usize::MAX >> BUFFER_SHIFT);
        self.shared.push(Chunk::clone(buffer));
    }

    /// Undoes the last [`Requests::share`], which came before argument `first`. `read` is the part
    /// of that buffer that holds requests, and is copied after all.
    pub fn unshare(&mut self, first: usize, read: Range<usize>) {
        let number = self.shared.len();
        let Some(buffer) = self.shared.pop() else { return };
        let base = self.bytes.len();
        self.bytes.extend_from_slice(&buffer[read.clone()]);
        self.shared_bytes = self.shared_bytes.saturating_sub(read.len());
        for span in self.spans[first..].iter_mut().filter(|span| span.buffer() == number) {
            let Range { start, end } = span.range();
            *span = Span { start: start - read.start + base, end: end - read.start + base };
        }
    }

    /// Makes `chunks` the content of an argument that is not its request's first.
    pub fn attach(&mut self, index: usize, chunks: Vec<Chunk>) {
        let argument = ChunkedArgument::new(chunks);
        self.spans[index] = Span { start: FIRST_CHUNKED + self.chunked.len(), end: 0 };
        self.shared_bytes += argument.byte_len();
        self.chunked.push(argument);
    }

    /// Keeps the requests that `input` starts with, whose spans are those from `first_span` on and
    /// are counted from the start of `input`.
    #[inline(always)]
    pub(crate) fn keep(&mut self, input: &[u8], first_span: usize) {
        let origin = match self.shared.last() {
            Some(buffer) if buffer.as_ptr_range().contains(&input.as_ptr()) => {
                self.shared_bytes += input.len();
                let start = input.as_ptr().addr() - buffer.as_ptr().addr();
                Span { start, end: start | self.shared.len() << BUFFER_SHIFT }
            }
            _ => {
                let start = self.bytes.len();
                self.bytes.extend_from_slice(input);
                Span { start, end: start }
            }
        };
        self.spans[first_span..].iter_mut().for_each(|span| *span = span.counted_from(origin));
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        self.spans.get(index).map(|span| span.read(self.buffer_of(*span), Some(self)))
    }

    /// `range` lies within one request.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Arguments<'_> {
        let spans = &self.spans[range];
        let bytes = spans.first().map_or(&[][..], |first| self.buffer_of(*first));
        Arguments { bytes, spans, requests: Some(self) }
    }

    /// One request by itself. A long one that lies in a shared buffer is not copied.
    pub fn excerpt(&self, request: Range<usize>) -> Requests {
        const COPIED_BYTES_MAX: usize = 64 << 10;
        let (arguments, spans) = (self.slice(request.clone()), &self.spans[request]);
        let shared_bytes = arguments.clone().map(<[u8]>::len).sum();
        let buffer =
            spans.first().and_then(|first| self.shared.get(first.buffer().wrapping_sub(1)));
        let Some(buffer) = buffer.filter(|_| shared_bytes > COPIED_BYTES_MAX) else {
            return arguments.collect();
        };
        let renumbered = |span: &Span| Span { end: span.range().end | 1 << BUFFER_SHIFT, ..*span };
        let (spans, shared) = (spans.iter().map(renumbered).collect(), vec![Chunk::clone(buffer)]);
        Requests { spans, shared, shared_bytes, ..Requests::default() }
    }

    /// For a list that lies in one buffer.
    pub fn all(&self) -> Arguments<'_> {
        debug_assert!(
            self.shared.len() + usize::from(!self.bytes.is_empty()) <= 1,
            "a run of arguments lies in one buffer"
        );
        self.slice(0..self.len())
    }

    #[inline(always)]
    fn buffer_of(&self, span: Span) -> &[u8] {
        self.shared.get(span.buffer().wrapping_sub(1)).map_or(&self.bytes, |buffer| buffer)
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
    /// Where its chunked arguments are.
    pub(crate) requests: Option<&'a Requests>,
}

impl<'a> Arguments<'a> {
    #[inline]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| span.read(self.bytes, self.requests))
    }

    /// Takes the next argument if it was received in chunks.
    #[inline]
    pub fn next_chunks(&mut self) -> Option<&'a [Chunk]> {
        let argument = self.spans.first()?.chunked(self.requests)?;
        self.spans = &self.spans[1..];
        Some(argument.chunks())
    }

    /// The start of each argument, which has `least_bytes` or more unless it is the whole, and the
    /// whole's length. So one that was received in chunks does not have to be joined.
    pub fn heads(self, least_bytes: usize) -> impl Iterator<Item = (&'a [u8], usize)> + Clone {
        self.spans.iter().map(move |span| match span.chunked(self.requests) {
            Some(argument) if argument.chunks()[0].len() >= least_bytes => {
                (&argument.chunks()[0][..], argument.byte_len())
            }
            _ => {
                let whole = span.read(self.bytes, self.requests);
                (whole, whole.len())
            }
        })
    }

    /// Their length as bulk strings.
    pub fn bulk_bytes(&self) -> usize {
        self.clone().heads(0).map(|(_, len)| header_bytes(len) + len + 2).sum()
    }

    /// Their length as a request, which is an array of bulk strings.
    pub fn request_bytes(&self) -> usize {
        header_bytes(self.len()) + self.bulk_bytes()
    }

    /// Two at a time, without an odd last one.
    #[inline]
    pub fn pairs(self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {
        let bytes = move |span: &Span| span.read(self.bytes, self.requests);
        self.spans.as_chunks().0.iter().map(move |[first, second]| (bytes(first), bytes(second)))
    }

    /// Takes up to `count` arguments off the front.
    #[inline]
    pub fn split_front(&mut self, count: usize) -> Arguments<'a> {
        let (spans, rest) = self.spans.split_at(count.min(self.spans.len()));
        self.spans = rest;
        Arguments { spans, ..*self }
    }
}

/// A header has a type byte, a number and a line break.
fn header_bytes(number: usize) -> usize {
    4 + number.max(1).ilog10() as usize
}

impl<'a> Iterator for Arguments<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.spans.split_off_first().map(|span| span.read(self.bytes, self.requests))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.spans.len(), Some(self.spans.len()))
    }
}

impl ExactSizeIterator for Arguments<'_> {}
