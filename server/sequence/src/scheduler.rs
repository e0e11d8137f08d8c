//! Where shards are kept between uses, and the rules by which cores sleep and are woken.
//!
//! A shard is in its cell whenever nobody is advancing it, so a core that is asleep, descheduled
//! or in the kernel holds nobody up. No wake-up is lost, because each side writes, fences, and
//! then reads what the other writes:
//!
//! | who | writes | then reads |
//! |---|---|---|
//! | a core about to sleep | its alarm | its cell, the head, its due time, its other work |
//! | a publisher | the head | the alarms of the round's shards |
//! | whoever puts a shard back | its due time, its cell | the head, the owner's alarm |
//! | whoever completes a round | the round's slot | the alarms of its origin and of watchers |

use std::sync::Arc;

use crossbeam::utils::CachePadded;

use crate::atomic::{AtomicU64, Ordering, fence};
use crate::ring::Cursor;
use crate::shard_set::WORDS;
use crate::{AtomicBox, Sequence, ShardSet};

/// A time that never comes.
pub const NEVER: u64 = u64::MAX;
const AWAKE: u64 = 0;

/// A shard with its cursor, as a core holds it. Only the holder may advance it.
pub(crate) struct HeldShard<R, S> {
    pub cursor: Cursor<R>,
    pub shard: S,
}

struct ShardCell<R, S> {
    held: AtomicBox<HeldShard<R, S>>,
    /// When the shard next has background work.
    due_ms: AtomicU64,
}

/// The sequence of rounds `R` and the cells of shards `S`. Core `n` owns shard `n`.
pub struct Scheduler<R, S> {
    sequence: Arc<Sequence<R>>,
    cells: Box<[CachePadded<ShardCell<R, S>>]>,
    /// When each sleeping core will wake by itself, or `AWAKE`. Every publisher reads these, so they
    /// lie apart from the cells, which change in every turn.
    alarms_ms: Box<[CachePadded<AtomicU64>]>,
    /// The cores to wake when any round completes.
    watchers: CachePadded<[AtomicU64; WORDS]>,
    waker: Box<dyn Fn(usize) + Send + Sync>,
}

impl<R, S> Scheduler<R, S> {
    /// `waker` must end the given core's current or next sleep.
    pub fn new(capacity: usize, shards: Vec<S>, waker: Box<dyn Fn(usize) + Send + Sync>) -> Self {
        let (sequence, cursors) = Sequence::new(capacity, shards.len());
        let cell = |(cursor, shard)| {
            let held = AtomicBox::from(Box::new(HeldShard { cursor, shard }));
            CachePadded::new(ShardCell { held, due_ms: AtomicU64::new(NEVER) })
        };
        let alarms_ms = shards.iter().map(|_| CachePadded::new(AtomicU64::new(AWAKE))).collect();
        let cells = cursors.into_iter().zip(shards).map(cell).collect();
        let watchers = CachePadded::new(std::array::from_fn(|_| AtomicU64::new(0)));
        Scheduler { sequence, cells, alarms_ms, watchers, waker }
    }

    pub fn sequence(&self) -> &Sequence<R> {
        &self.sequence
    }

    /// Those of `shards` whose owners sleep, after a round has been published to them.
    #[inline]
    pub(crate) fn sleepers(&self, shards: ShardSet) -> ShardSet {
        fence(Ordering::SeqCst);
        shards.filter(|shard| self.alarm_ms(shard) != AWAKE)
    }

    /// Takes a shard that has rounds to run. If another core holds it, the caller need do nothing,
    /// because that core looks for new rounds when it puts the shard back.
    #[inline]
    pub(crate) fn take(&self, shard: usize) -> Option<Box<HeldShard<R, S>>> {
        if self.has_work(shard) { self.cells[shard].held.take() } else { None }
    }

    /// Whether a shard lies in its cell with rounds to pass.
    pub fn has_work(&self, shard: usize) -> bool {
        self.cells[shard].held.is_full() && self.sequence.is_behind(shard)
    }

    /// A shard that nobody holds at the moment, which is `own` if possible. Failing that it is `own`.
    #[inline]
    pub fn free_shard(&self, own: usize) -> usize {
        let mut shards = (own..self.cells.len()).chain(0..own);
        shards.find(|&shard| self.cells[shard].held.is_full()).unwrap_or(own)
    }

    /// Returns a shard to its cell, and wakes its owner if it has rounds left or is due before
    /// the owner's alarm.
    #[inline]
    pub(crate) fn put_back(&self, held: Box<HeldShard<R, S>>, due_ms: u64) {
        let shard = held.cursor.shard();
        held.cursor.release();
        let cell = &self.cells[shard];
        debug_assert!(!cell.held.is_full(), "a shard has one holder");
        cell.due_ms.store(due_ms, Ordering::Relaxed);
        cell.held.put(held);
        fence(Ordering::SeqCst);
        let alarm_ms = self.alarm_ms(shard);
        if alarm_ms != AWAKE && (due_ms < alarm_ms || self.sequence.is_behind(shard)) {
            self.wake_after_fence(shard);
        }
    }

    pub fn due_ms(&self, shard: usize) -> u64 {
        self.cells[shard].due_ms.load(Ordering::Relaxed)
    }

    /// Records that a round's last part is done, and wakes its origin and the watchers. The caller
    /// still holds the shard that ran that part.
    pub(crate) fn complete(&self, number: u64, origin: usize) {
        self.sequence.mark_complete(number);
        fence(Ordering::SeqCst);
        self.wake_after_fence(origin);
        self.wake_watchers_after_fence();
    }

    /// Wakes the watchers, so that they see what the caller has just written.
    pub fn wake_watchers(&self) {
        fence(Ordering::SeqCst);
        self.wake_watchers_after_fence();
    }

    fn wake_watchers_after_fence(&self) {
        let words = self.watchers.iter().take(self.cells.len().div_ceil(64));
        for (index, word) in words.enumerate() {
            if word.load(Ordering::Relaxed) != 0 {
                let mut watchers = ShardSet::default();
                watchers.0[index] = word.swap(0, Ordering::AcqRel);
                watchers.iter().for_each(|core| self.wake(core));
            }
        }
    }

    /// Asks for `core` to be woken when the next round completes.
    pub fn watch_frontier(&self, core: usize) {
        self.watchers[core / 64].fetch_or(1 << (core % 64), Ordering::AcqRel);
    }

    /// Wakes `core` if it sleeps, so that it sees what the caller has just written.
    pub fn wake(&self, core: usize) {
        fence(Ordering::SeqCst);
        self.wake_after_fence(core);
    }

    /// Announces that `core` will sleep until `alarm_ms`. Returns false, and stays awake, if its
    /// shard has work or if `has_other_work` says so, which is also the place to reread
    /// [`Scheduler::due_ms`].
    pub fn try_sleep(
        &self,
        core: usize,
        alarm_ms: u64,
        has_other_work: impl FnOnce() -> bool,
    ) -> bool {
        self.alarms_ms[core].store(alarm_ms, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        let busy = self.has_work(core) || has_other_work();
        if busy {
            self.woke(core);
        }
        !busy
    }

    /// Ends the sleep that [`Scheduler::try_sleep`] announced.
    pub fn woke(&self, core: usize) {
        if self.alarm_ms(core) != AWAKE {
            self.alarms_ms[core].store(AWAKE, Ordering::Relaxed);
        }
    }

    fn alarm_ms(&self, core: usize) -> u64 {
        self.alarms_ms[core].load(Ordering::Relaxed)
    }

    /// Several threads may find the core asleep. Only the first makes the system call.
    fn wake_after_fence(&self, core: usize) {
        let alarm = &self.alarms_ms[core];
        let awaken = |alarm_ms| (alarm_ms != AWAKE).then_some(AWAKE);
        if alarm.fetch_update(Ordering::AcqRel, Ordering::Relaxed, awaken).is_ok() {
            (self.waker)(core);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_free_shard_is_the_own_one_unless_only_others_are_free() {
        let scheduler = Scheduler::<(), _>::new(2, vec![(); 3], Box::new(|_| ()));
        let mut held = Vec::new();
        for (expected, to_take) in [(1, 1), (2, 2), (0, 0)] {
            assert_eq!(scheduler.free_shard(1), expected);
            held.push(scheduler.cells[to_take].held.take());
        }
        assert_eq!(scheduler.free_shard(1), 1);
    }
}
