//! How shards run a round: each runs its part, some are lent to its tail, and the last completes
//! it.
//!
//! A lender leaves its shard in the round and goes on with other work. The last lender to arrive
//! runs the tail on all of the lent shards, and then returns the others to their cells. Every
//! shard meets the rounds in the same order, so two loans can never wait for each other.

use crate::atomic::{AtomicU8, AtomicUsize, Ordering};
use crate::{AtomicBox, HeldShard, Published, Scheduler, ShardSet};

/// After this many rounds a core returns to its sockets, however fast the others publish.
const ROUNDS_PER_TAKE: usize = 64;

const WAITING: u8 = 0;
const BEGUN: u8 = 1;
const VOID: u8 = 2;

/// Runs what rounds `R` hold on shards `S`.
pub trait Executor<R, S> {
    fn state(round: &R) -> &RoundState<R, S>;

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
    lenders: ShardSet,
    shards_left: AtomicUsize,
    lenders_left: AtomicUsize,
    phase: AtomicU8,
    /// The shards that wait for the tail, by their index.
    lent: Vec<AtomicBox<HeldShard<R, S>>>,
}

impl<R, S> Default for RoundState<R, S> {
    fn default() -> Self {
        RoundState {
            origin: 0,
            lenders: ShardSet::default(),
            shards_left: AtomicUsize::new(0),
            lenders_left: AtomicUsize::new(0),
            phase: AtomicU8::new(WAITING),
            lent: Vec::new(),
        }
    }
}

impl<R, S> RoundState<R, S> {
    /// Prepares for a round that `origin` will publish to `shards`.
    #[inline]
    pub fn prepare(&mut self, origin: usize, shards: ShardSet, lenders: ShardSet) {
        assert!(shards.covers(lenders), "a lender that is not shown the round never arrives");
        (self.origin, self.lenders) = (origin, lenders);
        self.shards_left = AtomicUsize::new(shards.len());
        self.lenders_left = AtomicUsize::new(lenders.len());
        self.phase = AtomicU8::new(WAITING);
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

    #[inline]
    fn enter(&self, phase: u8) -> bool {
        let old = self.phase.compare_exchange(WAITING, phase, Ordering::AcqRel, Ordering::Acquire);
        old.is_ok() || old == Err(phase)
    }
}

/// Returns whether the count reached zero. The caller then sees all that the others wrote.
#[inline]
fn count_down(left: &AtomicUsize, count: usize) -> bool {
    left.fetch_sub(count, Ordering::AcqRel) == count
}

impl<R, S> Scheduler<R, S> {
    /// Runs a shard's parts of the published rounds, unless someone else holds the shard.
    #[inline]
    pub fn advance<E: Executor<R, S>>(&self, shard: usize, executor: &mut E) {
        let Some(mut held) = self.take(shard) else { return };
        for _ in 0..ROUNDS_PER_TAKE {
            let Some(published) = held.cursor.advance() else { break };
            match self.run_round(&published, held, executor) {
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
        published: &Published<R>,
        mut held: Box<HeldShard<R, S>>,
        executor: &mut E,
    ) -> Option<Box<HeldShard<R, S>>> {
        let (state, shard) = (E::state(&published.round), held.cursor.shard());
        let is_stale = E::is_stale(&published.round, &held.shard);
        if is_stale {
            let is_void = state.make_void();
            debug_assert!(is_void, "a round that is stale on one shard has begun on another");
        }
        executor.execute_part(published, &mut held.shard);
        if is_stale || !state.lenders.contains(shard) {
            self.finish_shards(published.number, state, 1);
            return Some(held);
        }
        debug_assert!(!state.lent[shard].is_full(), "an earlier loan has been returned");
        state.lent[shard].put(held);
        count_down(&state.lenders_left, 1).then(|| self.run_tail(published, shard, executor))
    }

    /// Runs the tail as the last lender to arrive, and gives back `own_shard`.
    fn run_tail<E: Executor<R, S>>(
        &self,
        published: &Published<R>,
        own_shard: usize,
        executor: &mut E,
    ) -> Box<HeldShard<R, S>> {
        let state = E::state(&published.round);
        let take = |shard: usize| state.lent[shard].take().expect("all lenders have arrived");
        let mut lenders: Vec<_> = state.lenders.iter().map(take).collect();
        let mut shards: Vec<_> = lenders.iter_mut().map(|held| &mut held.shard).collect();
        executor.execute_tail(published, &mut shards);
        self.finish_shards(published.number, state, lenders.len());
        let own =
            lenders.swap_remove(lenders.partition_point(|held| held.cursor.shard() < own_shard));
        for held in lenders {
            let due_ms = E::due_ms(&held.shard);
            self.put_back(held, due_ms);
        }
        own
    }

    #[inline]
    fn finish_shards(&self, number: u64, state: &RoundState<R, S>, count: usize) {
        if count_down(&state.shards_left, count) {
            self.complete(number, state.origin);
        }
    }
}
