//! The append-only file, in Redis 7's layout: a manifest, a base, and incremental files.

mod data_file;
mod incr_file;
mod manifest;
mod offset_mark;
mod writer;

pub use data_file::{DataFile, FileEnd};
pub use incr_file::IncrFile;
pub use manifest::{AofLayout, Manifest, ManifestEntry};
pub use offset_mark::{MarkKind, OffsetMark};
pub use writer::{AofSink, AofWriter};
