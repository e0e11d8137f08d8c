//! A shard's best victims among the keys that it has sampled.

use rondo_adaptive::{Learner, Usage};
use rondo_config::{Basis, MemoryConfig, Policy, Scope};
use rondo_prefix::Prefixes;
use rondo_store::{Databases, EntryRef, KeyHash, Keyspace, Sampler, Slot, Totals};

use super::access_tracker::density_rank;
use super::{AccessTracker, KeyId, Rank, UsageRecorder};
use crate::shared::MemoryBudget;

const POOL_LEN: usize = 64;
/// As in Redis. A closer search for the lowest count would keep keys that were once popular longer,
/// and miss more where traffic moves on.
const FREQUENCY_POOL_LEN: usize = 16;
/// Keys are sampled for this many evictions at once, so that their cache misses overlap.
const BATCH_LEN: usize = 8;
/// Densities differ far more than ages do, so a wider search for the lowest pays.
const ADAPTIVE_SAMPLES_FACTOR: usize = 4;
/// Where most keys are reserved, a sampling is repeated up to this often to find the others.
const REPEATS_MAX: usize = 128;

/// Ranks one shard's keys at one moment.
#[derive(Clone, Copy)]
pub struct Ranking<'a> {
    access_tracker: &'a AccessTracker,
    learner: Option<&'a Learner>,
    /// The prefixes whose reserved keys are no victims at present.
    spared: Option<&'a Prefixes>,
}

impl<'a> Ranking<'a> {
    #[inline]
    pub fn new(access_tracker: &'a AccessTracker, recorder: &'a UsageRecorder) -> Self {
        Ranking { access_tracker, learner: recorder.learner.as_deref(), spared: None }
    }

    /// Leaves out the keys within a reserve, for as long as any shard has another to evict.
    #[inline]
    pub fn sparing(self, prefixes: &'a Prefixes, budget: &MemoryBudget) -> Self {
        Ranking {
            spared: (prefixes.has_reserves && budget.spares_reserves()).then_some(prefixes),
            ..self
        }
    }

    #[inline]
    fn spares(self, entry: EntryRef) -> bool {
        self.spared.is_some_and(|prefixes| prefixes.is_reserved(entry.key()))
    }

    /// How good a victim the entry is. Its top bits are always 0, except under `volatile-ttl`.
    #[inline]
    pub fn rank(self, entry: EntryRef) -> Rank {
        let Some(learner) = self.learner else { return self.access_tracker.rank(entry) };
        let usage = Usage(entry.access());
        density_rank(learner.density(usage, entry.memory_bytes()), learner.age(usage))
    }

    /// Whether an entry is still as good a victim as when it was sampled. A density also drifts a
    /// little whenever the model learns.
    #[inline]
    fn has_kept(self, entry: EntryRef, rank: Rank) -> bool {
        let highest =
            if self.learner.is_some() { self.access_tracker.tolerated(rank) } else { rank };
        self.rank(entry) <= highest && !self.spares(entry)
    }
}

/// A sampled key. It is remembered by its hash, since entries move.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    rank: Rank,
    /// A random number that breaks ties. Under a random policy it alone decides.
    lot: u32,
    db: u32,
    hash: KeyHash,
}

#[derive(Default)]
pub struct EvictionPool {
    /// The candidates, sorted so that the best victim is last.
    candidates: Vec<Candidate>,
    /// The evictions left before the next sampling.
    credit: usize,
    /// The policy under which the candidates were ranked.
    policy: Policy,
    /// Pairs of a running total of evictable keys and a database, to pick databases by their size.
    running_counts: Vec<(usize, usize)>,
    /// The samplings left before `running_counts` is rebuilt.
    samplings_until_recount: usize,
    /// How many evictable keys were within a reserve at the last sampling.
    pub(crate) reserved_count: usize,
}

/// How many keys the policy's scope allows to be evicted.
#[inline]
pub fn evictable_count(scope: Scope, key_count: usize, deadline_count: usize) -> usize {
    match scope {
        Scope::NoKeys => 0,
        Scope::Volatile => deadline_count,
        Scope::AllKeys => key_count,
    }
}

/// Visits about `wanted` of the keys that the policy's scope allows to be evicted.
#[inline]
pub(super) fn sample_scope(
    keyspace: &mut Keyspace,
    scope: Scope,
    wanted: usize,
    rng: &mut fastrand::Rng,
    visit: impl Sampler,
) {
    match scope {
        Scope::Volatile => keyspace.sample_expiring(wanted, rng, visit),
        _ => keyspace.sample(wanted, rng, visit),
    }
}

impl EvictionPool {
    /// The rank of the best victim, as it was when it was sampled.
    #[inline]
    pub fn best_rank(&self, policy: Policy) -> Option<Rank> {
        self.candidates.last().filter(|_| self.policy == policy).map(|best| best.rank)
    }

    #[inline]
    pub fn needs_samples(&self) -> bool {
        self.credit == 0 || self.candidates.is_empty()
    }

    /// Starts loading what the evictions up to the next sampling will read.
    pub fn prefetch(&self, databases: &Databases, recorder: &UsageRecorder) {
        let next = || self.candidates.iter().rev().take(BATCH_LEN);
        recorder.prefetch(next().map(|it| KeyId::new(it.db as usize, it.hash)));
        next().for_each(|it| databases[it.db as usize].bucket_lines(it.hash).prefetch());
    }

    pub fn count_reserved(&mut self, databases: &Databases, prefixes: &Prefixes, scope: Scope) {
        let declared = if prefixes.has_reserves { prefixes.table.all() } else { &[] };
        let reserved = declared.iter().filter(|prefix| prefix.usage.is_within_reserve());
        let holdings = reserved.flat_map(|prefix| {
            databases.iter().filter_map(|(_, keyspace)| Some(keyspace.tally()?.holding(prefix)))
        });
        self.reserved_count =
            holdings.map(|it| evictable_count(scope, it.key_count, it.deadline_count)).sum();
    }

    /// Samples about as many keys that are not spared, however many are.
    pub fn sample(
        &mut self,
        databases: &mut Databases,
        config: &MemoryConfig,
        ranking: Ranking,
        rng: &mut fastrand::Rng,
    ) {
        let mut repeats = 1;
        if ranking.spared.is_some() {
            let Totals { key_count, deadline_count, .. } = databases.totals();
            let count = evictable_count(config.policy.scope, key_count, deadline_count);
            let unreserved_count = count.saturating_sub(self.reserved_count);
            repeats = count.checked_div(unreserved_count).map_or(1, |it| it.min(REPEATS_MAX));
        }
        (0..repeats).for_each(|_| self.sample_once(databases, config, ranking, rng));
    }

    fn sample_once(
        &mut self,
        databases: &mut Databases,
        config: &MemoryConfig,
        ranking: Ranking,
        rng: &mut fastrand::Rng,
    ) {
        let Policy { scope, basis } = config.policy;
        if std::mem::replace(&mut self.policy, config.policy) != config.policy {
            self.candidates.clear();
        }
        self.credit = BATCH_LEN;
        // With many databases, counting them costs as much as many samplings.
        if self.samplings_until_recount == 0 || self.candidates.is_empty() {
            self.count_evictable(databases, scope);
        }
        self.samplings_until_recount -= 1;
        let Some(&(total, _)) = self.running_counts.last() else { return };

        // The draws are evenly spaced among all keys, so each database is sampled by its size.
        let offset = rng.usize(..total);
        let draws: [usize; BATCH_LEN] = std::array::from_fn(|number| {
            let rank = (number * total + offset) / BATCH_LEN;
            self.running_counts[self.running_counts.partition_point(|&(end, _)| end <= rank)].1
        });
        let soonest = databases.due_bound_ms().map(|(_, db)| db);
        let soonest = soonest.filter(|db| basis == Basis::Deadline && !draws.contains(db));
        let samples = match basis {
            Basis::Chance => 2,
            Basis::HitDensity => ADAPTIVE_SAMPLES_FACTOR * config.samples,
            _ => config.samples,
        };
        for same in draws.chunk_by(usize::eq).chain(soonest.as_slice().chunks(1)) {
            let (db, wanted, mut lots) = (same[0], same.len() * samples, rng.fork());
            let mut offer = |entry: EntryRef, hash: &dyn Fn() -> KeyHash| {
                if ranking.spares(entry) {
                    return;
                }
                let has_many_ties = matches!(basis, Basis::Chance | Basis::Frequency);
                let lot = if has_many_ties { lots.u32(..) } else { 0 };
                offer(&mut self.candidates, (ranking.rank(entry), lot), db as u32, hash);
            };
            // The keys that are due first may all be spared.
            if basis == Basis::Deadline
                && databases[db].first_expiring(BATCH_LEN, &mut offer)
                && ranking.spared.is_none()
            {
                continue;
            }
            sample_scope(&mut databases[db], scope, wanted, rng, offer);
        }
        if basis == Basis::Frequency {
            self.candidates.drain(..self.candidates.len().saturating_sub(FREQUENCY_POOL_LEN));
        }
    }

    fn count_evictable(&mut self, databases: &Databases, scope: Scope) {
        let mut total = 0;
        self.running_counts.clear();
        self.running_counts.extend(databases.iter().filter_map(|(db, keyspace)| {
            let count = evictable_count(scope, keyspace.len(), keyspace.deadline_count());
            total += count;
            (count > 0).then_some((total, db))
        }));
        self.samplings_until_recount = 1 + self.running_counts.len() / BATCH_LEN;
    }

    /// Takes the best victim, unless that is gone or has been used since it was sampled.
    pub fn take(&mut self, databases: &Databases, ranking: Ranking) -> Option<(usize, Slot)> {
        let Candidate { rank, db, hash, .. } = self.candidates.pop()?;
        let keyspace = databases.get(db as usize)?;
        let slot = keyspace.find_hashed(hash)?;
        let entry = keyspace.entry(slot);
        let is_in_scope = self.policy.scope == Scope::AllKeys || entry.deadline_ms().is_some();
        (is_in_scope && ranking.has_kept(entry, rank)).then(|| {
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
    if candidates.len() < POOL_LEN {
        candidates.insert(index, candidate);
    } else if index > 0 {
        candidates.copy_within(1..index, 0);
        candidates[index - 1] = candidate;
    }
}
