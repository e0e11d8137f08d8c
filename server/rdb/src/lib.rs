//! Redis's snapshot format: files and `DUMP` payloads. Nothing here has a clock or opens a file.
//!
//! | To | Use |
//! |---|---|
//! | save | an [`Encoder`] on each shard, whose [`EncodedKeys`]s go to one [`FileWriter`] in any order |
//! | load | one [`Splitter`], whose [`Batch`]es go to threads that each have a [`Decoder`] |
//! | exchange a value or functions | [`dump`], [`dump_functions`] and [`Payload`] |
//! | inspect a file | [`check`] |

#![forbid(unsafe_code)]

mod check;
mod error;
mod format;
mod listpack;
mod lzf;
mod payload;
mod read;
mod write;

pub use check::{CheckError, Summary, check};
pub use error::{Error, ErrorKind};
pub use format::{AccessInfo, Checksum, Flavor, STRING_MAX_BYTES, Version};
pub use payload::{Payload, dump, dump_functions};
pub use read::{Batch, Decoder, MetadataRecord, Record, Splitter};
pub use write::{EncodedKeys, Encoder, Entry, FileWriter, Finished, Options, WRITE_MAX_BYTES};
