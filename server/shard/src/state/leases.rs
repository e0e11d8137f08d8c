//! The rights to fill missing keys that one shard has given out.
//!
//! A lease names its key by hash, so that it is small however long the key. Should two keys share a
//! hash, one waits for the other or voids it, and neither is ever filled wrongly.
//!
//! A key has several leases when their holders have disconnected. Only the newest keeps other
//! callers out, but any may fill the key, since a client may do so through another connection.

use crate::prelude::*;

/// Past this many leases, the one that lapses first is voided, which costs only a second fill.
const LEASES_MAX: usize = 100_000;

/// Past this many on one key, each new lease replaces the newest. The oldest are kept, or else a
/// flood of short connections could void every lease before its fill arrives.
const LEASES_PER_KEY_MAX: usize = 16;

/// A lease keeps a key up to this long, for `UNLINK.MATCH`. A longer one matches every pattern.
const KEPT_KEY_BYTES: usize = 128;

/// A database's number and a key's hash.
pub type LeaseKey = (usize, KeyHash);
/// A database's number and a whole key, which is what waiters are queued under.
type AwaitedKey = (usize, Box<[u8]>);

#[derive(Clone, Copy)]
pub struct Lease {
    pub token: u64,
    /// The first moment at which it no longer holds.
    pub lapses_ms: u64,
    pub holder: Address,
}

#[derive(Default)]
struct LeasedKey {
    name: Option<Box<[u8]>>,
    /// Oldest first, and never empty.
    leases: SmallVec<[Lease; 1]>,
}

#[derive(Default)]
pub struct Leases {
    by_subject: HashMap<LeaseKey, LeasedKey>,
    /// The last member is the token.
    by_lapse: BTreeSet<(u64, LeaseKey, u64)>,
    /// The key of each lease that someone has waited for, by holder and token.
    awaited: BTreeMap<(ClientId, u64), AwaitedKey>,
}

impl Leases {
    /// Counts the leases, including lapsed ones that are not yet removed.
    #[inline]
    pub fn count(&self) -> usize {
        self.by_lapse.len()
    }

    /// A key's leases that have not lapsed, oldest first.
    pub(crate) fn valid(
        &self,
        subject: LeaseKey,
        now_ms: u64,
    ) -> impl DoubleEndedIterator<Item = &Lease> {
        let leases = self.by_subject.get(&subject).into_iter().flat_map(|key| &key.leases);
        leases.filter(move |lease| now_ms < lease.lapses_ms)
    }

    pub(crate) fn grant(&mut self, subject: LeaseKey, key: &[u8], lease: Lease) {
        let surplus =
            self.by_subject.get(&subject).and_then(|key| key.leases.get(LEASES_PER_KEY_MAX - 1));
        if let Some(&Lease { token, .. }) = surplus {
            self.remove(subject, token);
        } else if self.count() >= LEASES_MAX {
            self.forget_lapsed(u64::MAX, 1);
        }
        let leased = self.by_subject.entry(subject).or_default();
        leased.name = (key.len() <= KEPT_KEY_BYTES).then(|| key.into());
        leased.leases.push(lease);
        self.by_lapse.insert((lease.lapses_ms, subject, lease.token));
    }

    /// Notes that someone waits for a lease, and returns whether that is news.
    pub(crate) fn note_awaited(&mut self, lease: Lease, db: usize, key: &[u8]) -> bool {
        let id = (lease.holder.id, lease.token);
        !self.awaited.contains_key(&id) && self.awaited.insert(id, (db, key.into())).is_none()
    }

    /// The databases and keys for which others have waited on a client.
    pub(crate) fn take_awaited(&mut self, holder: ClientId) -> Vec<AwaitedKey> {
        let own = self.awaited.extract_if((holder, 0)..=(holder, u64::MAX), |_, _| true);
        own.map(|(_, key)| key).collect()
    }

    /// Ends one of a key's leases.
    pub(crate) fn remove(&mut self, subject: LeaseKey, token: u64) {
        let Some(LeasedKey { leases, .. }) = self.by_subject.get_mut(&subject) else { return };
        let Some(index) = leases.iter().position(|lease| lease.token == token) else { return };
        let lease = leases.remove(index);
        if leases.is_empty() {
            self.by_subject.remove(&subject);
        }
        self.unlist(subject, lease);
    }

    /// Ends all of a key's leases, and returns whether it had any.
    pub(crate) fn void(&mut self, subject: LeaseKey) -> bool {
        let Some(key) = self.by_subject.remove(&subject) else { return false };
        key.leases.into_iter().for_each(|lease| self.unlist(subject, lease));
        true
    }

    fn unlist(&mut self, subject: LeaseKey, lease: Lease) {
        self.by_lapse.remove(&(lease.lapses_ms, subject, lease.token));
        self.awaited.remove(&(lease.holder.id, lease.token));
    }

    /// The databases that have leases.
    pub fn databases(&self) -> BTreeSet<usize> {
        self.by_subject.keys().map(|&(db, _)| db).collect()
    }

    pub(crate) fn void_database(&mut self, db: usize) {
        self.by_subject.retain(|subject, _| subject.0 != db);
        self.by_lapse.retain(|(_, subject, _)| subject.0 != db);
        self.awaited.retain(|_, (own_db, _)| *own_db != db);
    }

    /// The leases in a database whose keys may be among those that are picked.
    pub(crate) fn picked(&self, db: usize, is_picked: impl Fn(&[u8]) -> bool) -> Vec<LeaseKey> {
        let in_db = self.by_subject.iter().filter(|(subject, _)| subject.0 == db);
        let picked = in_db.filter(|(_, key)| key.name.as_deref().is_none_or(&is_picked));
        picked.map(|(subject, _)| *subject).collect()
    }

    /// Moves all leases back after the clock has stepped back, so that none lasts longer.
    pub fn set_back(&mut self, step_ms: u64) {
        self.by_lapse.clear();
        for (&subject, key) in &mut self.by_subject {
            for lease in &mut key.leases {
                lease.lapses_ms = lease.lapses_ms.saturating_sub(step_ms);
                self.by_lapse.insert((lease.lapses_ms, subject, lease.token));
            }
        }
    }

    pub fn next_lapse_ms(&self) -> Option<u64> {
        self.by_lapse.first().map(|(lapses_ms, ..)| *lapses_ms)
    }

    pub(crate) fn forget_lapsed(&mut self, now_ms: u64, most: usize) {
        for _ in 0..most {
            match self.by_lapse.first() {
                Some(&(lapses_ms, subject, token)) if lapses_ms <= now_ms => {
                    self.remove(subject, token)
                }
                Some(_) => return,
                None => return self.by_subject.shrink_to_fit(),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease(number: usize) -> Lease {
        Lease { token: number as u64, lapses_ms: 10 + number as u64, holder: Address::default() }
    }

    fn tokens(leases: &Leases, db: usize) -> Vec<u64> {
        leases.valid((db, KeyHash::default()), 0).map(|lease| lease.token).collect()
    }

    #[test]
    fn past_the_limit_the_lease_that_lapses_first_goes() {
        let mut leases = Leases::default();
        (0..=LEASES_MAX).for_each(|db| leases.grant((db, KeyHash::default()), b"", lease(db)));
        assert_eq!(leases.count(), LEASES_MAX);
        assert_eq!((tokens(&leases, 0), tokens(&leases, 1)), (vec![], vec![1]));
    }

    #[test]
    fn a_key_keeps_its_oldest_leases_and_the_newest_and_leaves_nothing_behind() {
        let mut leases = Leases::default();
        for number in 0..100 {
            leases.grant((0, KeyHash::default()), b"k", lease(number));
            assert!(leases.note_awaited(lease(number), 0, b"k"));
        }
        assert_eq!(tokens(&leases, 0), Vec::from_iter((0..15).chain([99])));
        leases.set_back(5);
        leases.forget_lapsed(104, usize::MAX);
        assert!(leases.by_subject.is_empty() && leases.awaited.is_empty() && leases.count() == 0);
    }
}
