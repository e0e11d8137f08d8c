//! The append-only file, in Redis 7's layout: a manifest, a base, and incremental files.

mod log;
mod manifest;
mod part;

pub use log::{Log, LogSink, Segment};
pub use manifest::{Layout, Manifest, Named};
pub use part::{Part, Tail};
