//! Reads requests, as arrays of bulk strings or as inline lines, however they are cut.

use std::ops::Range;

use crate::number::parse_i64;
use crate::requests::Span;
use crate::{Requests, words};

/// The longest inline request, and the longest line that announces a length.
const LINE_MAX_BYTES: usize = 64 * 1024;
/// Before a login, requests may be only large enough for `AUTH` or `HELLO`.
const UNAUTHENTICATED_ARGUMENTS_MAX: i64 = 10;
const UNAUTHENTICATED_BULK_MAX_BYTES: usize = 16 * 1024;

/// A frame after which nothing more can be read from its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[repr(u64)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooLong,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    ArrayHeaderTooLong,
    #[error("invalid multibulk length")]
    ArrayLength,
    #[error("too big bulk count string")]
    BulkHeaderTooLong,
    #[error("invalid bulk length")]
    BulkLength,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedArrayLength,
    #[error("unauthenticated bulk length")]
    UnauthenticatedBulkLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
}

const ARRAY_ERRORS: [ProtocolError; 2] =
    [ProtocolError::ArrayHeaderTooLong, ProtocolError::ArrayLength];

type Parsed<T> = Result<Option<T>, ProtocolError>;

/// An argument of which the length has arrived, but not all else.
#[derive(Debug, PartialEq, Eq)]
pub struct UnfinishedArgument {
    /// See [`crate::name_word`].
    pub command_word: u64,
    /// Its place in the request, where the name is 0.
    pub index: usize,
    /// Where the line with its length lies in the input.
    pub header: Range<usize>,
    pub len: usize,
}

impl UnfinishedArgument {
    /// Looks among the first few arguments of the request at the start of `input`.
    pub fn find(input: &[u8], bulk_max_bytes: usize) -> Option<Self> {
        const INDEX_MAX: usize = 3;
        let is_array = input.starts_with(b"*");
        let (count, start) = is_array.then(|| header(input, 0, ARRAY_ERRORS))?.ok()??;
        let name = next_bulk(input, start, bulk_max_bytes).ok()??;
        let mut at = name.end + 2;
        for index in (1..usize::try_from(count).ok()?).take(INDEX_MAX) {
            if let Some(whole) = next_bulk(input, at, bulk_max_bytes).ok()? {
                at = whole.end + 2;
                continue;
            }
            let (len, end) = header(input, at, ARRAY_ERRORS).ok()??;
            let (command_word, len) =
                (crate::name_word(&input[name.start..name.end])?, len.try_into().ok()?);
            return Some(UnfinishedArgument { command_word, index, header: at..end, len });
        }
        None
    }
}

/// The length of the run of whole array requests that `input` starts with.
pub fn whole_requests_len(input: &[u8], bulk_max_bytes: usize) -> usize {
    let mut len = 0;
    while let Some(parser) = Parser::default().skip_arguments(&input[len..], bulk_max_bytes)
        && parser.is_between_requests()
    {
        len += parser.checked_bytes;
    }
    len
}

/// Remembers how much of an unfinished request is known to be sound, so that a request that comes
/// in many packets is still read in linear time. Nothing is reserved for an announced length.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parser {
    checked_bytes: usize,
    arguments_left: usize,
}

impl Parser {
    /// Reads the request at the start of `input` into `requests` and returns its length in bytes.
    /// A blank line or an empty array adds no argument.
    ///
    /// After `Ok(None)` the request is unfinished, and the next call must bring the same bytes
    /// and more.
    #[inline(always)]
    pub fn parse(
        &mut self,
        input: &[u8],
        bulk_max_bytes: usize,
        requests: &mut Requests,
    ) -> Parsed<usize> {
        match input.first() {
            None => Ok(None),
            Some(b'*') => self.array(input, bulk_max_bytes, requests),
            Some(_) => inline(input, requests),
        }
    }

    #[inline(always)]
    pub(crate) fn is_between_requests(&self) -> bool {
        self.arguments_left == 0
    }

    /// How long the unfinished request at the start of `input` is, up to the end of the argument
    /// that is arriving. This is only the client's claim.
    pub fn announced_len(&self, input: &[u8]) -> Option<usize> {
        if self.is_between_requests() || self.checked_bytes >= input.len() {
            return None;
        }
        let (len, start) = header(input, self.checked_bytes, ARRAY_ERRORS).ok()??;
        usize::try_from(len).ok()?.checked_add(start + 2)
    }

    /// The parser after the whole arguments of the first request, without copying any.
    pub fn skip_arguments(mut self, input: &[u8], bulk_max_bytes: usize) -> Option<Parser> {
        if self.is_between_requests() {
            let is_array = input.starts_with(b"*");
            let (count, start) = is_array.then(|| header(input, 0, ARRAY_ERRORS))?.ok()??;
            self = Parser { checked_bytes: start, arguments_left: count.try_into().ok()? };
        }
        self.walk(input, bulk_max_bytes, |_| ()).is_ok().then_some(self)
    }

    /// Like [`Parser::parse`], within the small limits for a client that has yet to log in.
    #[cold]
    pub fn parse_unauthenticated(
        &mut self,
        input: &[u8],
        requests: &mut Requests,
    ) -> Parsed<usize> {
        if input.starts_with(b"*")
            && let Some((count, _)) = header(input, 0, ARRAY_ERRORS)?
            && (UNAUTHENTICATED_ARGUMENTS_MAX + 1..=i32::MAX.into()).contains(&count)
        {
            return Err(ProtocolError::UnauthenticatedArrayLength);
        }
        let parsed = self.parse(input, UNAUTHENTICATED_BULK_MAX_BYTES, requests);
        parsed.map_err(|error| match error {
            ProtocolError::BulkLength => ProtocolError::UnauthenticatedBulkLength,
            other => other,
        })
    }

    #[inline(always)]
    fn array(
        &mut self,
        input: &[u8],
        bulk_max_bytes: usize,
        requests: &mut Requests,
    ) -> Parsed<usize> {
        if self.arguments_left > 0 && !self.walk(input, bulk_max_bytes, |_| ())? {
            return Ok(None);
        }
        let Some((count, start)) = header(input, 0, ARRAY_ERRORS)? else { return Ok(None) };
        if count > i32::MAX.into() {
            return Err(ProtocolError::ArrayLength);
        }
        *self = Parser { checked_bytes: start, arguments_left: count.max(0) as usize };

        let span_count = requests.spans.len();
        let walked = self.walk(input, bulk_max_bytes, |span| requests.spans.push(span));
        if walked != Ok(true) {
            requests.spans.truncate(span_count);
            return walked.map(|_| None);
        }
        // The frame is kept whole, which is cheaper than copying its arguments one by one.
        requests.keep(&input[..self.checked_bytes], span_count);
        Ok(Some(self.checked_bytes))
    }

    /// Steps over the arguments that have arrived, and says whether that was all of them.
    #[inline(always)]
    fn walk(
        &mut self,
        input: &[u8],
        bulk_max_bytes: usize,
        mut visit: impl FnMut(Span),
    ) -> Result<bool, ProtocolError> {
        let Parser { mut checked_bytes, mut arguments_left } = *self;
        while arguments_left > 0 {
            let Some(span) = next_bulk(input, checked_bytes, bulk_max_bytes)? else { break };
            visit(span);
            checked_bytes = span.end + 2;
            arguments_left -= 1;
        }
        *self = Parser { checked_bytes, arguments_left };
        Ok(arguments_left == 0)
    }
}

/// The argument at `at`, once it is whole.
#[inline(always)]
pub(crate) fn next_bulk(input: &[u8], at: usize, max_bytes: usize) -> Parsed<Span> {
    match short_bulk(input, at) {
        Some(span) => Ok(Some(span)),
        None if at > input.len() => Ok(None),
        // Names and elements have lengths of 32 bits, whatever the caller allows.
        None => bulk(input, at, max_bytes.min(u32::MAX as usize)),
    }
}

/// A whole argument of less than 10,000 bytes, which is below every limit. Most are such.
#[inline(always)]
fn short_bulk(input: &[u8], at: usize) -> Option<Span> {
    let digit = |byte: u8| usize::from(byte - b'0');
    let (start, len) = match *input.get(at..)?.first_chunk()? {
        [b'$', ones @ b'0'..=b'9', b'\r', _] => (at + 4, digit(ones)),
        [b'$', tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r'] => {
            (at + 5, digit(tens) * 10 + digit(ones))
        }
        [b'$', hundreds @ b'1'..=b'9', tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
            let len = digit(hundreds) * 100 + digit(tens) * 10 + digit(ones);
            match *input.get(at + 4..)?.first_chunk()? {
                [b'\r', _] => (at + 6, len),
                [last @ b'0'..=b'9', b'\r'] => (at + 7, len * 10 + digit(last)),
                _ => return None,
            }
        }
        _ => return None,
    };
    (start + len + 2 <= input.len()).then_some(Span { start, end: start + len })
}

#[inline(never)]
fn bulk(input: &[u8], at: usize, max_bytes: usize) -> Parsed<Span> {
    let errors = [ProtocolError::BulkHeaderTooLong, ProtocolError::BulkLength];
    let announced = header(input, at, errors);
    if !matches!(announced, Ok(None) | Err(ProtocolError::BulkHeaderTooLong)) && input[at] != b'$' {
        return Err(ProtocolError::ExpectedBulk(input[at]));
    }
    let Some((len, start)) = announced? else { return Ok(None) };
    let len = usize::try_from(len).ok().filter(|&len| len <= max_bytes);
    let end = start + len.ok_or(ProtocolError::BulkLength)?;
    Ok((end + 2 <= input.len()).then_some(Span { start, end }))
}

/// Reads the line at `at`, a type byte and a number. Returns the number and where the line ends.
#[inline(always)]
fn header(input: &[u8], at: usize, errors: [ProtocolError; 2]) -> Parsed<(i64, usize)> {
    let digit = |byte: u8| i64::from(byte - b'0');
    match input[at..] {
        [b'$' | b'*', ones @ b'0'..=b'9', b'\r', _, ..] => Ok(Some((digit(ones), at + 4))),
        [b'$' | b'*', tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _, ..] => {
            Ok(Some((digit(tens) * 10 + digit(ones), at + 5)))
        }
        _ => long_header(input, at, errors),
    }
}

fn long_header(
    input: &[u8],
    at: usize,
    [too_long, invalid]: [ProtocolError; 2],
) -> Parsed<(i64, usize)> {
    let Some(line) = line(&input[at..], b'\r', too_long)? else { return Ok(None) };
    let end = at + line.len() + 2;
    if end > input.len() {
        return Ok(None);
    }
    Ok(Some((line.get(1..).and_then(parse_i64).ok_or(invalid)?, end)))
}

fn line(input: &[u8], terminator: u8, too_long: ProtocolError) -> Parsed<&[u8]> {
    match memchr::memchr(terminator, &input[..input.len().min(LINE_MAX_BYTES + 1)]) {
        None if input.len() > LINE_MAX_BYTES => Err(too_long),
        end => Ok(end.map(|end| &input[..end])),
    }
}

fn inline(input: &[u8], requests: &mut Requests) -> Parsed<usize> {
    let Some(line) = line(input, b'\n', ProtocolError::InlineTooLong)? else { return Ok(None) };
    let text = line.strip_suffix(b"\r").unwrap_or(line);
    if text.iter().all(|&byte| byte >= b' ' && byte != b'"' && byte != b'\'') {
        requests.extend(text.split(|&byte| byte == b' ').filter(|word| !word.is_empty()));
    } else {
        requests.extend(words::split(text).map_err(|_| ProtocolError::UnbalancedQuotes)?);
    }
    Ok(Some(line.len() + 1))
}
