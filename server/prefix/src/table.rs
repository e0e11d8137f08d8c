//! The declared prefixes, in the form in which keys are matched with them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::trie::Trie;
use crate::{Quota, Usage};

pub type Declarations = BTreeMap<Box<[u8]>, Quota>;

#[derive(Clone)]
pub struct Prefix {
    /// Its place in every tally. It stays for as long as the prefix is declared.
    pub id: usize,
    /// Tallies list the keys of a prefix with a limit, so that victims are found among any number
    /// of other keys.
    pub(crate) is_indexed: bool,
    pub usage: Arc<Usage>,
    pub name: Arc<[u8]>,
}

/// Says where each key is counted. When it is replaced, the keys have to be counted again.
pub struct PrefixTable {
    /// Sorted by name.
    prefixes: Vec<Prefix>,
    pub(crate) trie: Trie,
}

impl Default for PrefixTable {
    fn default() -> Self {
        PrefixTable::new(Vec::new())
    }
}

impl PrefixTable {
    fn new(prefixes: Vec<Prefix>) -> Self {
        PrefixTable { trie: Trie::new(prefixes.iter().map(|prefix| &*prefix.name)), prefixes }
    }

    /// The longest prefix of a key.
    #[inline(always)]
    pub fn prefix_of(&self, key: &[u8]) -> Option<&Prefix> {
        self.prefixes.get(self.trie.longest_in(key)?)
    }

    pub fn get(&self, name: &[u8]) -> Option<&Prefix> {
        self.place_of(name).map(|place| &self.prefixes[place])
    }

    pub(crate) fn place_of(&self, name: &[u8]) -> Option<usize> {
        self.trie.longest_in(name).filter(|&place| self.prefixes[place].name.len() == name.len())
    }

    /// Sorted by name.
    pub fn all(&self) -> &[Prefix] {
        &self.prefixes
    }
}

/// The prefixes that are in force.
#[derive(Clone, Default)]
pub struct Prefixes {
    pub table: Arc<PrefixTable>,
    pub has_reserves: bool,
    pub least_limit_bytes: Option<usize>,
    /// No table so far has had an id this high.
    id_end: usize,
    over_count: Arc<AtomicUsize>,
    /// Set while a task to evict from the prefixes that are past their limits is waiting.
    pub is_trimming: Arc<AtomicBool>,
}

impl Prefixes {
    /// Puts other declarations in force, while all shards are held. An id is given out again only
    /// if `is_counted`, which says that no tally still follows an earlier table.
    pub fn declare(&mut self, declarations: &Declarations, shard_count: usize, is_counted: bool) {
        let old = &self.table;
        for gone in old.all().iter().filter(|it| !declarations.contains_key(&*it.name)) {
            gone.usage.set_quota(Quota::default(), shard_count);
        }
        let used_ids = BTreeSet::from_iter(old.all().iter().map(|prefix| prefix.id));
        let mut next_id = if is_counted { 0 } else { self.id_end };
        let prefixes = Vec::from_iter(declarations.iter().map(|(name, &quota)| {
            let known = old.get(name).cloned().unwrap_or_else(|| {
                while used_ids.contains(&next_id) {
                    next_id += 1;
                }
                next_id += 1;
                let usage = Arc::new(Usage::new(&self.over_count));
                Prefix { id: next_id - 1, is_indexed: false, usage, name: Arc::from(&**name) }
            });
            known.usage.set_quota(quota, shard_count);
            Prefix { is_indexed: quota.limit_bytes > 0, ..known }
        }));
        let layout = |prefix: &Prefix| (prefix.id, prefix.is_indexed);
        if !prefixes.iter().map(layout).eq(old.all().iter().map(layout)) {
            self.table = Arc::new(PrefixTable::new(prefixes));
        }
        self.id_end = self.id_end.max(next_id);
        self.has_reserves = declarations.values().any(|quota| quota.reserve_bytes > 0);
        let limits = declarations.values().map(|quota| quota.limit_bytes);
        self.least_limit_bytes = limits.filter(|&bytes| bytes > 0).min();
    }

    #[inline]
    pub fn is_any_over_limit(&self) -> bool {
        self.least_limit_bytes.is_some() && self.over_count.load(Relaxed) != 0
    }

    /// Whether a key's prefix is within its reserve.
    #[inline]
    pub fn is_reserved(&self, key: &[u8]) -> bool {
        self.has_reserves
            && self.table.prefix_of(key).is_some_and(|it| it.usage.is_within_reserve())
    }
}
