//! Sorts values into kinds, each of which may get a dictionary of its own.
//!
//! A wrong guess costs only bytes: kinds that turn out to be rare all share one dictionary.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use rondo_store::{EntryRef, Kind};

const HEAD_BYTES: usize = 32;

/// A hash of a key's prefix, its type and how its value starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValueKind(u64);

impl ValueKind {
    pub fn of(entry: EntryRef, plain: &[u8]) -> ValueKind {
        let format = (entry.content().kind() == Kind::String).then(|| format(head(plain)));
        ValueKind(FixedState::default().hash_one((prefix(head(entry.key())), format)))
    }
}

fn head(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(HEAD_BYTES)]
}

/// What precedes the first colon, unless that has a digit and so is likely to name one thing.
fn prefix(key: &[u8]) -> &[u8] {
    let end = key.iter().position(|&byte| byte == b':' || byte.is_ascii_digit());
    end.filter(|&end| key[end] == b':').map_or(&[], |end| &key[..end])
}

/// The first name of a JSON document, the first byte of binary data, and nothing for other text.
fn format(value: &[u8]) -> &[u8] {
    // The head may end within a character.
    let is_text = !str::from_utf8(value).is_err_and(|error| error.error_len().is_some())
        && value.iter().all(|&byte| byte >= b'\t');
    match value {
        [b'{', b'"', ..] | [b'[', b'{', ..] => prefix(value),
        _ if is_text => &[],
        _ => &value[..1],
    }
}
