//! Entry ids as arguments.

use rondo_model::Result;
use rondo_model::error::StreamError;
use rondo_resp::Arguments;
use rondo_resp::number::parse_i64;
use rondo_store::stream::StreamId;
use smallvec::SmallVec;

const TEXT_MAX_BYTES: usize = 127;

pub type Ids = SmallVec<[StreamId; 8]>;

/// An id whose sequence number is zero if it is left out.
pub fn parse(text: &[u8]) -> Result<StreamId> {
    parse_with(text, 0)
}

pub fn parse_all(texts: Arguments) -> Result<Ids> {
    texts.map(parse).collect()
}

/// An id, or `-` or `+` for the least and the greatest.
pub fn parse_or_extreme(text: &[u8], default_sequence: u64) -> Result<StreamId> {
    match text {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => parse_with(text, default_sequence),
    }
}

/// The first id within an interval. A leading `(` leaves out the one that is named.
pub fn parse_start(text: &[u8]) -> Result<StreamId> {
    match text.strip_prefix(b"(") {
        Some(text) => Ok(parse(text)?.successor().ok_or(StreamError::IntervalEnd("start"))?),
        None => parse_or_extreme(text, 0),
    }
}

/// The last id within an interval.
pub fn parse_end(text: &[u8]) -> Result<StreamId> {
    match text.strip_prefix(b"(") {
        Some(text) => {
            Ok(parse_with(text, u64::MAX)?.predecessor().ok_or(StreamError::IntervalEnd("end"))?)
        }
        None => parse_or_extreme(text, u64::MAX),
    }
}

fn parse_with(text: &[u8], default_sequence: u64) -> Result<StreamId> {
    let (ms, sequence) = match memchr::memchr(b'-', text) {
        _ if text.len() > TEXT_MAX_BYTES => (None, None),
        Some(dash) => (parse_number(&text[..dash]), parse_number(&text[dash + 1..])),
        None => (parse_number(text), Some(default_sequence)),
    };
    let (ms, sequence) = ms.zip(sequence).ok_or(StreamError::InvalidId)?;
    Ok(StreamId::new(ms, sequence))
}

/// Redis falls back on C's `strtoull`, which allows leading spaces, zeros and a sign.
fn parse_number(text: &[u8]) -> Option<u64> {
    if let Some(number) = parse_i64(text) {
        return number.try_into().ok();
    }
    let text = str::from_utf8(text.trim_ascii_start()).ok()?;
    match text.strip_prefix('-').filter(|digits| !digits.starts_with('+')) {
        Some(digits) => digits.parse().ok().map(u64::wrapping_neg),
        None => text.parse().ok(),
    }
}
