//! The patterns of `BY` and `GET`, which lead from an element to a value in another key.

use std::borrow::Cow;

use memchr::{memchr, memmem};
use rondo_shard::Keys;
use smallvec::SmallVec;

use crate::hash::LiveHash;

#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    /// `#`
    Element,
    /// Any other text with no star.
    Nothing,
    /// `prefix*suffix` for a string, or `prefix*suffix->field` for a field of a hash.
    Key { prefix: &'a [u8], suffix: &'a [u8], field: Option<&'a [u8]> },
}

impl<'a> Pattern<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let Some(star) = memchr(b'*', text) else {
            return if text == b"#" { Pattern::Element } else { Pattern::Nothing };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        match memmem::find(rest, b"->").filter(|arrow| arrow + 2 < rest.len()) {
            Some(arrow) => {
                Pattern::Key { prefix, suffix: &rest[..arrow], field: Some(&rest[arrow + 2..]) }
            }
            None => Pattern::Key { prefix, suffix: rest, field: None },
        }
    }

    pub fn names_keys(self) -> bool {
        matches!(self, Pattern::Key { .. })
    }

    /// The value for `element`. A key of another type counts as missing.
    pub fn find(self, cx: &'a mut Keys, element: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let (prefix, suffix, field) = match self {
            Pattern::Element => return Some(element.into()),
            Pattern::Nothing => return None,
            Pattern::Key { prefix, suffix, field } => (prefix, suffix, field),
        };
        let mut key = SmallVec::<[u8; 128]>::new();
        [prefix, element, suffix].into_iter().for_each(|piece| key.extend_from_slice(piece));
        match field {
            Some(field) => LiveHash::read(cx, &key).ok()?.value(field).map(Cow::Borrowed),
            None => Some(cx.lookup(&key)?.text()?.contiguous()),
        }
    }
}
