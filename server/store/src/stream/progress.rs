//! How far a group has read, and how far it lags.
//!
//! Counting the entries after an id would take a scan. Instead a group counts what it reads and the
//! stream counts what is added, and the lag is the difference. A deletion ahead of the group spoils
//! that, and then the lag is unknown until the group reaches a place whose rank is certain. The
//! cases are Redis's, since clients see the result.

use super::{COUNT_MAX, Entries, StreamId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The last id delivered.
    pub last_id: StreamId,
    /// The rank of that id among all entries ever added, if it is known.
    pub read_count: Option<u64>,
}

impl Progress {
    /// Moves on to `id`, the first entry after the last one delivered.
    pub fn advance(&mut self, id: StreamId, entries: &Entries) {
        let counted = self.trusted_count(entries).filter(|_| self.last_id >= entries.first_id());
        self.read_count = counted.map(|count| (count + 1).min(COUNT_MAX)).or(rank(id, entries));
        self.last_id = id;
    }

    /// The number of entries still to be delivered, if it is known. It is negative if a client has
    /// set the counters that way.
    pub fn lag(&self, entries: &Entries) -> Option<i64> {
        if entries.is_empty() || self.last_id.max(entries.max_deleted_id) < entries.first_id() {
            return Some(entries.len() as i64);
        }
        let read_count = self.trusted_count(entries).or(rank(self.last_id, entries))?;
        Some(entries.added_count.wrapping_sub(read_count) as i64)
    }

    fn trusted_count(&self, entries: &Entries) -> Option<u64> {
        let deleted_id = entries.max_deleted_id;
        self.read_count.filter(|_| deleted_id == StreamId::MIN || deleted_id < self.last_id)
    }
}

/// The number of entries ever added up to `id`, where the counters of a stream that is not empty
/// can tell: at its end, and at its start if it has no holes.
fn rank(id: StreamId, entries: &Entries) -> Option<u64> {
    if id != StreamId::MIN && id < entries.max_deleted_id {
        return None;
    }
    if id == entries.last_id {
        return Some(entries.added_count);
    }
    let removed_count = entries.added_count.saturating_sub(entries.len() as u64);
    let first_id = entries.first_id();
    (id <= first_id && entries.max_deleted_id < first_id)
        .then(|| removed_count + u64::from(id == first_id))
}
