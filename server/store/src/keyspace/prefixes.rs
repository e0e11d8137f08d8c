//! Keeps a keyspace's tally of the declared prefixes.

use std::sync::Arc;

use rondo_prefix::{Prefix, PrefixTable, TableHash, Tally, Weight};

use super::Keyspace;
use crate::{EntryRef, KeyHash, Slot};

impl TableHash for KeyHash {
    #[inline]
    fn cursor(self) -> u64 {
        KeyHash::cursor(self)
    }
}

impl EntryRef<'_> {
    #[inline]
    pub fn weight(self) -> Weight {
        Weight { bytes: self.memory_bytes(), has_deadline: self.deadline_ms().is_some() }
    }
}

impl Keyspace {
    /// `None` while no prefix is declared.
    pub fn tally(&self) -> Option<&Tally<KeyHash>> {
        self.tally.as_deref()
    }

    pub fn tally_mut(&mut self) -> Option<&mut Tally<KeyHash>> {
        self.tally.as_deref_mut()
    }

    /// The prefix under which an entry is counted.
    #[inline]
    pub fn prefix_at(&self, slot: Slot) -> Option<&Prefix> {
        self.tally()?.prefix_of(self.entry(slot).key(), slot.hash())
    }

    /// Gives a keyspace without keys its tally.
    pub(crate) fn begin_tally(&mut self, table: &Arc<PrefixTable>) {
        self.tally = (!table.all().is_empty()).then(|| Box::new(Tally::new(Arc::clone(table))));
    }

    /// Whether all keys are counted under `table`.
    pub(crate) fn follows(&self, table: &Arc<PrefixTable>) -> bool {
        self.tally().map_or(table.all().is_empty(), |tally| tally.follows(table))
    }

    /// Counts one more segment's keys under `table`, or first under the one before it.
    pub(crate) fn recount_segment(&mut self, table: &Arc<PrefixTable>) {
        let tally = self.tally.get_or_insert_with(|| Box::new(Tally::new(Arc::default())));
        let cursor = self.table.scan_segment(tally.recount_cursor(table), |entry| {
            tally.recount_key(entry.key(), || (self.table.hash(entry.key()), entry.weight()));
        });
        tally.advance_recount(cursor);
        self.tally.take_if(|tally| tally.follows(table) && table.all().is_empty());
    }

    /// What to pass to [`Keyspace::tally_change`] after an entry has changed.
    #[inline(always)]
    pub(super) fn tallied_weight(&self, slot: Slot) -> Option<Weight> {
        self.tally.is_some().then(|| self.weight_at(slot))
    }

    #[inline(never)]
    fn weight_at(&self, slot: Slot) -> Weight {
        self.entry(slot).weight()
    }

    #[inline(always)]
    pub(super) fn tally_change(&mut self, slot: Slot, old: Option<Weight>) {
        if old.is_some() {
            self.tally_entry(slot, |new| (old, Some(new)));
        }
    }

    /// `weights` gets what the entry weighs now, and gives what it did before and does after.
    #[inline(always)]
    pub(super) fn tally_entry(
        &mut self,
        slot: Slot,
        weights: impl FnOnce(Weight) -> (Option<Weight>, Option<Weight>),
    ) {
        if self.tally.is_some() {
            self.update_tally(slot, weights);
        }
    }

    #[inline(never)]
    fn update_tally(
        &mut self,
        slot: Slot,
        weights: impl FnOnce(Weight) -> (Option<Weight>, Option<Weight>),
    ) {
        let entry = self.table.entry(slot);
        let (old, new) = weights(entry.weight());
        if let Some(tally) = self.tally.as_mut().filter(|_| old != new) {
            tally.change(entry.key(), slot.hash(), old, new);
        }
    }

    /// Panics unless the tally and the key sizes equal a recount. It is for tests.
    pub fn audit(&self) {
        let mut sizes = crate::KeySizes::default();
        self.iter().for_each(|entry| sizes.add(crate::key_sizes::SizeBin::of(entry.content())));
        assert_eq!(Vec::from_iter(self.sizes.bins()), Vec::from_iter(sizes.bins()));
        if let Some(tally) = self.tally() {
            tally.audit(self.iter().map(|it| (it.key(), self.hash(it.key()), it.weight())));
        }
    }
}
