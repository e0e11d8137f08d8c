//! Writing: from values to bytes, in the lowest version that holds them.

mod bloom;
mod encoder;
mod file;
mod stream;
mod value;
mod writer;

pub use encoder::{EncodedKeys, Encoder, Entry};
pub use file::{FileWriter, Finished, WRITE_MAX_BYTES};
pub(crate) use value::encoding_of;
pub(crate) use writer::RdbWriter;

use crate::Flavor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub flavor: Flavor,
    /// `rdbcompression`.
    pub compresses: bool,
    /// `rdbchecksum`. A payload has its checksum regardless.
    pub has_checksum: bool,
    /// Whether a stream tells when its consumers were last active, which Redis 7.0 cannot read.
    pub has_active_times: bool,
    /// Whether a stream's idempotent producers and released entries go in the revisions of Redis
    /// 8.8. Otherwise, and always in Valkey's flavor, they go in a supplement that only Rondo
    /// reads.
    pub has_newest_streams: bool,
    /// Whether a hash has its fields' deadlines, whose form Redis and Valkey do not share.
    pub has_field_deadlines: bool,
}

impl Options {
    /// A replica does not tell its version, so it gets the oldest stream revision. It loses nothing
    /// by that, since it keeps its consumers' times by its own clock.
    pub fn for_replicas(self) -> Options {
        Options { has_active_times: false, has_newest_streams: false, ..self }
    }
}

impl Default for Options {
    fn default() -> Self {
        Options {
            flavor: Flavor::Redis,
            compresses: true,
            has_checksum: true,
            has_active_times: true,
            has_newest_streams: true,
            has_field_deadlines: true,
        }
    }
}
