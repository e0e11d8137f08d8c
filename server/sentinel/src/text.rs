//! Reads the small values that commands, the file and hello messages have in common.

use rondo_resp::number::parse_i64;

/// The longest time that a setting takes, so that sums and multiples of times cannot overflow.
const MOST_MS: u64 = 1 << 40;
const MOST_WORD_BYTES: usize = 256;
const MOST_SHOWN_BYTES: usize = 128;

pub fn number<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    parse_i64(text)?.try_into().ok()
}

pub fn milliseconds(text: &[u8]) -> Option<u64> {
    number(text).filter(|ms| *ms <= MOST_MS)
}

pub fn positive(text: &[u8]) -> Option<u64> {
    milliseconds(text).filter(|value| *value > 0)
}

pub fn yes_or_no(text: &[u8]) -> Option<bool> {
    let is_yes = text.eq_ignore_ascii_case(b"yes");
    (is_yes || text.eq_ignore_ascii_case(b"no")).then_some(is_yes)
}

/// Refuses text with a comma, a space or a control character, since it would not stay one field in
/// a hello message, an event or a line of `INFO`.
pub fn word(text: &[u8]) -> Option<&str> {
    let splits = |letter: char| letter == ',' || letter.is_whitespace() || letter.is_control();
    let text = str::from_utf8(text).ok()?;
    ((1..=MOST_WORD_BYTES).contains(&text.len()) && !text.contains(splits)).then_some(text)
}

/// The start of a client's text, as an error quotes it.
pub fn shown(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(MOST_SHOWN_BYTES)]).into()
}

pub fn keyword(text: &[u8]) -> String {
    shown(text).to_ascii_lowercase()
}
