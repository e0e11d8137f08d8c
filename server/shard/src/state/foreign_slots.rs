//! The slots of other masters whose keys a shard holds, and must not serve.
//!
//! The keys of a slot that is imported key by key are not among them: those are the only copies.

use rondo_resp::slot::slot_of;

use crate::prelude::*;

#[derive(Default)]
pub struct ForeignSlots {
    /// The slots whose keys are stale. A master deletes them, and a replica once it is promoted.
    pub lost: BTreeSet<usize>,
    /// The slots that this node or its master is importing, each with its atomic migration's name.
    /// Until that migration succeeds, the source node has the true keys.
    pub imported: BTreeMap<usize, Arc<[u8]>>,
    /// Whether a task to delete more of the lost keys is already submitted.
    pub is_deleting: bool,
    /// How often keys were removed wholesale, which no migration survives. It is the same on all
    /// shards.
    pub flush_count: u64,
}

impl ForeignSlots {
    /// Whether a key is part of an unfinished import. Clients do not see it, and only the source
    /// expires or evicts it.
    #[inline]
    pub fn hides(&self, key: &[u8]) -> bool {
        !self.imported.is_empty() && self.imported.contains_key(&slot_of(key))
    }

    /// Ends the imports whose names are picked.
    pub fn end_imports(&mut self, is_picked: impl Fn(&[u8]) -> bool, has_succeeded: bool) {
        let ended = self.imported.extract_if(.., |_, name| is_picked(name));
        self.lost.extend(ended.map(|(slot, _)| slot).filter(|_| !has_succeeded));
    }
}
