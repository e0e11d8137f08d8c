//! Writes replies. Callers say what a value means, and the protocol version picks its frame.

use crate::number::DoubleText;
use crate::{Chunk, Mark, Output};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// Appends frames to an [`Output`].
pub struct Reply<'a> {
    output: &'a mut Output,
    protocol: Protocol,
}

impl<'a> Reply<'a> {
    #[inline]
    pub fn new(output: &'a mut Output, protocol: Protocol) -> Self {
        Reply { output, protocol }
    }

    #[inline]
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Changes the protocol for what follows, as `HELLO` does.
    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    /// The buffer underneath, for frames that are already encoded.
    #[inline]
    pub fn output(&mut self) -> &mut Output {
        self.output
    }

    #[inline]
    pub fn ok(&mut self) {
        self.output.push(b"+OK\r\n");
    }

    pub fn status(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// `text` starts with the error's code, such as `ERR`.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    /// Takes any integer type or a `bool`, and saturates at `i64::MAX`.
    #[inline]
    pub fn integer(&mut self, value: impl TryInto<i64>) {
        self.header(b':', value.try_into().unwrap_or(i64::MAX));
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.header(b'$', bytes.len() as i64);
        self.output.push(bytes);
        self.output.push(b"\r\n");
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// One bulk string made of shared chunks, which are not copied.
    pub fn bulk_chunks(&mut self, chunks: &[Chunk]) {
        self.header(b'$', chunks.iter().map(|chunk| chunk.len() as i64).sum());
        chunks.iter().for_each(|chunk| self.output.push_chunk(chunk));
        self.output.push(b"\r\n");
    }

    /// An array of bulk strings.
    pub fn bulks(
        &mut self,
        items: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    ) {
        let items = items.into_iter();
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    /// Plain text for people to read, such as `INFO`.
    pub fn verbatim(&mut self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b'=', text.len() as i64 + 4);
        self.output.push(b"txt:");
        self.output.push(text);
        self.output.push(b"\r\n");
    }

    pub fn double(&mut self, value: f64) {
        // Most scores are small whole numbers, whose digits need no further layout.
        match value as u32 {
            whole if f64::from(whole).to_bits() == value.to_bits() => {
                self.double_text(itoa::Buffer::new().format(whole))
            }
            _ => self.double_text(DoubleText::new(value)),
        }
    }

    /// A double that the caller has formatted.
    pub fn double_text(&mut self, text: impl AsRef<[u8]>) {
        if self.is_resp3() { self.line(b',', text.as_ref()) } else { self.bulk(text) }
    }

    pub fn big_number(&mut self, digits: impl AsRef<[u8]>) {
        if self.is_resp3() { self.line(b'(', digits.as_ref()) } else { self.bulk(digits) }
    }

    pub fn boolean(&mut self, value: bool) {
        match (self.protocol, value) {
            (Protocol::Resp2, _) => self.integer(value),
            (Protocol::Resp3, true) => self.output.push(b"#t\r\n"),
            (Protocol::Resp3, false) => self.output.push(b"#f\r\n"),
        }
    }

    /// A missing string.
    #[inline]
    pub fn null(&mut self) {
        self.output.push(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    /// A missing array.
    pub fn null_array(&mut self) {
        self.output.push(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len as i64);
    }

    pub fn map(&mut self, pair_count: usize) {
        if self.is_resp3() {
            self.header(b'%', pair_count as i64)
        } else {
            self.array(pair_count * 2)
        }
    }

    /// Writes the name of a map's entry. The caller writes its value next.
    pub fn field(&mut self, name: impl AsRef<[u8]>) -> &mut Self {
        self.bulk(name);
        self
    }

    pub fn set(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, len as i64);
    }

    /// A message that answers no request.
    pub fn push(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, len as i64);
    }

    /// Where the next frame will start, for [`Reply::prepend`]. The rest of the reply is then kept
    /// whole, even off the shard.
    #[inline]
    pub fn mark(&mut self) -> Mark {
        self.output.stop_draining();
        self.output.mark()
    }

    /// Writes frames at `mark`, ahead of all written since. This is for a header whose length is
    /// known only after its elements: `reply.prepend(mark, |reply| reply.array(count))`.
    pub fn prepend(&mut self, mark: Mark, write: impl FnOnce(&mut Reply)) {
        let mut header = Output::default();
        write(&mut Reply::new(&mut header, self.protocol));
        self.output.insert(mark, &header.contiguous());
    }

    /// Writes `body` behind a `head` that depends on what it finds. Off the shard `body` runs twice,
    /// first with its frames dropped, so that they can be sent as they are written.
    #[inline]
    pub fn with_head<T: Copy>(
        &mut self,
        head: impl FnOnce(&mut Reply, T),
        mut body: impl FnMut(&mut Reply) -> T,
    ) -> T {
        if self.output.is_drained() {
            let mut dropped = Output::default();
            dropped.limit_growth(0);
            head(self, body(&mut Reply::new(&mut dropped, self.protocol)));
            return body(self);
        }
        let (mark, found) = (self.mark(), body(self));
        self.prepend(mark, |reply| head(reply, found));
        found
    }

    #[inline]
    fn header(&mut self, kind: u8, value: i64) {
        match value {
            0..10 => self.short_header::<1>(kind, value as u32),
            10..100 => self.short_header::<2>(kind, value as u32),
            _ => self.long_header(kind, value),
        }
    }

    /// The line is put together in a register. Bytes that are stored one by one and then loaded
    /// together would stall the processor.
    #[inline(always)]
    fn short_header<const DIGITS: usize>(&mut self, kind: u8, mut value: u32) {
        let mut line = u64::from(u16::from_le_bytes(*b"\r\n"));
        for _ in 0..DIGITS {
            line = line << 8 | u64::from(b'0' + (value % 10) as u8);
            value /= 10;
        }
        self.output.push(&(line << 8 | u64::from(kind)).to_le_bytes()[..DIGITS + 3]);
    }

    fn long_header(&mut self, kind: u8, value: i64) {
        match value {
            100..1000 => self.short_header::<3>(kind, value as u32),
            1000..10_000 => self.short_header::<4>(kind, value as u32),
            _ => {
                self.output.push(&[kind]);
                self.output.push(itoa::Buffer::new().format(value).as_bytes());
                self.output.push(b"\r\n");
            }
        }
    }

    /// Line breaks become spaces, so that quoted user text cannot forge a frame.
    fn line(&mut self, kind: u8, text: &[u8]) {
        self.output.push(&[kind]);
        for (index, piece) in text.split(|byte| matches!(byte, b'\r' | b'\n')).enumerate() {
            if index > 0 {
                self.output.push(b" ");
            }
            self.output.push(piece);
        }
        self.output.push(b"\r\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(protocol: Protocol, write: impl FnOnce(&mut Reply)) -> String {
        let mut output = Output::default();
        write(&mut Reply::new(&mut output, protocol));
        String::from_utf8_lossy(&output.contiguous()).into_owned()
    }

    #[test]
    fn the_protocol_picks_the_frame() {
        let write = |reply: &mut Reply| {
            let mark = reply.mark();
            reply.double(1.5);
            reply.null();
            reply.prepend(mark, |reply| reply.map(1));
        };
        assert_eq!(written(Protocol::Resp2, write), "*2\r\n$3\r\n1.5\r\n$-1\r\n");
        assert_eq!(written(Protocol::Resp3, write), "%1\r\n,1.5\r\n_\r\n");
    }

    #[test]
    fn integers_of_every_width() {
        for value in [i64::MIN, -1, 0, 9, 10, 99, 100, 987, 1000, 9876, 10_000, i64::MAX] {
            assert_eq!(
                written(Protocol::Resp2, |reply| reply.integer(value)),
                format!(":{value}\r\n")
            );
        }
    }

    #[test]
    fn an_error_cannot_hold_a_second_frame() {
        assert_eq!(
            written(Protocol::Resp2, |reply| reply.error("ERR a\r\n+OK")),
            "-ERR a  +OK\r\n"
        );
    }
}
