//! Bytes on their way to a client. Large strings are held by reference, never copied.

use std::borrow::Cow;
use std::sync::Arc;

/// A bounded piece of a large string, shared between the store and the replies that quote it.
pub type Chunk = Arc<Vec<u8>>;

/// A place in an [`Output`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    bytes: usize,
    chunks: usize,
}

impl Mark {
    /// The place `count` bytes further on, where no shared chunk lies between.
    #[must_use]
    pub fn skip(self, count: usize) -> Mark {
        Mark { bytes: self.bytes + count, ..self }
    }
}

/// An output with a [`Drain`] hands over its bytes in blocks of about this size.
const BLOCK_BYTES: usize = 128 << 10;

/// Takes the blocks of a long reply as it is made, and returns whether more are wanted.
#[derive(Clone)]
pub struct Drain(Arc<Box<dyn Fn(Output) -> bool + Send + Sync>>);

impl Drain {
    pub fn new(take: impl Fn(Output) -> bool + Send + Sync + 'static) -> Self {
        Drain(Arc::new(Box::new(take)))
    }
}

impl std::fmt::Debug for Drain {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Drain")
    }
}

/// A byte buffer with shared chunks spliced in.
#[derive(Clone, Debug)]
pub struct Output {
    bytes: Vec<u8>,
    /// Each chunk comes just before the byte at its offset.
    chunks: Vec<(usize, Chunk)>,
    chunk_bytes: usize,
    /// The length that `bytes` may not grow past, or 0 once something was dropped for that.
    ceiling_bytes: usize,
    drain: Option<Drain>,
}

const SPLICE_BYTES: usize = size_of::<(usize, Chunk)>();

impl Default for Output {
    #[inline]
    fn default() -> Self {
        Output {
            bytes: Vec::new(),
            chunks: Vec::new(),
            chunk_bytes: 0,
            ceiling_bytes: usize::MAX,
            drain: None,
        }
    }
}

impl Output {
    /// An output that keeps no more than a block, unless [`Output::stop_draining`] is called.
    pub fn drained_by(drain: Drain) -> Self {
        Output { drain: Some(drain), ..Output::default() }
    }

    #[inline]
    pub fn is_drained(&self) -> bool {
        self.drain.is_some()
    }

    /// Keeps all that follows, so that marks stay valid.
    #[inline]
    pub fn stop_draining(&mut self) {
        self.drain = None;
    }

    /// What the drain has not taken, unless something was dropped.
    pub fn take_rest(mut self) -> Option<Output> {
        self.stop_draining();
        (!self.lift_limit()).then_some(self)
    }

    pub fn with_capacity(byte_count: usize) -> Output {
        Output { bytes: Vec::with_capacity(byte_count), ..Output::default() }
    }

    /// Turns a buffer without chunks into one chunk, so that its copies share the bytes. Its marks
    /// are then void.
    pub fn share(&mut self) {
        if self.chunks.is_empty() {
            let chunk = Chunk::from(std::mem::take(&mut self.bytes));
            self.push_chunk(&chunk);
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() + self.chunk_bytes
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that this buffer has reserved for itself.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.bytes.capacity() + self.chunks.capacity() * SPLICE_BYTES
    }

    /// Without one it is empty, and can be replaced.
    /// The memory taken by what follows `mark`, without the chunks that it shares.
    pub fn private_bytes_since(&self, mark: Mark) -> usize {
        self.bytes.len() - mark.bytes + (self.chunks.len() - mark.chunks) * SPLICE_BYTES
    }

    /// Drops whatever would make the buffer grow by more than about `byte_count`, until
    /// [`Output::lift_limit`]. It is checked only when memory has to be allocated.
    #[inline]
    pub fn limit_growth(&mut self, byte_count: usize) {
        self.ceiling_bytes = self.bytes.len().saturating_add(byte_count);
    }

    /// Whether the limit has dropped anything. The caller then has to truncate what it wrote.
    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.ceiling_bytes == 0
    }

    /// Returns [`Output::has_overflowed`].
    #[inline]
    pub fn lift_limit(&mut self) -> bool {
        std::mem::replace(&mut self.ceiling_bytes, usize::MAX) == 0
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        if bytes.len() <= self.bytes.capacity() - self.bytes.len() {
            self.bytes.extend_from_slice(bytes);
        } else {
            self.grow_and_push(bytes);
        }
    }

    #[cold]
    #[inline(never)]
    fn grow_and_push(&mut self, mut bytes: &[u8]) {
        const LEAST_BYTES: usize = 32;
        if self.is_drained() {
            bytes = self.drain_blocks(bytes);
            if bytes.len() <= self.bytes.capacity() - self.bytes.len() {
                return self.bytes.extend_from_slice(bytes);
            }
        }
        let (len, capacity) = (self.bytes.len(), self.bytes.capacity());
        if len + bytes.len() > self.ceiling_bytes {
            return self.ceiling_bytes = 0;
        }
        let ample = (capacity * 2).min(self.ceiling_bytes).max(capacity + capacity / 8);
        // The extra bytes leave room for the `\r\n` that follows a long string.
        self.bytes.reserve_exact((ample - len).max(bytes.len() + LEAST_BYTES));
        self.bytes.extend_from_slice(bytes);
    }

    /// Hands over as many blocks as `bytes` fill, and returns the rest of them.
    fn drain_blocks<'b>(&mut self, mut bytes: &'b [u8]) -> &'b [u8] {
        while self.bytes.len() + bytes.len() > BLOCK_BYTES && !self.has_overflowed() {
            let (head, rest) = bytes.split_at(BLOCK_BYTES.saturating_sub(self.bytes.len()));
            self.bytes.extend_from_slice(head);
            let (drain, ceiling_bytes) = (self.drain.take(), self.ceiling_bytes);
            let block = std::mem::take(self);
            let is_wanted = drain.as_ref().is_some_and(|drain| drain.0(block));
            (self.drain, self.ceiling_bytes) = (drain, if is_wanted { ceiling_bytes } else { 0 });
            self.bytes.reserve_exact(BLOCK_BYTES);
            bytes = rest;
        }
        bytes
    }

    pub fn push_chunk(&mut self, chunk: &Chunk) {
        if self.chunks.len() * SPLICE_BYTES >= self.ceiling_bytes {
            return self.ceiling_bytes = 0;
        }
        self.chunk_bytes += chunk.len();
        self.chunks.push((self.bytes.len(), Arc::clone(chunk)));
    }

    /// The current end.
    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { bytes: self.bytes.len(), chunks: self.chunks.len() }
    }

    /// Drops all that follows `mark`.
    #[inline]
    pub fn truncate(&mut self, mark: Mark) {
        self.bytes.truncate(mark.bytes);
        if self.chunks.len() > mark.chunks {
            self.truncate_chunks(mark.chunks);
        }
    }

    #[cold]
    fn truncate_chunks(&mut self, count: usize) {
        for (_, chunk) in self.chunks.drain(count..) {
            self.chunk_bytes -= chunk.len();
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.truncate(Mark::default());
    }

    /// Puts `bytes` at `mark`, ahead of all that was written since.
    pub fn insert(&mut self, mark: Mark, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.bytes[mark.bytes..].rotate_right(bytes.len());
        for (offset, _) in &mut self.chunks[mark.chunks..] {
            *offset += bytes.len();
        }
    }

    /// Overwrites the byte at `mark`.
    #[inline]
    pub fn set_byte(&mut self, mark: Mark, byte: u8) {
        if !self.has_overflowed() {
            self.bytes[mark.bytes] = byte;
        }
    }

    /// Appends the bytes of `source` between two of its marks.
    #[inline]
    pub fn push_range(&mut self, source: &Output, start: Mark, end: Mark) {
        if start.chunks != end.chunks {
            for (offset, chunk) in &source.chunks[start.chunks..end.chunks] {
                self.chunk_bytes += chunk.len();
                self.chunks.push((self.bytes.len() + offset - start.bytes, Arc::clone(chunk)));
            }
        }
        self.push(&source.bytes[start.bytes..end.bytes]);
    }

    /// Appends all of `source`.
    pub fn push_all(&mut self, source: &Output) {
        self.push_range(source, Mark::default(), source.mark());
    }

    pub fn len_between(&self, start: Mark, end: Mark) -> usize {
        let chunks = self.chunks[start.chunks..end.chunks].iter();
        end.bytes - start.bytes + chunks.map(|(_, chunk)| chunk.len()).sum::<usize>()
    }

    /// The bytes between two marks without the shared chunks: enough to read a reply's first line.
    pub fn own_bytes(&self, start: Mark, end: Mark) -> &[u8] {
        &self.bytes[start.bytes..end.bytes]
    }

    /// The whole content, as runs of its own bytes, each with the chunk that follows it.
    pub fn pieces(&self) -> impl Iterator<Item = (&[u8], Option<&Chunk>)> {
        let mut start = 0;
        let rest = &self.bytes[self.chunks.last().map_or(0, |(offset, _)| *offset)..];
        self.chunks
            .iter()
            .map(move |(offset, chunk)| {
                (&self.bytes[std::mem::replace(&mut start, *offset)..*offset], Some(chunk))
            })
            .chain([(rest, None)])
    }

    /// The whole content as consecutive slices, none of them empty.
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces()
            .flat_map(|(bytes, chunk)| [bytes, chunk.map_or(&[], |chunk| chunk.as_slice())])
            .filter(|slice| !slice.is_empty())
    }

    /// The whole content in one piece, copied only if it holds chunks.
    pub fn contiguous(&self) -> Cow<'_, [u8]> {
        if self.chunks.is_empty() {
            Cow::Borrowed(&self.bytes)
        } else {
            Cow::Owned(self.slices().collect::<Vec<_>>().concat())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_stops_at_the_limit_and_resumes_after_it() {
        let mut output = Output::default();
        output.push(b"kept");
        let start = output.mark();
        output.limit_growth(1000);
        (0..100).for_each(|_| output.push(&[0; 10]));
        assert_eq!((output.len(), output.has_overflowed()), (1004, false));
        (0..10_000).for_each(|_| output.push(&[0; 10]));
        (0..10_000).for_each(|_| output.push_chunk(&Arc::new(vec![0])));
        assert!(output.lift_limit() && output.capacity() < 1200);

        output.truncate(start);
        output.push(&[0; 5000]);
        assert_eq!((output.len(), output.has_overflowed()), (5004, false));
    }

    #[test]
    fn a_drain_gets_every_byte_in_bounded_blocks() {
        let taken = Arc::new(std::sync::Mutex::new(Vec::new()));
        let sink = Arc::clone(&taken);
        let mut output = Output::drained_by(Drain::new(move |block| {
            assert!(block.len() <= 2 * BLOCK_BYTES);
            sink.lock().unwrap().extend_from_slice(&block.contiguous());
            true
        }));
        let mut given = Vec::new();
        for (byte, len) in (0..200).zip([7, 5000, 0, 3 * BLOCK_BYTES + 1, 90].into_iter().cycle()) {
            given.resize(given.len() + len, byte);
            output.push(&vec![byte; len]);
            assert!(output.capacity() <= 3 * BLOCK_BYTES);
        }
        let rest = output.take_rest().unwrap();
        assert!([&taken.lock().unwrap()[..], &rest.contiguous()].concat() == given);
    }

    #[test]
    fn chunks_keep_their_place_through_insert_copy_and_truncate() {
        let mut output = Output::default();
        output.push(b"a");
        let start = output.mark();
        output.push_chunk(&Arc::new(b"BIG".to_vec()));
        output.push(b"c");
        output.insert(start, b"b");
        assert_eq!(&*output.contiguous(), b"abBIGc");

        let mut copy = Output::default();
        copy.push(b">>");
        copy.push_range(&output, start, output.mark());
        assert_eq!((&*copy.contiguous(), copy.len()), (&b">>bBIGc"[..], 7));

        output.truncate(start);
        assert_eq!((&*output.contiguous(), output.len()), (&b"a"[..], 1));
    }
}
