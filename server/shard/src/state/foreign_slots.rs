//! The slots of other masters whose keys a shard holds, and must not serve.
//!
//! The keys of a slot that is imported key by key are not among them: those are the only copies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Default)]
pub struct ForeignSlots {
    /// Their keys are stale. A master deletes them, and a replica does once it is promoted.
    pub lost: BTreeSet<usize>,
    /// A replica's master is copying these in the atomic migration of the given name. Until that
    /// has succeeded, the source has the true keys.
    pub imported: BTreeMap<usize, Arc<[u8]>>,
    /// The next slice of the deletion is submitted.
    pub is_deleting: bool,
}

impl ForeignSlots {
    /// Ends the imports whose names are picked.
    pub fn end_imports(&mut self, is_picked: impl Fn(&[u8]) -> bool, has_succeeded: bool) {
        let ended = self.imported.extract_if(.., |_, name| is_picked(name));
        self.lost.extend(ended.map(|(slot, _)| slot).filter(|_| !has_succeeded));
    }
}
