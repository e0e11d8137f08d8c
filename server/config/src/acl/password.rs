//! Passwords, which are kept only as hashes and compared in constant time.

use std::fmt;

use rondo_model::error::RuleError;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PasswordHash([u8; 32]);

impl PasswordHash {
    pub fn of(password: &[u8]) -> Self {
        PasswordHash(Sha256::digest(password).into())
    }

    pub fn parse(digits: &[u8]) -> Result<Self, RuleError> {
        let mut hash = [0; 32];
        let is_sound = !digits.iter().any(u8::is_ascii_uppercase)
            && hex::decode_to_slice(digits, &mut hash).is_ok();
        is_sound.then_some(PasswordHash(hash)).ok_or(RuleError::PasswordHash)
    }

    /// Compares in constant time, so that timing reveals neither which hash matched nor how nearly.
    pub(crate) fn is_among(&self, hashes: &[PasswordHash]) -> bool {
        hashes.iter().fold(Choice::from(0), |found, hash| found | hash.0.ct_eq(&self.0)).into()
    }

    pub fn to_hex(self) -> String {
        hex::encode(self.0)
    }
}

/// Text that may hold a password, and so does not show in a `Debug` print.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(pub Vec<u8>);

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("(redacted)")
    }
}
