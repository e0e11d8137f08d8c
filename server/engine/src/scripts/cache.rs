//! The scripts that `EVALSHA` knows.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};

use rondo_lua::{Script, ScriptSha};

use crate::prelude::*;

/// As in Redis, so that a client that puts its arguments into its scripts cannot fill the memory.
const EVICTABLE_MAX: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retention {
    /// `EVAL` brought it.
    Evictable,
    /// `SCRIPT LOAD` brought it.
    Permanent,
}

struct Entry {
    script: Arc<Script>,
    added: u64,
    /// The cache's clock at its last run.
    used: Gauge,
}

/// A script as a key that its source finds, which spares `EVAL` a SHA-1.
#[derive(Clone)]
struct BySource(Arc<Script>);

impl Borrow<[u8]> for BySource {
    fn borrow(&self) -> &[u8] {
        &self.0.source
    }
}

impl Hash for BySource {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.source.hash(hasher);
    }
}

impl PartialEq for BySource {
    fn eq(&self, other: &Self) -> bool {
        self.0.source == other.0.source
    }
}

impl Eq for BySource {}

#[derive(Clone, Default)]
pub struct ScriptCache {
    by_digest: SharedMap<ScriptSha, Arc<Entry>>,
    by_source: SharedMap<BySource, Arc<Entry>>,
    evictable: SharedMap<ScriptSha, Arc<Entry>>,
    /// Ticks only when a script is added, so that cores running the same scripts write nothing.
    clock: u64,
    source_bytes: usize,
    flush_count: u64,
}

/// A script that has been found.
pub struct Cached<'a> {
    entry: &'a Entry,
    clock: u64,
}

impl<'a> Cached<'a> {
    #[inline]
    pub fn script(&self) -> &'a Arc<Script> {
        &self.entry.script
    }

    /// The script, which now counts as recently used.
    #[inline]
    pub fn touch(&self) -> &'a Arc<Script> {
        if self.entry.used.get() < self.clock {
            self.entry.used.set(self.clock);
        }
        self.script()
    }
}

impl ScriptCache {
    pub fn count(&self) -> usize {
        self.by_digest.len()
    }

    pub fn source_bytes(&self) -> usize {
        self.source_bytes
    }

    pub(super) fn flush_count(&self) -> u64 {
        self.flush_count
    }

    #[inline]
    pub fn named(&self, digest: &[u8]) -> Option<Cached<'_>> {
        let entry = self.by_digest.get(&ScriptSha::parse(digest)?)?;
        Some(Cached { entry, clock: self.clock })
    }

    #[inline]
    pub fn with_source(&self, source: &[u8]) -> Option<Cached<'_>> {
        self.by_source.get(source).map(|entry| Cached { entry, clock: self.clock })
    }

    /// Adds a script in place of any with its digest. Returns whether another had to go for it.
    pub fn insert(&mut self, script: &Arc<Script>, retention: Retention) -> bool {
        self.remove(script.digest);
        let evicts = retention == Retention::Evictable && self.evictable.len() >= EVICTABLE_MAX;
        if evicts {
            let age = |entry: &&Arc<Entry>| (entry.used.get(), entry.added);
            let oldest = self.evictable.values().min_by_key(age).map(|entry| entry.script.digest);
            oldest.into_iter().for_each(|digest| self.remove(digest));
        }
        let entry = Entry { script: Arc::clone(script), added: self.clock, used: Gauge::default() };
        entry.used.set(self.clock);
        self.clock += 1;
        self.source_bytes += script.source.len();
        let entry = Arc::new(entry);
        if retention == Retention::Evictable {
            self.evictable.insert(script.digest, Arc::clone(&entry));
        }
        self.by_source.insert(BySource(Arc::clone(script)), Arc::clone(&entry));
        self.by_digest.insert(script.digest, entry);
        evicts
    }

    pub fn flush(&mut self) {
        *self = ScriptCache { flush_count: self.flush_count + 1, ..ScriptCache::default() };
    }

    fn remove(&mut self, digest: ScriptSha) {
        if let Some(entry) = self.by_digest.remove(&digest) {
            self.by_source.remove(&*entry.script.source);
            self.evictable.remove(&digest);
            self.source_bytes -= entry.script.source.len();
        }
    }
}
