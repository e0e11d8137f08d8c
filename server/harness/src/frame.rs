//! Replies in RESP2 and RESP3, and a terse notation to compare them with.

use std::fmt;
use std::io::{self, BufRead, Read};

/// One reply. It prints with the protocol's own type marks, except that bulk strings are bare:
///
/// | Frame | Notation |
/// |---|---|
/// | status, error, integer | `+OK`, `-ERR syntax error`, `:3` |
/// | bulk string | `text`, `\xff\r\n` for odd bytes, `""` if empty |
/// | null, RESP2's null array | `nil`, `*nil` |
/// | array, set, push | `[a, :1]`, `~[a, b]`, `>[message, c, m]` |
/// | map, attributes | `{a: :1, b: x}`, <code>\|{a: b} reply</code> |
/// | double, big number, boolean, verbatim | `,1.5`, `(123`, `#t`, `=txt:text` |
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Frame {
    Status(String),
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    Null,
    NullArray,
    Array(Vec<Frame>),
    Set(Vec<Frame>),
    Push(Vec<Frame>),
    Map(Vec<(Frame, Frame)>),
    Attributed(Vec<(Frame, Frame)>, Box<Frame>),
    /// It is kept as text, because tests compare the exact digits.
    Double(String),
    BigNumber(String),
    Boolean(bool),
    /// The bytes start with the format, such as `txt:`.
    Verbatim(Vec<u8>),
}

impl Frame {
    /// Reads one whole frame.
    pub fn read(input: &mut impl BufRead) -> io::Result<Frame> {
        let mut line = Vec::new();
        if input.read_until(b'\n', &mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let malformed = || io::Error::other(format!("bad frame: {}", line.escape_ascii()));
        let [kind, text @ .., b'\r', b'\n'] = line.as_slice() else { return Err(malformed()) };
        let text = String::from_utf8_lossy(text);
        let len = || text.parse::<usize>().map_err(|_| malformed());
        Ok(match (kind, &*text) {
            (b'+', _) => Frame::Status(text.into()),
            (b'-', _) => Frame::Error(text.into()),
            (b':', _) => Frame::Integer(text.parse().map_err(|_| malformed())?),
            (b'$', "-1") | (b'_', "") => Frame::Null,
            (b'*', "-1") => Frame::NullArray,
            (b'$', _) => Frame::Bulk(read_blob(input, len()?)?),
            (b'=', _) => Frame::Verbatim(read_blob(input, len()?)?),
            (b'*', _) => Frame::Array(read_items(input, len()?)?),
            (b'~', _) => Frame::Set(read_items(input, len()?)?),
            (b'>', _) => Frame::Push(read_items(input, len()?)?),
            (b'%', _) => Frame::Map(read_pairs(input, len()?)?),
            (b'|', _) => Frame::Attributed(read_pairs(input, len()?)?, Frame::read(input)?.into()),
            (b',', _) => Frame::Double(text.into()),
            (b'(', _) => Frame::BigNumber(text.into()),
            (b'#', "t" | "f") => Frame::Boolean(text == "t"),
            _ => return Err(malformed()),
        })
    }

    #[track_caller]
    pub fn integer(&self) -> i64 {
        let Frame::Integer(value) = self else { panic!("expected an integer, got {self}") };
        *value
    }

    /// The content of any kind of string, or of a double.
    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Frame::Bulk(bytes) => bytes,
            Frame::Verbatim(bytes) => &bytes["txt:".len()..],
            Frame::Status(text) | Frame::Double(text) | Frame::BigNumber(text) => text.as_bytes(),
            _ => panic!("expected a string, got {self}"),
        }
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into()
    }

    /// The elements of an array, a set or a push.
    #[track_caller]
    pub fn items(&self) -> &[Frame] {
        match self {
            Frame::Array(items) | Frame::Set(items) | Frame::Push(items) => items,
            _ => panic!("expected an array, got {self}"),
        }
    }

    /// The elements, each as text.
    #[track_caller]
    pub fn texts(&self) -> Vec<String> {
        self.items().iter().map(Frame::text).collect()
    }

    /// The value under `name` in a map, or in the flat array that RESP2 has for one.
    #[track_caller]
    pub fn field(&self, name: &str) -> &Frame {
        let pairs: Vec<_> = match self {
            Frame::Map(pairs) => pairs.iter().map(|(key, value)| (key, value)).collect(),
            _ => self.items().as_chunks().0.iter().map(|[key, value]| (key, value)).collect(),
        };
        let found = pairs.into_iter().find(|(key, _)| key.bytes() == name.as_bytes());
        let Some((_, value)) = found else { panic!("no field {name} in {self}") };
        value
    }

    /// Sorts the outermost elements, for replies whose order is not defined.
    #[must_use]
    pub fn sorted(mut self) -> Frame {
        match &mut self {
            Frame::Array(items) | Frame::Set(items) => items.sort(),
            Frame::Map(pairs) => pairs.sort(),
            _ => {}
        }
        self
    }
}

fn read_blob(input: &mut impl Read, len: usize) -> io::Result<Vec<u8>> {
    let mut blob = vec![0; len + 2];
    input.read_exact(&mut blob)?;
    if blob.split_off(len) != b"\r\n" {
        return Err(io::Error::other("a string does not end where its length says"));
    }
    Ok(blob)
}

fn read_items(input: &mut impl BufRead, count: usize) -> io::Result<Vec<Frame>> {
    (0..count).map(|_| Frame::read(input)).collect()
}

fn read_pairs(input: &mut impl BufRead, count: usize) -> io::Result<Vec<(Frame, Frame)>> {
    (0..count).map(|_| Ok((Frame::read(input)?, Frame::read(input)?))).collect()
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let list =
            |items: &[Frame]| items.iter().map(Frame::to_string).collect::<Vec<_>>().join(", ");
        let map = |pairs: &[(Frame, Frame)]| {
            Vec::from_iter(pairs.iter().map(|(key, value)| format!("{key}: {value}"))).join(", ")
        };
        match self {
            Frame::Status(text) => write!(out, "+{text}"),
            Frame::Error(text) => write!(out, "-{text}"),
            Frame::Integer(value) => write!(out, ":{value}"),
            Frame::Bulk(bytes) if bytes.is_empty() => write!(out, "\"\""),
            Frame::Bulk(bytes) => write!(out, "{}", escaped(bytes)),
            Frame::Null => write!(out, "nil"),
            Frame::NullArray => write!(out, "*nil"),
            Frame::Array(items) => write!(out, "[{}]", list(items)),
            Frame::Set(items) => write!(out, "~[{}]", list(items)),
            Frame::Push(items) => write!(out, ">[{}]", list(items)),
            Frame::Map(pairs) => write!(out, "{{{}}}", map(pairs)),
            Frame::Attributed(pairs, frame) => write!(out, "|{{{}}} {frame}", map(pairs)),
            Frame::Double(text) => write!(out, ",{text}"),
            Frame::BigNumber(text) => write!(out, "({text}"),
            Frame::Boolean(value) => write!(out, "#{}", if *value { 't' } else { 'f' }),
            Frame::Verbatim(bytes) => write!(out, "={}", escaped(bytes)),
        }
    }
}

/// Printable ASCII stays as it is, quotes and backslashes too.
fn escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    for byte in bytes {
        match byte {
            b' '..=b'~' => text.push(char::from(*byte)),
            _ => text.extend(byte.escape_ascii().map(char::from)),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_frame_has_its_notation() {
        let mut wire = &b"*9\r\n+OK\r\n-ERR x\r\n:-3\r\n$3\r\n\"\xff\n\r\n$0\r\n\r\n$-1\r\n*-1\r\n\
            %1\r\n,1.5\r\n~2\r\n#t\r\n_\r\n|1\r\n(7\r\n#f\r\n>1\r\n=5\r\ntxt:a\r\n"[..];
        assert_eq!(
            Frame::read(&mut wire).unwrap().to_string(),
            r#"[+OK, -ERR x, :-3, "\xff\n, "", nil, *nil, {,1.5: ~[#t, nil]}, |{(7: #f} >[=txt:a]]"#
        );
        assert!(wire.is_empty());
    }
}
