//! From values to bytes, in the lowest version that holds them.

mod bloom;
mod encoder;
mod file;
mod scribe;
mod stream;
mod value;

pub use encoder::{Encoder, Entry, Piece};
pub use file::{FileWriter, Finished, WRITE_MAX_BYTES};
pub(crate) use scribe::Scribe;
pub(crate) use value::encoding_of;

use crate::Flavor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub flavor: Flavor,
    /// `rdbcompression`.
    pub compresses: bool,
    /// `rdbchecksum`. A payload has its checksum regardless.
    pub has_checksum: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options { flavor: Flavor::Redis, compresses: true, has_checksum: true }
    }
}
