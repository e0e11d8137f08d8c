//! Model checks of the sequence, the shard cell, and sleep and wake-up.
//!
//! A lost wake-up leaves a thread asleep for ever, which loom reports as a deadlock.

#![cfg(loom)]

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use loom::sync::{Condvar, Mutex};
use loom::thread;
use rondo_sequence::{Board, NEVER, Sequence, ShardSet};

struct Round {
    origin: usize,
    parts_left: AtomicUsize,
    due_ms: u64,
}

/// The rounds that a shard has run. Loom checks that its holders never race on it.
#[derive(Default)]
struct Log(UnsafeCell<Vec<u64>>);

/// Stands in for a core's eventfd.
#[derive(Default)]
struct Bell(Mutex<bool>, Condvar);

struct World {
    board: Board<Round, Log>,
    bells: Arc<Vec<Bell>>,
    stopping: AtomicBool,
}

#[allow(unsafe_code)]
impl World {
    fn new(capacity: usize) -> Arc<World> {
        let bells = Arc::new(vec![Bell::default(), Bell::default()]);
        let ringer = Arc::clone(&bells);
        let waker = Box::new(move |core: usize| {
            *ringer[core].0.lock().unwrap() = true;
            ringer[core].1.notify_one();
        });
        let board = Board::new(capacity, vec![Log::default(), Log::default()], waker);
        Arc::new(World { board, bells, stopping: AtomicBool::new(false) })
    }

    fn advance(&self, shard: usize) {
        let Some(mut seat) = self.board.take(shard) else { return };
        let mut due_ms = self.board.due_ms(shard);
        while let Some(published) = seat.cursor.advance() {
            // SAFETY: loom fails the model if another thread could be in here.
            let log = seat.shard.0.with_mut(|log| unsafe { &mut *log });
            assert!(log.last().is_none_or(|&last| last < published.number));
            log.push(published.number);
            due_ms = due_ms.min(published.round.due_ms);
            if published.round.parts_left.fetch_sub(1, Ordering::AcqRel) == 1 {
                self.board.complete(published.number, published.round.origin);
            }
        }
        self.board.put_down(seat, due_ms);
    }

    /// Publishes one round, and takes or wakes the sleepers among its shards.
    fn publish(&self, origin: usize, shards: ShardSet, due_ms: u64, take: bool) -> u64 {
        let round = Arc::new(Round { origin, parts_left: AtomicUsize::new(shards.len()), due_ms });
        loop {
            match self.board.publish(&round, shards, 0) {
                Ok((number, sleepers)) => {
                    for shard in sleepers.iter() {
                        if take { self.advance(shard) } else { self.board.wake(shard) }
                    }
                    return number;
                }
                Err(full) => full.laggards.iter().for_each(|shard| self.advance(shard)),
            }
            thread::yield_now();
        }
    }

    /// A core's loop, which sleeps whenever the board lets it.
    fn serve_until(&self, core: usize, done: impl Fn() -> bool) {
        while !done() {
            self.advance(core);
            if self.board.try_sleep(core, NEVER, || self.board.due_ms(core) < NEVER || done()) {
                let Bell(rung, condvar) = &self.bells[core];
                let mut rung = rung.lock().unwrap();
                while !std::mem::take(&mut *rung) {
                    rung = condvar.wait(rung).unwrap();
                }
                drop(rung);
                self.board.woke(core);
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
        self.board.wake(1);
        owner.join().unwrap();
    }

    fn await_round(&self, core: usize, number: u64) {
        self.serve_until(core, || self.board.sequence().is_complete(number));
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
        let (sequence, mut cursors) = Sequence::new(2, 2);
        let both: ShardSet = (0..2).collect();
        let other = Arc::clone(&sequence);
        let publisher = thread::spawn(move || other.publish(&Arc::new('a'), both, 20).unwrap());
        let number = sequence.publish(&Arc::new('b'), both, 10).unwrap();
        let mut seen = [Vec::new(), Vec::new()];
        seen[0].extend(cursors[0].advance().map(|next| (*next.round, next.time_us)));
        assert_eq!(publisher.join().unwrap(), 1 - number);
        for (cursor, seen) in cursors.iter_mut().zip(&mut seen) {
            while let Some(next) = cursor.advance() {
                seen.push((*next.round, next.time_us));
            }
        }
        let expected = if number == 0 { [('b', 10), ('a', 20)] } else { [('a', 20), ('b', 20)] };
        assert_eq!(seen, [expected, expected]);
    });
}

#[test]
fn a_part_runs_whether_its_owner_is_woken_or_its_shard_is_taken() {
    for take in [false, true] {
        check(move || {
            World::new(2).with_idle_owner(|world| {
                for expected in 0..2 {
                    let number = world.publish(0, ShardSet::of(1), NEVER, take);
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
            world.publish(0, ShardSet::of(0), NEVER, true);
            assert_eq!(world.publish(0, ShardSet::of(0), NEVER, true), 1);
            world.await_round(0, 1);
        });
    });
}

#[test]
fn two_origins_that_need_each_others_shards_both_finish() {
    check(|| {
        let world = World::new(2);
        let run = |world: &World, core: usize| {
            world.publish(core, ShardSet::of(1 - core), NEVER, true);
            world.serve_until(core, || {
                world.board.watch_frontier(core);
                loom::sync::atomic::fence(Ordering::SeqCst);
                world.board.sequence().frontier(0) == 2
            });
        };
        let other = Arc::clone(&world);
        let core = thread::spawn(move || run(&other, 1));
        run(&world, 0);
        core.join().unwrap();
        assert_eq!(world.board.sequence().head(), 2);
    });
}

#[test]
fn an_earlier_deadline_wakes_the_owner() {
    check(|| {
        let world = World::new(2);
        let other = Arc::clone(&world);
        let owner = thread::spawn(move || other.serve_until(1, || other.board.due_ms(1) == 7));
        world.publish(0, ShardSet::of(1), 7, true);
        owner.join().unwrap();
        assert!(world.board.sequence().is_complete(0));
    });
}
