//! What has happened to each prefix's keys on one shard.

use std::sync::Arc;

use crate::{Prefix, PrefixTable};

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub hits: u64,
    pub misses: u64,
    pub expired: u64,
    pub evicted: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.hits += other.hits;
        self.misses += other.misses;
        self.expired += other.expired;
        self.evicted += other.evicted;
    }
}

#[derive(Default)]
pub struct Counters {
    /// `None` while no prefix is declared.
    table: Option<Arc<PrefixTable>>,
    /// In the table's order.
    counts: Vec<Counts>,
}

impl Counters {
    pub fn new(table: &Arc<PrefixTable>) -> Self {
        let mut counters = Counters::default();
        counters.follow(table);
        counters
    }

    /// Keeps the counts of the prefixes that are in both tables.
    pub fn follow(&mut self, table: &Arc<PrefixTable>) {
        self.counts = table.all().iter().map(|prefix| self.of(prefix)).collect();
        self.table = (!table.all().is_empty()).then(|| Arc::clone(table));
    }

    #[inline(always)]
    pub fn note_read(&mut self, key: &[u8], is_hit: bool) {
        if self.table.is_some() {
            self.count_read(key, is_hit);
        }
    }

    #[inline(never)]
    fn count_read(&mut self, key: &[u8], is_hit: bool) {
        self.note(key, |counts| {
            counts.hits += u64::from(is_hit);
            counts.misses += u64::from(!is_hit);
        });
    }

    #[inline(always)]
    pub fn note(&mut self, key: &[u8], count: impl FnOnce(&mut Counts)) {
        if let Some(place) = self.table.as_ref().and_then(|table| table.trie.longest_in(key)) {
            count(&mut self.counts[place]);
        }
    }

    pub fn of(&self, prefix: &Prefix) -> Counts {
        let place = self.table.as_ref().and_then(|table| table.place_of(&prefix.name));
        place.map(|place| self.counts[place]).unwrap_or_default()
    }

    pub fn reset(&mut self) {
        self.counts.fill(Counts::default());
    }
}
