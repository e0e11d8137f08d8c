//! How shards run a round: each runs its part, some are lent to its tail, and the last completes
//! it.
//!
//! A lender leaves its shard in the round and goes on with other work. The last lender to arrive
//! runs the tail on all of the lent shards, and then returns the others to their cells. Every
//! shard meets the rounds in the same order, so two loans can never wait for each other.
//!
//! A published round has one strong count for all of its shards, which the last of them drops. So a
//! part makes one write to its round, when it counts itself off, and touches nothing after that.

#![allow(unsafe_code)]

use crossbeam::utils::CachePadded;

use crate::atomic::{AtomicU8, AtomicUsize, Ordering};
use crate::ring::Visit;
use crate::scheduler::HeldShard;
use crate::{Arc, AtomicBox, Full, Scheduler, ShardSet};

/// After this many rounds a core returns to its sockets, however fast the others publish.
const ROUNDS_PER_TAKE: usize = 64;

const WAITING: u8 = 0;
const BEGUN: u8 = 1;
const VOID: u8 = 2;

/// A round as a shard runs it.
pub struct Published<'a, R> {
    pub number: u64,
    /// The greater of the publisher's clock reading and the time of the round before.
    pub time_us: u64,
    pub round: &'a R,
}

/// Runs what rounds `R` hold on shards `S`.
pub trait Executor<R, S> {
    /// Whether the round must be planned again. All of its shards must give the same answer,
    /// since a lender would otherwise wait for one that never arrives.
    fn is_stale(round: &R, shard: &S) -> bool;

    /// When the shard next has background work.
    fn due_ms(shard: &S) -> u64;

    /// Runs the shard's own part, if [`RoundState::begin`] allows it.
    fn execute_part(&mut self, published: &Published<R>, shard: &mut S);

    /// Runs the tail on the lent shards, in ascending order, if [`RoundState::begin`] allows it.
    fn execute_tail(&mut self, published: &Published<R>, shards: &mut [&mut S]);
}

/// How far the shards have come with one round.
pub struct RoundState<R, S> {
    origin: usize,
    shards: ShardSet,
    lenders: ShardSet,
    /// See [`Sequence::complete_before_barrier`](crate::Sequence::complete_before_barrier).
    pub is_barrier: bool,
    /// What parts write has lines of its own, so that the rest of the round stays in every cache.
    arrivals: CachePadded<Arrivals>,
    phase: CachePadded<AtomicU8>,
    /// The shards that wait for the tail, by their index.
    lent: Vec<AtomicBox<HeldShard<R, S>>>,
}

#[derive(Default)]
struct Arrivals {
    shards_left: AtomicUsize,
    lenders_left: AtomicUsize,
}

impl<R, S> Default for RoundState<R, S> {
    fn default() -> Self {
        RoundState {
            origin: 0,
            shards: ShardSet::default(),
            lenders: ShardSet::default(),
            is_barrier: false,
            arrivals: CachePadded::default(),
            phase: CachePadded::new(AtomicU8::new(WAITING)),
            lent: Vec::new(),
        }
    }
}

impl<R, S> RoundState<R, S> {
    /// Prepares for a round that `origin` will publish to `shards`.
    #[inline]
    pub fn prepare(&mut self, origin: usize, shards: ShardSet, lenders: ShardSet) {
        assert!(shards.covers(lenders), "a lender that is not shown the round never arrives");
        (self.origin, self.shards, self.lenders) = (origin, shards, lenders);
        self.arrivals.shards_left.store(shards.len(), Ordering::Relaxed);
        self.phase.store(WAITING, Ordering::Relaxed);
        if lenders.is_empty() {
            return;
        }
        self.arrivals.lenders_left.store(lenders.len(), Ordering::Relaxed);
        if let Some(last) = lenders.iter().last().filter(|&last| last >= self.lent.len()) {
            self.lent.resize_with(last + 1, AtomicBox::default);
        }
    }

    /// Returns whether commands may run. Once one may, the round can no longer be made void.
    #[inline]
    pub fn begin(&self) -> bool {
        self.enter(BEGUN)
    }

    /// Keeps all commands from running, and returns false if one has already begun.
    pub fn make_void(&self) -> bool {
        self.enter(VOID)
    }

    #[inline]
    pub fn is_void(&self) -> bool {
        self.phase.load(Ordering::Acquire) == VOID
    }

    /// Only the first to enter a phase writes.
    #[inline]
    fn enter(&self, phase: u8) -> bool {
        let leave_waiting = |old| (old == WAITING).then_some(phase);
        let old = self.phase.fetch_update(Ordering::AcqRel, Ordering::Acquire, leave_waiting);
        old.is_ok() || old == Err(phase)
    }
}

/// Returns whether the count reached zero. The caller then sees all that the others wrote.
#[inline]
fn count_down(left: &AtomicUsize, count: usize) -> bool {
    left.fetch_sub(count, Ordering::AcqRel) == count
}

impl<R: AsRef<RoundState<R, S>>, S> Scheduler<R, S> {
    /// Publishes a round that is prepared and not shared. Returns its number and those of its
    /// shards whose owners sleep. The caller must take each of them or wake its owner.
    #[inline]
    pub fn publish(&self, round: &mut Arc<R>, clock_us: u64) -> Result<(u64, ShardSet), Full> {
        let state = R::as_ref(round);
        assert!(
            Arc::strong_count(round) == 1 && state.arrivals.shards_left.load(Ordering::Relaxed) > 0,
            "a round is prepared anew each time that it is published"
        );
        let (shards, share) = (state.shards, Arc::into_raw(Arc::clone(round)));
        let published = self.sequence().publish(share, shards, clock_us, state.is_barrier);
        let number = published.inspect_err(|_| {
            // SAFETY: no shard has seen the count that was made above.
            unsafe { Arc::decrement_strong_count(share) }
        })?;
        Ok((number, self.sleepers(shards)))
    }

    /// Runs a shard's parts of the published rounds, unless someone else holds the shard.
    #[inline]
    pub fn advance<E: Executor<R, S>>(&self, shard: usize, executor: &mut E) {
        let Some(mut held) = self.take(shard) else { return };
        for _ in 0..ROUNDS_PER_TAKE {
            let Some(visit) = held.cursor.advance() else { break };
            match self.run_round(visit, held, executor) {
                Some(kept) => held = kept,
                None => return,
            }
        }
        let due_ms = E::due_ms(&held.shard);
        self.put_back(held, due_ms);
    }

    /// Gives the shard back, unless it stays lent to the round's tail.
    #[inline]
    fn run_round<E: Executor<R, S>>(
        &self,
        visit: Visit<R>,
        mut held: Box<HeldShard<R, S>>,
        executor: &mut E,
    ) -> Option<Box<HeldShard<R, S>>> {
        // SAFETY: the round lives until this shard is counted off. Once the shard is lent, the last
        // lender does that, so the others use nothing after they have counted down.
        let round = unsafe { &*visit.round };
        let published = Published { number: visit.number, time_us: visit.time_us, round };
        let (state, shard) = (round.as_ref(), held.cursor.shard());
        let is_stale = E::is_stale(round, &held.shard);
        if is_stale {
            let is_void = state.make_void();
            debug_assert!(is_void, "a round that is stale on one shard has begun on another");
        }
        executor.execute_part(&published, &mut held.shard);
        if is_stale || !state.lenders.contains(shard) {
            self.finish_shards(visit, 1);
            return Some(held);
        }
        debug_assert!(!state.lent[shard].is_full(), "an earlier loan has been returned");
        state.lent[shard].put(held);
        if !count_down(&state.arrivals.lenders_left, 1) {
            return None;
        }
        let lenders = Self::run_tail(&published, executor);
        self.finish_shards(visit, lenders.len());
        Some(self.end_loan::<E>(lenders, shard))
    }

    /// Runs the tail as the last lender to arrive, and gives the lent shards.
    #[allow(clippy::vec_box, reason = "each shard goes back to its cell in its box")]
    fn run_tail<E: Executor<R, S>>(
        published: &Published<R>,
        executor: &mut E,
    ) -> Vec<Box<HeldShard<R, S>>> {
        let state = published.round.as_ref();
        let take = |shard: usize| state.lent[shard].take().expect("all lenders have arrived");
        let mut lenders: Vec<_> = state.lenders.iter().map(take).collect();
        let mut shards: Vec<_> = lenders.iter_mut().map(|held| &mut held.shard).collect();
        executor.execute_tail(published, &mut shards);
        lenders
    }

    /// Puts back all shards but `own_shard`.
    #[allow(clippy::vec_box, reason = "each shard goes back to its cell in its box")]
    fn end_loan<E: Executor<R, S>>(
        &self,
        mut lenders: Vec<Box<HeldShard<R, S>>>,
        own_shard: usize,
    ) -> Box<HeldShard<R, S>> {
        let own =
            lenders.swap_remove(lenders.partition_point(|held| held.cursor.shard() < own_shard));
        for held in lenders {
            let due_ms = E::due_ms(&held.shard);
            self.put_back(held, due_ms);
        }
        own
    }

    /// Counts off shards that have finished with a round, which may be gone afterwards.
    #[inline]
    fn finish_shards(&self, visit: Visit<R>, count: usize) {
        // SAFETY: these shards are not yet counted off, so the round lives.
        let state = unsafe { &*visit.round }.as_ref();
        let origin = state.origin;
        if count_down(&state.arrivals.shards_left, count) {
            // SAFETY: this is the count that `publish` made, and no shard needs it any longer. It
            // goes first, so that an origin which sees the round complete can use it again.
            unsafe { Arc::decrement_strong_count(visit.round) };
            self.complete(visit.number, origin);
        }
    }
}

impl<R, S> Drop for Scheduler<R, S> {
    fn drop(&mut self) {
        for round in self.sequence().incomplete_rounds() {
            // SAFETY: an incomplete round still has the count that `publish` made, and no shard can
            // be advanced without the scheduler.
            unsafe { Arc::decrement_strong_count(round) }
        }
    }
}
