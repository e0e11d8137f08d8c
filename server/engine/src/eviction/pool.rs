//! A shard's best victims among the keys that it has sampled.

use rondo_store::{EntryRef, KeyHash, Keyspace, Slot, Sweep};

use super::{Meter, Rank};
use crate::config::{Basis, MemoryConfig, Policy, Scope};

const POOL_LEN: usize = 64;
/// Keys are sampled for this many evictions at once, so that their cache misses overlap.
const BATCH_LEN: usize = 8;

/// It names its entry by hash, since entries move.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    rank: Rank,
    /// Breaks ties, of which a policy by chance has nothing else.
    lot: u32,
    db: u32,
    hash: KeyHash,
}

#[derive(Default)]
pub struct Pool {
    /// The best is last.
    candidates: Vec<Candidate>,
    /// The evictions left before the next sampling.
    credit: usize,
    /// What the ranks were found under.
    policy: Policy,
    sweep: Sweep,
}

/// How many of a keyspace's keys may be evicted.
#[inline]
pub fn evictable_count(keyspace: &Keyspace, scope: Scope) -> usize {
    match scope {
        Scope::NoKeys => 0,
        Scope::Volatile => keyspace.deadline_count(),
        Scope::AllKeys => keyspace.len(),
    }
}

impl Pool {
    /// The rank of the best victim, as it was when it was sampled.
    #[inline]
    pub fn best_rank(&self, policy: Policy) -> Option<Rank> {
        self.candidates.last().filter(|_| self.policy == policy).map(|best| best.rank)
    }

    #[inline]
    pub fn needs_samples(&self) -> bool {
        self.credit == 0 || self.candidates.is_empty()
    }

    pub fn sample(
        &mut self,
        databases: &[Keyspace],
        config: &MemoryConfig,
        meter: &Meter,
        rng: &mut fastrand::Rng,
    ) {
        let Policy { scope, basis } = config.policy;
        if std::mem::replace(&mut self.policy, config.policy) != config.policy {
            self.candidates.clear();
        }
        self.credit = BATCH_LEN;
        let total: usize = databases.iter().map(|keyspace| evictable_count(keyspace, scope)).sum();
        let batch_samples = BATCH_LEN * if basis == Basis::Chance { 2 } else { config.samples };
        for (db, keyspace) in databases.iter().enumerate() {
            let count @ 1.. = evictable_count(keyspace, scope) else { continue };
            let (wanted, mut lots) = ((batch_samples * count).div_ceil(total), rng.fork());
            let mut offer = |entry: EntryRef| {
                let rank = meter.rank(entry);
                let lot = if basis == Basis::Chance { lots.u32(..) } else { 0 };
                let hash = || keyspace.hash(entry.key());
                offer(&mut self.candidates, (rank, lot), db as u32, hash);
            };
            if basis == Basis::Deadline && keyspace.first_expiring(BATCH_LEN, &mut offer) {
                continue;
            }
            match scope {
                Scope::Volatile => keyspace.sample_expiring(wanted, &mut self.sweep, rng, offer),
                _ => keyspace.sample(wanted, rng, offer),
            }
        }
    }

    /// Takes the best victim, unless that is gone or has been used since it was sampled.
    pub fn take(&mut self, databases: &[Keyspace], meter: &Meter) -> Option<(usize, Slot)> {
        let Candidate { rank, db, hash, .. } = self.candidates.pop()?;
        let keyspace = databases.get(db as usize)?;
        let slot = keyspace.find_hashed(hash)?;
        let entry = keyspace.entry(slot);
        let is_in_scope = self.policy.scope == Scope::AllKeys || entry.deadline_ms().is_some();
        (is_in_scope && meter.rank(entry) <= rank).then(|| {
            self.credit = self.credit.saturating_sub(1);
            (db as usize, slot)
        })
    }
}

#[inline]
fn offer(
    candidates: &mut Vec<Candidate>,
    (rank, lot): (Rank, u32),
    db: u32,
    hash: impl FnOnce() -> KeyHash,
) {
    if candidates.len() == POOL_LEN && (rank, lot) >= (candidates[0].rank, candidates[0].lot) {
        return;
    }
    let candidate = Candidate { rank, lot, db, hash: hash() };
    let Err(index) = candidates.binary_search_by(|known| candidate.cmp(known)) else { return };
    candidates.insert(index, candidate);
    if candidates.len() > POOL_LEN {
        candidates.remove(0);
    }
}
