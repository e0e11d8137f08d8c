//! The copy of one slot that is made in several slices, as of the position at which it began.
//!
//! A slot is walked in the order of its fingerprints. A key ahead of the cursor is saved before it
//! first changes, and is then skipped, as one is that was created since.

use foldhash::HashSet;
use rondo_resp::slot::slot_of;
use rondo_store::Fingerprint;

use crate::keys::Detached;
use crate::prelude::*;

#[derive(Default)]
pub(crate) struct SlotCopy {
    pub migration: u64,
    pub slot: usize,
    pub cursor: Fingerprint,
    pub skipped: HashSet<Box<[u8]>>,
    /// What the next slice has to hand over first.
    pub saved: Vec<(Box<[u8]>, Detached)>,
}

impl SlotCopy {
    /// Must be called before an entry that `existed` changes, and after one that did not is made.
    #[cold]
    pub fn note_change(&mut self, keyspace: &Keyspace, place: Slot, existed: bool) {
        let entry = keyspace.entry(place);
        if place.hash().fingerprint() >= self.cursor
            && slot_of(entry.key()) == self.slot
            && self.skipped.insert(entry.key().into())
            && existed
        {
            self.saved.push((entry.key().into(), keyspace.with_expanded(entry, Detached::copy_of)));
        }
    }
}
