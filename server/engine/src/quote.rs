//! Bytes as one quoted word, which `rondo_resp::words::split` reads back.

use std::fmt::Write;

/// The result is printable ASCII on one line, whatever the bytes are.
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

#[test]
fn every_byte_reads_back() {
    let bytes: Vec<u8> = (0..=u8::MAX).collect();
    assert_eq!(rondo_resp::words::split(quoted(&bytes).as_bytes()), Ok(vec![bytes]));
}
