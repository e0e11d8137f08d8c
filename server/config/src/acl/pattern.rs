//! The patterns of keys and channels, and the rights that go with a key's.

use rondo_resp::glob;

use crate::prelude::*;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Rights: u8 {
        const READ = 1 << 0;
        const WRITE = 1 << 1;
    }
}

impl Rights {
    /// The rights that a key's flags need. Seeing only its existence, type or size needs none.
    #[inline]
    pub(crate) fn needed_for(flags: KeyFlags) -> Rights {
        let mut rights = Rights::empty();
        rights.set(Rights::READ, flags.contains(KeyFlags::ACCESS));
        let changes = KeyFlags::INSERT | KeyFlags::UPDATE | KeyFlags::DELETE;
        rights.set(Rights::WRITE, flags.intersects(changes));
        rights
    }

    /// Reads what stands between `%` and `~`.
    pub fn parse(letters: &[u8]) -> Result<Rights, RuleError> {
        match letters.to_ascii_uppercase().as_slice() {
            b"R" => Ok(Rights::READ),
            b"W" => Ok(Rights::WRITE),
            b"RW" | b"WR" => Ok(Rights::all()),
            _ => Err(RuleError::Syntax),
        }
    }

    /// What a rule with these rights starts with.
    pub fn sign(self) -> &'static [u8] {
        match self {
            Rights::READ => b"%R~",
            Rights::WRITE => b"%W~",
            _ => b"~",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    text: Box<[u8]>,
    /// Most patterns are plain text and a last `*`, which one comparison decides.
    is_prefix: bool,
}

impl Pattern {
    pub fn parse(text: &[u8]) -> Result<Pattern, RuleError> {
        let is_plain = |text: &[u8]| !text.iter().any(|byte| b"*?[\\".contains(byte));
        let is_prefix = text.strip_suffix(b"*").is_some_and(is_plain);
        is_word(text).then(|| Pattern { text: text.into(), is_prefix }).ok_or(RuleError::Syntax)
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        if self.is_prefix {
            name.starts_with(&self.text[..self.text.len() - 1])
        } else {
            glob::matches(&self.text, name)
        }
    }
}

/// Whether `text` stays one word in a line of rules.
pub fn is_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| matches!(byte, 0 | b' ' | b'\t'..=b'\r'))
}
