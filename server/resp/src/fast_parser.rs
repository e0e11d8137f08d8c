//! Reads a run of small, whole requests, which is what most traffic is, at a fraction of the
//! [`Parser`]'s cost. It stops at anything else and leaves that to the parser, errors included.

use std::ops::Range;

use crate::parser::next_bulk;
use crate::requests::Span;
use crate::{Arguments, Parser, Requests};

const LOWER_CASE: u64 = u64::from_le_bytes([32; 8]);

/// A name of one to eight bytes as one number. Setting one bit in each byte joins the two cases of
/// a letter, and makes no other byte a letter.
#[inline]
pub fn name_word(name: &[u8]) -> Option<u64> {
    let word = || name.iter().rfold(0, |word, byte| word << 8 | u64::from(byte | 32));
    (1..=8).contains(&name.len()).then(word)
}

/// The argument count and the name of a request with up to nine arguments and a name of nine bytes.
#[inline(always)]
fn split_long_head(input: &[u8]) -> Option<(usize, &[u8])> {
    let (lines, name) = input.first_chunk::<17>()?.split_at(8);
    let is_long = lines[2..] == *b"\r\n$9\r\n" && matches!(lines, [b'*', b'1'..=b'9', ..]);
    is_long.then(|| (usize::from(lines[1] - b'0'), name))
}

/// The start of a request, up to its name.
#[derive(Clone, Copy)]
pub struct RequestPrefix {
    /// See [`name_word`].
    pub word: u64,
    /// The number of arguments, counting the name.
    pub argument_count: usize,
    name_len: usize,
}

/// Until [`FastParser::finish`], the spans that it has added point into its input.
pub struct FastParser<'a> {
    input: &'a [u8],
    requests: &'a mut Requests,
    first_span: usize,
    kept_spans: usize,
    kept_bytes: usize,
}

impl<'a> FastParser<'a> {
    /// `None` if `parser` is in the middle of a request.
    #[inline(always)]
    pub fn new(parser: &Parser, input: &'a [u8], requests: &'a mut Requests) -> Option<Self> {
        let first_span = requests.spans.len();
        let fast_parser =
            FastParser { input, requests, first_span, kept_spans: first_span, kept_bytes: 0 };
        parser.is_between_requests().then_some(fast_parser)
    }

    #[inline(always)]
    pub fn kept_bytes(&self) -> usize {
        self.kept_bytes
    }

    /// The start of the next request, if it has up to nine arguments and a name of up to eight
    /// bytes.
    #[inline(always)]
    pub fn head(&self) -> Option<RequestPrefix> {
        const PATTERN: u64 = u64::from_le_bytes(*b"*0\r\n$0\r\n");
        const DIGITS: u64 = u64::from_le_bytes([0, 15, 0, 0, 0, 15, 0, 0]);
        let bytes = u128::from_le_bytes(*self.input.get(self.kept_bytes..)?.first_chunk()?);
        let (lines, name) = (bytes as u64, (bytes >> 64) as u64);
        let (argument_count, name_len) = ((lines >> 8 & 15) as usize, (lines >> 40 & 15) as usize);
        let is_small = (1..=9).contains(&argument_count) && (1..=8).contains(&name_len);
        (lines & !DIGITS == PATTERN && is_small).then(|| {
            let word = (name | LOWER_CASE) & u64::MAX >> (64 - 8 * name_len);
            RequestPrefix { word, argument_count, name_len }
        })
    }

    /// Like [`FastParser::head`] for a name of nine bytes, such as `SISMEMBER` or `LEASE.GET`. That
    /// fits no word, so it is returned too.
    #[inline(always)]
    pub fn long_head(&self) -> Option<(RequestPrefix, &'a [u8])> {
        let (argument_count, name) = split_long_head(self.input.get(self.kept_bytes..)?)?;
        Some((RequestPrefix { word: 0, argument_count, name_len: name.len() }, name))
    }

    /// Whether `input` starts with what [`FastParser::long_head`] reads.
    #[inline(always)]
    pub fn has_long_head(input: &[u8]) -> bool {
        split_long_head(input).is_some()
    }

    /// Reads the request that starts with `head`. If it is whole and `judge` has a verdict on it,
    /// it is kept, and its place among the requests is given. Otherwise the run is over.
    #[inline(always)]
    pub fn read<T>(
        &mut self,
        head: RequestPrefix,
        bulk_max_bytes: usize,
        judge: impl FnOnce(Arguments) -> Option<T>,
    ) -> Option<(Range<usize>, T)> {
        let (spans, start) = (&mut self.requests.spans, self.kept_bytes + 8);
        let mut span = Span { start, end: start + head.name_len };
        spans.push(span);
        for _ in 1..head.argument_count {
            span = next_bulk(self.input, span.end + 2, bulk_max_bytes).ok()??;
            spans.push(span);
        }
        let request = self.kept_spans..spans.len();
        let end = Some(span.end + 2).filter(|&end| end <= self.input.len())?;
        let verdict =
            judge(Arguments { bytes: self.input, spans: &spans[request.clone()], requests: None })?;
        (self.kept_spans, self.kept_bytes) = (request.end, end);
        Some((request, verdict))
    }

    /// Keeps the requests in one piece, and returns their length in bytes.
    #[inline(always)]
    pub fn finish(self) -> usize {
        self.requests.spans.truncate(self.kept_spans);
        self.requests.keep(&self.input[..self.kept_bytes], self.first_span);
        self.kept_bytes
    }
}
