//! Splits a line into words by the quoting rules of inline commands and configuration files.

use std::fmt::Write;

/// A quote was left open, or a closing quote was followed by more of the word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Splits `line` at white space outside quotes. Double quotes take C's escapes and `\xHH`; single
/// quotes take only `\'`. A zero byte ends the line.
pub fn split(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut rest = &line[..memchr::memchr(0, line).unwrap_or(line.len())];
    let mut words = Vec::new();
    while let Some(start) = rest.iter().position(|byte| !is_space(*byte)) {
        let mut word = Vec::new();
        rest = read_word(&rest[start..], &mut word)?;
        words.push(word);
    }
    Ok(words)
}

/// The lines of a file, which may end in LF, CRLF or CR. A byte order mark is dropped from any of
/// them, since files are often joined.
pub fn lines(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    file.split_inclusive(|byte| *byte == b'\n')
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
        .flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|byte| *byte == b'\r'))
        .map(|line| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line))
}

/// The line ending to write `file` back with. It is never a lone CR, which Redis cannot read.
pub fn line_ending(file: &[u8]) -> &'static [u8] {
    if file.ends_with(b"\r\n") { b"\r\n" } else { b"\n" }
}

/// Whether a zero byte would keep [`split`] from reading all of `line`, as it does in UTF-16.
pub fn is_cut_short(line: &[u8]) -> bool {
    line.iter().skip_while(|byte| **byte != 0).any(|byte| *byte != 0)
}

/// Bytes as one quoted word, which [`split`] reads back. It is printable ASCII on one line.
pub fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => text.extend(['\\', byte.into()]),
            b'\n' => text.push_str("\\n"),
            b'\r' => text.push_str("\\r"),
            b'\t' => text.push_str("\\t"),
            0x07 => text.push_str("\\a"),
            0x08 => text.push_str("\\b"),
            b' '..=b'~' => text.push(byte.into()),
            _ => _ = write!(text, "\\x{byte:02x}"),
        }
    }
    text + "\""
}

/// C's `isspace`, which unlike Rust's includes the vertical tab.
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Reads the word at the start of `text`, and returns what follows it.
fn read_word<'a>(text: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], UnbalancedQuotes> {
    let bare_len = text.iter().position(|byte| b" \t\r\n\"'".contains(byte));
    let (bare, rest) = text.split_at(bare_len.unwrap_or(text.len()));
    word.extend_from_slice(bare);
    match rest {
        [quote @ (b'"' | b'\''), quoted @ ..] => read_quoted(*quote, quoted, word),
        _ => Ok(rest),
    }
}

fn read_quoted<'a>(
    quote: u8,
    mut text: &'a [u8],
    word: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    loop {
        let (byte, rest) = match (quote, text) {
            (_, []) => return Err(UnbalancedQuotes),
            (b'"', [b'\\', escaped, rest @ ..]) => unescape(*escaped, rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte == quote => {
                let ends_word = rest.first().is_none_or(|next| is_space(*next));
                return if ends_word { Ok(rest) } else { Err(UnbalancedQuotes) };
            }
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

/// The byte that a backslash and `escaped` stand for, and what is left of `rest`.
fn unescape(escaped: u8, rest: &[u8]) -> (u8, &[u8]) {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    if let (b'x', [high, low, rest @ ..]) = (escaped, rest)
        && let (Some(high), Some(low)) = (digit(high), digit(low))
    {
        return ((high * 16 + low) as u8, rest);
    }
    let byte = match escaped {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    };
    (byte, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_quotes_and_escapes() {
        let cases: [(&[u8], &[&[u8]]); 8] = [
            (b" \t\r\n", &[]),
            (b"  set\tkey  value\r", &[b"set", b"key", b"value"]),
            (br#""" ''"#, &[b"", b""]),
            (br#"a"b c" d"#, &[b"ab c", b"d"]),
            (br#""\x41\xfF\xZ\n\"\\\q""#, &[b"A\xffxZ\n\"\\q"]),
            (br"'it\'s \n'", &[br"it's \n"]),
            (br"bare\n", &[br"bare\n"]),
            (b"one\0two", &[b"one"]),
        ];
        for (line, words) in cases {
            assert_eq!(split(line).unwrap(), words, "{}", line.escape_ascii());
        }
    }

    #[test]
    fn every_quoted_byte_reads_back() {
        let bytes: Vec<u8> = (0..=u8::MAX).collect();
        assert_eq!(split(quoted(&bytes).as_bytes()), Ok(vec![bytes]));
    }

    #[test]
    fn unbalanced_quotes_are_refused() {
        for line in [r#""open"#, "'open", r#""a"b"#, "'a''b'", r#""ends in \"#, r#""a\""#] {
            assert_eq!(split(line.as_bytes()), Err(UnbalancedQuotes), "{line}");
        }
    }
}
