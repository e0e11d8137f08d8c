//! The shards' side of a snapshot: each walks its tables while commands go on, and puts the encoded
//! keys in one queue.

mod queue;
mod walk;

use rondo_rdb::Entry;
use rondo_store::{Content, EntryRef, Value};

use crate::eviction::AccessTracker;
pub use queue::{Queue, SnapshotChunk, SnapshotProgress};
pub use walk::Walk;

/// A value that costs more than this to drop takes too long to encode on a core.
const SMALL_DROP_COST: usize = 8;

/// The writer is woken for each chunk of encoded keys, so chunks are large.
pub const PIECE_BYTES: usize = 256 * 1024;

/// A key as a file holds it.
#[inline]
pub fn entry_to_save<'a>(
    db: usize,
    entry: EntryRef<'a>,
    access_tracker: &AccessTracker,
) -> Entry<'a> {
    Entry { usage: access_tracker.usage_to_save(entry.access()), ..Entry::new(db, entry) }
}

/// Returns the value if it is too large to encode on a core, so that the writer must do it.
#[inline]
pub fn large_value(content: Content<'_>) -> Option<&Value> {
    match content {
        Content::Value(value) if value.drop_cost() > SMALL_DROP_COST => Some(value),
        _ => None,
    }
}
