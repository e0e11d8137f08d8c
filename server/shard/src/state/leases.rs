//! The rights to fill missing keys that one shard has given out.
//!
//! A lease names its key by hash, so that it is small however long the key. Should two keys share a
//! hash, one waits for the other or voids it, and neither is ever filled wrongly.

use crate::prelude::*;

/// Past this many leases, the one that lapses first is voided, which costs only a second fill.
const LEASES_MAX: usize = 100_000;

/// A lease keeps a key up to this long, for `UNLINK.MATCH`. A longer one matches every pattern.
const KEPT_KEY_BYTES: usize = 128;

/// A database's number and a key's hash.
pub type LeaseKey = (usize, KeyHash);
type KeptKey = Option<Box<[u8]>>;

#[derive(Clone, Copy)]
pub struct Lease {
    pub token: u64,
    /// The first moment at which it no longer holds.
    pub lapses_ms: u64,
}

#[derive(Default)]
pub struct Leases {
    by_subject: HashMap<LeaseKey, (Lease, KeptKey)>,
    by_lapse: BTreeSet<(u64, LeaseKey)>,
}

impl Leases {
    /// Counts the leases, including lapsed ones that are not yet removed.
    #[inline]
    pub fn count(&self) -> usize {
        self.by_lapse.len()
    }

    pub fn get(&self, subject: LeaseKey, now_ms: u64) -> Option<Lease> {
        self.by_subject
            .get(&subject)
            .map(|(lease, _)| *lease)
            .filter(|lease| now_ms < lease.lapses_ms)
    }

    pub(crate) fn grant(&mut self, subject: LeaseKey, key: Option<&[u8]>, lease: Lease) {
        self.void(subject);
        if self.count() >= LEASES_MAX {
            self.forget_lapsed(u64::MAX, 1);
        }
        self.by_subject
            .insert(subject, (lease, key.filter(|key| key.len() <= KEPT_KEY_BYTES).map(Box::from)));
        self.by_lapse.insert((lease.lapses_ms, subject));
    }

    /// Returns whether there was one.
    pub(crate) fn void(&mut self, subject: LeaseKey) -> bool {
        let lease = self.by_subject.remove(&subject);
        lease.is_some_and(|(lease, _)| self.by_lapse.remove(&(lease.lapses_ms, subject)))
    }

    /// The databases that have leases.
    pub fn databases(&self) -> BTreeSet<usize> {
        self.by_subject.keys().map(|&(db, _)| db).collect()
    }

    pub(crate) fn void_database(&mut self, db: usize) {
        self.by_subject.retain(|subject, _| subject.0 != db);
        self.by_lapse.retain(|(_, subject)| subject.0 != db);
    }

    /// The leases in a database whose keys may be among those that are picked.
    pub(crate) fn picked(&self, db: usize, is_picked: impl Fn(&[u8]) -> bool) -> Vec<LeaseKey> {
        let in_db = self.by_subject.iter().filter(|(subject, _)| subject.0 == db);
        let picked = in_db.filter(|(_, (_, key))| key.as_deref().is_none_or(&is_picked));
        picked.map(|(subject, _)| *subject).collect()
    }

    /// Moves all leases back after the clock has stepped back, so that none lasts longer.
    pub fn set_back(&mut self, step_ms: u64) {
        for (subject, (lease, key)) in std::mem::take(self).by_subject {
            let lapses_ms = lease.lapses_ms.saturating_sub(step_ms);
            self.grant(subject, key.as_deref(), Lease { lapses_ms, ..lease });
        }
    }

    pub fn next_lapse_ms(&self) -> Option<u64> {
        self.by_lapse.first().map(|(lapses_ms, _)| *lapses_ms)
    }

    pub(crate) fn forget_lapsed(&mut self, now_ms: u64, most: usize) {
        for _ in 0..most {
            match self.by_lapse.first() {
                Some(&(lapses_ms, subject)) if lapses_ms <= now_ms => self.void(subject),
                Some(_) => return,
                None => return self.by_subject.shrink_to_fit(),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_the_lease_that_lapses_first_goes() {
        let (mut leases, subject) = (Leases::default(), |db| (db, KeyHash::default()));
        for db in 0..=LEASES_MAX {
            leases.grant(subject(db), None, Lease { token: 1, lapses_ms: 10 + db as u64 });
        }
        assert_eq!(leases.count(), LEASES_MAX);
        assert!(leases.get(subject(0), 0).is_none() && leases.get(subject(1), 0).is_some());
    }
}
