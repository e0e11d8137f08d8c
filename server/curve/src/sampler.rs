//! How the shards' traffic reaches the one tracker.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::history::Reads;
use crate::tracker::{Event, Tracker};

/// A shard waits for the tracker only when it has this many events.
const PENDING_MAX: usize = 256;
/// A shard with no events still passes on its counts after this many reads.
const UNSENT_READS_MAX: u64 = 4096;

/// What all shards share.
pub struct Curve {
    /// The threshold is read far more often than the lock is taken, so they lie apart.
    tracker: Box<Mutex<Tracker>>,
    threshold: AtomicU32,
}

impl Default for Curve {
    fn default() -> Self {
        let tracker = Tracker::default();
        Curve { threshold: tracker.threshold().into(), tracker: Box::new(tracker.into()) }
    }
}

impl Curve {
    /// The hit rate with room for each of these amounts of data, or `None` if there has been too
    /// little traffic to say.
    pub fn hit_rates(&self, sizes: impl Iterator<Item = u64>) -> Option<Vec<f64>> {
        self.lock().history.hit_rates(sizes)
    }

    /// Forgets the reads so far. The order of the keys stays, so the next reads are judged rightly.
    pub fn reset(&self) {
        self.lock().history = Default::default();
    }

    fn lock(&self) -> MutexGuard<'_, Tracker> {
        self.tracker.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One shard's side. A key is named by a number whose low 32 bits are evenly spread.
#[derive(Default)]
pub struct Sampler {
    threshold: u32,
    reads: Reads,
    pending: Vec<(u64, Event)>,
    now_ms: u64,
    limit_bytes: u64,
}

impl Sampler {
    /// Starts a batch of commands. `limit_bytes` is 0 for a cache without a limit.
    #[inline]
    pub fn begin(&mut self, curve: &Curve, now_ms: u64, limit_bytes: u64) {
        self.threshold = curve.threshold.load(Relaxed);
        (self.now_ms, self.limit_bytes) = (now_ms, limit_bytes);
    }

    /// Whether the events of a key are to be recorded.
    #[inline(always)]
    pub fn follows(&self, key: u64) -> bool {
        key as u32 <= self.threshold
    }

    /// Counts a read of any key, followed or not.
    #[inline(always)]
    pub fn count_read(&mut self, is_hit: bool) {
        if is_hit { self.reads.hits += 1 } else { self.reads.misses += 1 }
    }

    pub fn record(&mut self, curve: &Curve, key: u64, event: Event) {
        self.pending.push((key, event));
        if self.pending.len() >= PENDING_MAX {
            self.flush(curve);
        }
    }

    /// Ends a batch of commands. If another shard has the tracker, the events wait for the next.
    #[inline]
    pub fn end(&mut self, curve: &Curve) {
        if (!self.pending.is_empty() || self.reads.total() >= UNSENT_READS_MAX)
            && let Ok(mut tracker) = curve.tracker.try_lock()
        {
            self.send(curve, &mut tracker);
        }
    }

    /// Passes on all that has been recorded.
    pub fn flush(&mut self, curve: &Curve) {
        self.send(curve, &mut curve.lock());
    }

    /// Stops following the keys for which `is_gone` is true.
    pub fn forget(&mut self, curve: &Curve, is_gone: impl Fn(u64) -> bool) {
        let mut tracker = curve.lock();
        self.send(curve, &mut tracker);
        tracker.forget(is_gone);
        self.share_threshold(curve, &tracker);
    }

    #[inline(never)]
    fn send(&mut self, curve: &Curve, tracker: &mut Tracker) {
        let reads = std::mem::take(&mut self.reads);
        tracker.take(reads, self.pending.drain(..), self.now_ms, self.limit_bytes);
        self.share_threshold(curve, tracker);
    }

    fn share_threshold(&mut self, curve: &Curve, tracker: &Tracker) {
        self.threshold = tracker.threshold();
        if curve.threshold.load(Relaxed) != self.threshold {
            curve.threshold.store(self.threshold, Relaxed);
        }
    }
}
