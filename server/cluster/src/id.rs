//! The names of nodes and of shards.

use std::fmt;

/// Forty lower-case letters or digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id([u8; Id::LEN]);

impl Id {
    pub const LEN: usize = 40;

    pub fn random(rng: &mut fastrand::Rng) -> Id {
        Id(std::array::from_fn(|_| rng.digit(16) as u8))
    }

    pub fn parse(bytes: &[u8]) -> Option<Id> {
        let bytes: [u8; Id::LEN] = bytes.try_into().ok()?;
        let is_valid = |byte: &u8| byte.is_ascii_digit() | byte.is_ascii_lowercase();
        bytes.iter().fold(true, |all, byte| all & is_valid(byte)).then_some(Id(bytes))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Default for Id {
    fn default() -> Id {
        Id([b'0'; Id::LEN])
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
