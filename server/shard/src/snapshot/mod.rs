//! The shards' side of a snapshot: each walks its tables while commands go on, and puts the encoded
//! keys in one queue.

mod queue;
mod walk;

pub use queue::{Queue, SnapshotChunk, SnapshotProgress};
use rondo_rdb::Entry;
use rondo_store::{Content, EntryRef, Value};
pub use walk::Walk;

use crate::eviction::AccessTracker;

/// A value that costs more than this to drop takes too long to encode on a core.
const SMALL_DROP_COST: usize = 8;

/// Whoever takes the pieces is woken for each, so they are large.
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

/// The value, if it is one to share with the writer and not to encode in place.
#[inline]
pub fn large_value(content: Content<'_>) -> Option<&Value> {
    match content {
        Content::Value(value) if value.drop_cost() > SMALL_DROP_COST => Some(value),
        _ => None,
    }
}
