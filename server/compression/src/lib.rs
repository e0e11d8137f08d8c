//! Compresses values in memory, with dictionaries that it trains on them.
//!
//! Each shard has a [`Compressor`]. It keeps new and hot values plain, compresses the others as
//! their database's `Model` says, and takes a `Sample` whenever enough has been written. The
//! [`Trainer`], which all shards share, reviews the model against each sample, off the cores.
//!
//! New and hot values wait in two queues. One whose access field has changed by its turn goes round
//! again, so a read of a plain value costs nothing more. Each part ends by compressing up to three
//! times what it wrote, which keeps up with eviction, and slices do the rest.
//!
//! A value names a dictionary in its keyspace's list, which counts their users. So a dictionary
//! goes wherever its keyspace goes, and ends with its last value. A value that leaves its key is
//! decompressed. A load waits for the trainer, and ends only when its values are compressed.
//!
//! Nothing here has a clock or a thread, or knows of commands.

mod compressor;
mod estimate;
mod identities;
mod model;
mod queue;
mod review;
mod sample;
mod trainer;
mod value_kind;
mod zstd;

use std::ops::RangeInclusive;

pub use compressor::{Compressor, Conditions};
pub use estimate::estimate_saving;
pub use trainer::Trainer;
pub use zstd::Footprint;

/// Shorter values have little to give, and longer ones would hold up a core.
const PLAIN_LENS: RangeInclusive<usize> = 48..=zstd::BLOCK_MAX_BYTES;
/// What an entry keeps beside a payload.
const HEADER_BYTES: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Off,
    On,
    /// For tests: every value is compressed at once, however short or hot, and dictionaries are
    /// replaced after every few writes.
    Forced,
}

impl Mode {
    /// The plain length of an entry's value, if that is one to compress.
    #[inline]
    fn takes(self, entry: rondo_store::EntryRef) -> Option<usize> {
        let least = if self == Mode::Forced { 0 } else { *PLAIN_LENS.start() };
        entry.content().plain_len().filter(|len| (least..=*PLAIN_LENS.end()).contains(len))
    }
}

/// Whether a payload saves enough to pay for decompressing it at each read.
fn is_worthwhile(payload_len: usize, plain_len: usize) -> bool {
    payload_len + HEADER_BYTES <= plain_len - plain_len / 8
}
