//! Model checks of the sequence, the shard cells, loans, the frontier, and sleep and wake-up.
//!
//! A lost wake-up leaves a thread asleep for ever, which loom reports as a deadlock. It also reports a
//! round that leaks, or that is freed while a shard may read it.

#![cfg(loom)]

use std::sync::Arc;

use loom::cell::Cell;
use loom::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use loom::sync::{Arc as RoundArc, Condvar, Mutex};
use loom::thread;
use rondo_sequence::{Executor, FrontierReader, NEVER, Published, RoundState, Scheduler, ShardSet};

struct Round {
    state: RoundState<Round, Shard>,
    due_ms: u64,
    is_stale: bool,
    is_alive: Cell<bool>,
    /// The number and the time of this round, as each shard has seen them.
    seen: std::sync::Mutex<Vec<(u64, u64)>>,
    /// How many parts and tails have run. It is relaxed, so only the protocol orders its readers.
    runs: AtomicUsize,
}

impl AsRef<RoundState<Round, Shard>> for Round {
    fn as_ref(&self) -> &RoundState<Round, Shard> {
        &self.state
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        self.is_alive.set(false);
    }
}

// SAFETY: only `drop` writes the cell, and loom fails the model if that races with a reader.
#[allow(unsafe_code)]
unsafe impl Sync for Round {}

impl Round {
    fn runs(&self) -> usize {
        self.runs.load(Ordering::Relaxed)
    }
}

/// What a test publishes.
#[derive(Clone, Copy)]
struct Plan {
    shards: &'static [usize],
    lenders: &'static [usize],
    clock_us: u64,
    due_ms: u64,
    is_stale: bool,
    is_barrier: bool,
}

const LOAN: Plan = Plan { lenders: &[0, 1], ..parts(&[0, 1]) };

const fn parts(shards: &'static [usize]) -> Plan {
    Plan { shards, lenders: &[], clock_us: 0, due_ms: NEVER, is_stale: false, is_barrier: false }
}

struct Shard {
    /// The round and whether it was the tail, for the last thing that ran here.
    last_run: Cell<Option<(u64, bool)>>,
    due_ms: u64,
}

impl Shard {
    /// Loom's cell fails the model if two threads could be in here at once.
    fn record(&mut self, published: &Published<Round>, is_tail: bool) {
        let run = Some((published.number, is_tail));
        assert!(self.last_run.replace(run) < run);
        self.due_ms = self.due_ms.min(published.round.due_ms);
        assert!(published.round.is_alive.get());
        published.round.seen.lock().unwrap().push((published.number, published.time_us));
    }
}

struct Recorder;

impl Executor<Round, Shard> for Recorder {
    fn is_stale(round: &Round, _: &Shard) -> bool {
        round.is_stale
    }

    fn due_ms(shard: &Shard) -> u64 {
        shard.due_ms
    }

    fn execute_part(&mut self, published: &Published<Round>, shard: &mut Shard) {
        if published.round.state.begin() {
            shard.record(published, false);
            published.round.runs.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn execute_tail(&mut self, published: &Published<Round>, shards: &mut [&mut Shard]) {
        assert_eq!(shards.len(), LOAN.lenders.len());
        if published.round.state.begin() {
            shards.iter_mut().for_each(|shard| shard.record(published, true));
            published.round.runs.fetch_add(1, Ordering::Relaxed);
        }
    }
}

/// Stands in for a core's eventfd.
#[derive(Default)]
struct EventFd(Mutex<bool>, Condvar);

struct World {
    scheduler: Scheduler<Round, Shard>,
    event_fds: Arc<Vec<EventFd>>,
    stopping: AtomicBool,
}

impl World {
    fn new(capacity: usize) -> Arc<World> {
        let event_fds = Arc::new(vec![EventFd::default(), EventFd::default()]);
        let shared = Arc::clone(&event_fds);
        let waker = Box::new(move |core: usize| {
            *shared[core].0.lock().unwrap() = true;
            shared[core].1.notify_one();
        });
        let shard = || Shard { last_run: Cell::new(None), due_ms: NEVER };
        let scheduler = Scheduler::new(capacity, vec![shard(), shard()], waker);
        Arc::new(World { scheduler, event_fds, stopping: AtomicBool::new(false) })
    }

    fn advance(&self, shard: usize) {
        self.scheduler.advance(shard, &mut Recorder);
    }

    /// Publishes one round, and takes or wakes the sleepers among its shards.
    fn publish(&self, origin: usize, plan: Plan, take: bool) -> (u64, RoundArc<Round>) {
        let shards: ShardSet = plan.shards.iter().copied().collect();
        let mut state = RoundState::default();
        state.prepare(origin, shards, plan.lenders.iter().copied().collect());
        state.is_barrier = plan.is_barrier;
        let Plan { due_ms, is_stale, .. } = plan;
        let (is_alive, seen, runs) = (Cell::new(true), Default::default(), AtomicUsize::new(0));
        let mut round = RoundArc::new(Round { state, due_ms, is_stale, is_alive, seen, runs });
        loop {
            match self.scheduler.publish(&mut round, plan.clock_us) {
                Ok((number, sleepers)) => {
                    for shard in sleepers.iter() {
                        if take { self.advance(shard) } else { self.scheduler.wake(shard) }
                    }
                    return (number, round);
                }
                Err(full) => full.laggards.iter().for_each(|shard| self.advance(shard)),
            }
            thread::yield_now();
        }
    }

    /// A core's loop, which sleeps whenever the scheduler lets it.
    fn serve_until(&self, core: usize, done: impl Fn() -> bool) {
        while !done() {
            self.advance(core);
            if self
                .scheduler
                .try_sleep(core, NEVER, || self.scheduler.due_ms(core) < NEVER || done())
            {
                let EventFd(is_set, condvar) = &self.event_fds[core];
                let mut is_set = is_set.lock().unwrap();
                while !std::mem::take(&mut *is_set) {
                    is_set = condvar.wait(is_set).unwrap();
                }
                drop(is_set);
                self.scheduler.woke(core);
            } else {
                thread::yield_now();
            }
        }
    }

    /// Runs core 0 as `origin` beside an idle core 1.
    fn with_idle_owner(self: Arc<World>, origin: impl FnOnce(&World)) {
        let world = Arc::clone(&self);
        let owner =
            thread::spawn(move || world.serve_until(1, || world.stopping.load(Ordering::Relaxed)));
        origin(&self);
        self.stopping.store(true, Ordering::Relaxed);
        self.scheduler.wake(1);
        owner.join().unwrap();
    }

    fn on_both_cores(self: &Arc<World>, run: impl Fn(&World, usize) + Clone + Send + 'static) {
        let (world, other_run) = (Arc::clone(self), run.clone());
        let other = thread::spawn(move || other_run(&world, 1));
        run(self, 0);
        other.join().unwrap();
    }

    /// Like `serve_until`, for a condition that depends on the frontier.
    fn watch_until(&self, core: usize, done: impl Fn() -> bool) {
        self.serve_until(core, || {
            self.scheduler.watch_frontier(core);
            loom::sync::atomic::fence(Ordering::SeqCst);
            done()
        });
    }

    fn await_round(&self, core: usize, number: u64) {
        self.serve_until(core, || self.scheduler.sequence().is_complete(number));
    }
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

#[test]
fn racing_publishers_give_every_reader_one_order_and_rising_time() {
    check(|| {
        let world = World::new(2);
        let plan = |clock_us| Plan { clock_us, ..parts(&[0, 1]) };
        let other = Arc::clone(&world);
        let publisher = thread::spawn(move || other.publish(1, plan(20), false));
        let (number, early) = world.publish(0, plan(10), false);
        world.advance(0);
        let (other_number, late) = publisher.join().unwrap();
        assert_eq!(other_number, 1 - number);
        (0..2).for_each(|shard| world.advance(shard));
        assert_eq!(*early.seen.lock().unwrap(), [(number, if number == 0 { 10 } else { 20 }); 2]);
        assert_eq!(*late.seen.lock().unwrap(), [(other_number, 20); 2]);
    });
}

#[test]
fn the_last_shard_frees_a_round_that_its_origin_has_dropped() {
    for plan in [parts(&[0, 1]), LOAN] {
        check(move || {
            let world = World::new(2);
            world.publish(0, plan, false);
            world.on_both_cores(|world, core| world.advance(core));
            assert!(world.scheduler.sequence().is_complete(0));
        });
    }
}

#[test]
fn an_incomplete_round_is_freed_with_the_scheduler() {
    check(|| {
        let world = World::new(2);
        let (_, round) = world.publish(0, LOAN, false);
        world.advance(0);
        assert_eq!(RoundArc::strong_count(&round), 2);
        drop(world);
        assert_eq!(RoundArc::strong_count(&round), 1);
    });
}

#[test]
fn a_part_runs_whether_its_owner_is_woken_or_its_shard_is_taken() {
    for take in [false, true] {
        check(move || {
            World::new(2).with_idle_owner(|world| {
                for expected in 0..2 {
                    let (number, _) = world.publish(0, parts(&[1]), take);
                    assert_eq!(number, expected);
                }
                world.await_round(0, 1);
            });
        });
    }
}

#[test]
fn a_full_ring_is_freed_although_a_sleeper_has_no_part() {
    check(|| {
        World::new(1).with_idle_owner(|world| {
            world.publish(0, parts(&[0]), true);
            assert_eq!(world.publish(0, parts(&[0]), true).0, 1);
            world.await_round(0, 1);
        });
    });
}

#[test]
fn two_origins_that_need_each_others_shards_both_finish() {
    check(|| {
        let world = World::new(2);
        world.on_both_cores(|world, core| {
            world.publish(core, parts([&[1], &[0]][core]), true);
            world.watch_until(core, || world.scheduler.sequence().frontier(0) == 2);
        });
        assert_eq!(world.scheduler.sequence().head(), 2);
    });
}

#[test]
fn an_earlier_deadline_wakes_the_owner() {
    check(|| {
        let world = World::new(2);
        let other = Arc::clone(&world);
        let owner = thread::spawn(move || other.serve_until(1, || other.scheduler.due_ms(1) == 7));
        world.publish(0, Plan { due_ms: 7, ..parts(&[1]) }, true);
        owner.join().unwrap();
        assert!(world.scheduler.sequence().is_complete(0));
    });
}

#[test]
fn a_tail_runs_once_and_every_lent_shard_comes_back() {
    for take in [false, true] {
        check(move || {
            World::new(2).with_idle_owner(|world| {
                let (_, loan) = world.publish(0, LOAN, take);
                let (_, next) = world.publish(0, parts(&[0, 1]), take);
                world.await_round(0, 0);
                assert_eq!(loan.runs(), 3);
                world.await_round(0, 1);
                assert_eq!((loan.runs(), next.runs()), (3, 2));
            });
        });
    }
}

#[test]
fn a_round_that_is_taken_back_runs_whole_or_not_at_all() {
    for is_stale in [false, true] {
        check(move || {
            World::new(2).with_idle_owner(|world| {
                let (_, round) = world.publish(0, Plan { is_stale, ..LOAN }, false);
                let is_void = is_stale || round.state.make_void();
                world.await_round(0, 0);
                assert_eq!(round.state.is_void(), is_void);
                assert_eq!(round.runs(), if is_void { 0 } else { 3 });
            });
        });
    }
}

#[test]
fn the_frontier_never_passes_an_incomplete_round() {
    check(|| {
        World::new(2).with_idle_owner(|world| {
            let (_, slow) = world.publish(0, parts(&[0, 1]), false);
            world.publish(0, parts(&[0]), false);
            world.watch_until(0, || world.scheduler.sequence().frontier(0) > 0);
            assert_eq!(slow.runs(), 2);
        });
    });
}

#[test]
fn no_round_is_found_complete_behind_a_barrier_that_is_still_being_published() {
    check(|| {
        let world = World::new(2);
        let other = Arc::clone(&world);
        let barrier = Plan { is_barrier: true, ..parts(&[1]) };
        let publisher = thread::spawn(move || other.publish(1, barrier, false).0);
        let (number, _) = world.publish(0, parts(&[0]), false);
        world.advance(0);
        let found = Vec::from_iter(world.scheduler.sequence().complete_before_barrier(0));
        let is_first = number < publisher.join().unwrap();
        assert_eq!(found, Vec::from_iter(is_first.then_some(number)));
    });
}

#[test]
fn a_core_that_finds_the_frontier_reader_taken_is_woken_when_it_is_free() {
    check(|| {
        let world = World::new(2);
        let reader = Arc::new(FrontierReader::<Cell<u64>>::default());
        world.on_both_cores(move |world, core| {
            let scheduler = &world.scheduler;
            let (number, _) = world.publish(core, parts([&[0], &[1]][core]), true);
            world.advance(core);
            while reader.next_round() <= number {
                world.watch_until(core, || {
                    reader.next_round() > number || reader.has_work(scheduler)
                });
                if let Some((read, frontier)) = reader.take(scheduler) {
                    assert_eq!(read.replace(frontier), reader.next_round());
                    reader.put_back(scheduler, read, frontier);
                }
                thread::yield_now();
            }
        });
    });
}

#[test]
fn a_watcher_of_the_frontier_is_woken_by_another_cores_round() {
    check(|| {
        World::new(2).on_both_cores(|world, core| {
            if core == 0 {
                world.publish(0, parts(&[0]), true);
            }
            world.watch_until(core, || world.scheduler.sequence().frontier(0) == 1);
        });
    });
}
