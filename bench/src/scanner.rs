//! Finds where RESP2 and RESP3 replies end, without building them.
//!
//! Nesting needs no stack: one count of the elements still missing is enough. So a large aggregate is
//! read once, as it arrives, and only its last incomplete element is kept.

use rondo_resp::number::parse_i64;

use crate::error::excerpt;
use crate::{Error, Result};

#[derive(Debug, PartialEq, Eq)]
pub enum Reply<'a> {
    /// A string or a number.
    Text(&'a [u8]),
    Null,
    /// An error, or an aggregate with an error inside.
    Error(&'a [u8]),
    /// An aggregate, with the count of the nulls in it at any depth.
    Aggregate {
        nulls: u64,
    },
    Push,
}

/// One line of the protocol, with its payload if it is a bulk.
enum Element<'a> {
    Whole(Reply<'a>),
    Opens {
        children: u64,
        is_push: bool,
    },
    /// Says something about the next element, and is not one itself.
    Attribute {
        children: u64,
    },
}

#[derive(Default)]
pub struct Scanner {
    partial: Vec<u8>,
    /// Elements that the open aggregate still lacks, at any depth.
    missing: u64,
    /// Elements left of an attribute that stands before a reply.
    ignored: u64,
    is_push: bool,
    nulls: u64,
    nested_error: Option<Vec<u8>>,
}

impl Scanner {
    /// Takes the next bytes from the server, and calls `visit` for each reply that they complete.
    #[inline]
    pub fn feed(&mut self, bytes: &[u8], visit: impl FnMut(Reply) -> Result<()>) -> Result<()> {
        let mut kept = std::mem::take(&mut self.partial);
        if kept.is_empty() {
            let used = self.scan(bytes, visit)?;
            kept.extend_from_slice(&bytes[used..]);
        } else {
            kept.extend_from_slice(bytes);
            let used = self.scan(&kept, visit)?;
            kept.drain(..used);
        }
        self.partial = kept;
        Ok(())
    }

    fn scan(&mut self, bytes: &[u8], mut visit: impl FnMut(Reply) -> Result<()>) -> Result<usize> {
        let mut rest = bytes;
        while let Some((element, after)) = split_element(rest)? {
            rest = after;
            match element {
                _ if self.ignored > 0 => self.ignored = element.missing_after(self.ignored),
                Element::Whole(reply) if self.missing == 0 => visit(reply)?,
                Element::Attribute { children } if self.missing == 0 => self.ignored = children,
                _ => {
                    self.enter(&element);
                    if self.missing == 0 {
                        match self.nested_error.take() {
                            Some(text) => visit(Reply::Error(&text))?,
                            None if self.is_push => visit(Reply::Push)?,
                            None => visit(Reply::Aggregate { nulls: self.nulls })?,
                        }
                    }
                }
            }
        }
        Ok(bytes.len() - rest.len())
    }

    /// Accounts for an aggregate's header or for one of its elements.
    #[inline(always)]
    fn enter(&mut self, element: &Element) {
        match *element {
            Element::Opens { is_push, .. } if self.missing == 0 => {
                (self.is_push, self.missing, self.nulls) = (is_push, 1, 0)
            }
            Element::Whole(Reply::Null) => self.nulls += 1,
            Element::Whole(Reply::Error(text)) if self.nested_error.is_none() => {
                self.nested_error = Some(text.to_vec());
            }
            _ => {}
        }
        self.missing = element.missing_after(self.missing);
    }
}

impl Element<'_> {
    /// How many elements are missing after this one, if `missing` were before it.
    fn missing_after(&self, missing: u64) -> u64 {
        match *self {
            Self::Whole(_) => missing - 1,
            Self::Opens { children, .. } => (missing - 1).saturating_add(children),
            Self::Attribute { children } => missing.saturating_add(children),
        }
    }
}

/// Nearly every length has a few digits, which need no check for overflow.
#[inline(always)]
fn parse_length(line: &[u8]) -> Option<u64> {
    let digit = |byte: u8| byte.is_ascii_digit().then(|| u64::from(byte - b'0'));
    match *line {
        [ones] => digit(ones),
        [tens, ones] => Some(10 * digit(tens)? + digit(ones)?),
        [hundreds, tens, ones] => Some(100 * digit(hundreds)? + 10 * digit(tens)? + digit(ones)?),
        _ => u64::try_from(parse_i64(line)?).ok(),
    }
}

/// Splits off the first element, if all of it is there.
#[inline(always)]
fn split_element(bytes: &[u8]) -> Result<Option<(Element<'_>, &[u8])>> {
    let malformed = || Error::Malformed(excerpt(bytes));
    // Lines are a few bytes long, so a plain loop beats a vector search.
    let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
    let [kind, line @ .., b'\r'] = &bytes[..end] else { return Err(malformed()) };
    let mut rest = &bytes[end + 1..];
    let element = match kind {
        b'+' | b':' | b',' | b'(' | b'#' => Element::Whole(Reply::Text(line)),
        b'-' => Element::Whole(Reply::Error(line)),
        b'_' => Element::Whole(Reply::Null),
        b'$' | b'*' if line == b"-1" => Element::Whole(Reply::Null),
        b'$' | b'=' | b'!' => {
            let Some(bulk) =
                rest.split_off(..parse_length(line).ok_or_else(malformed)? as usize + 2)
            else {
                return Ok(None);
            };
            let text = bulk.strip_suffix(b"\r\n").ok_or_else(malformed)?;
            Element::Whole(if *kind == b'!' { Reply::Error(text) } else { Reply::Text(text) })
        }
        b'*' | b'~' | b'>' => Element::Opens {
            children: parse_length(line).ok_or_else(malformed)?,
            is_push: *kind == b'>',
        },
        b'%' => Element::Opens {
            children: 2 * parse_length(line).ok_or_else(malformed)?,
            is_push: false,
        },
        b'|' => Element::Attribute { children: 2 * parse_length(line).ok_or_else(malformed)? },
        _ => return Err(malformed()),
    };
    Ok(Some((element, rest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_same_replies_however_they_are_cut() {
        let cases = [
            ("+OK\r\n", Reply::Text(b"OK")),
            ("$4\r\na\r\nb\r\n", Reply::Text(b"a\r\nb")),
            ("$-1\r\n", Reply::Null),
            ("*-1\r\n", Reply::Null),
            ("_\r\n", Reply::Null),
            ("*3\r\n$-1\r\n:1\r\n*1\r\n_\r\n", Reply::Aggregate { nulls: 2 }),
            ("*0\r\n", Reply::Aggregate { nulls: 0 }),
            ("-ERR no\r\n", Reply::Error(b"ERR no")),
            ("*3\r\n:1\r\n*1\r\n-FIRST\r\n!6\r\nSECOND\r\n", Reply::Error(b"FIRST")),
            (">2\r\n+message\r\n*1\r\n$0\r\n\r\n", Reply::Push),
            ("%1\r\n+a\r\n|1\r\n+ttl\r\n:3\r\n~2\r\n,1.5\r\n#t\r\n", Reply::Aggregate { nulls: 0 }),
            ("|1\r\n+hits\r\n*1\r\n:1\r\n:-7\r\n", Reply::Text(b"-7")),
        ];
        let stream: String = cases.iter().map(|(bytes, _)| *bytes).collect();
        for size in 1..=stream.len() {
            let mut scanner = Scanner::default();
            let mut expected = cases.iter().map(|(_, reply)| reply);
            for chunk in stream.as_bytes().chunks(size) {
                let visit = |reply: Reply| {
                    assert_eq!(Some(&reply), expected.next());
                    Ok(())
                };
                scanner.feed(chunk, visit).unwrap();
            }
            assert_eq!(expected.next(), None);
        }
    }

    #[test]
    fn refuses_what_is_not_resp() {
        for bytes in ["HTTP/1.1 400\r\n", "+OK\n", "\r\n", "$-2\r\n", "*x\r\n", "$1\r\nabc\r\n"] {
            let outcome = Scanner::default().feed(bytes.as_bytes(), |_| Ok(()));
            assert!(matches!(outcome, Err(Error::Malformed(_))), "{bytes:?}");
        }
    }
}
