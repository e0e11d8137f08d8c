//! Drops big values off the cores, and gives freed memory back to the system.

use std::sync::OnceLock;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rondo_atomic::ArrayQueue;
use rondo_atomic::{AtomicBool, Ordering};
use rondo_model::client::Gauge;
use rondo_store::heap;
use smart_default::SmartDefault;

use super::Platform;

/// Up to this cost a value is dropped in place, since handing it to the worker costs as much.
const LAZY_COST: usize = 64;
/// The most that is dropped in place where a directive says `no`: about 0.2 ms.
const EAGER_COST: usize = 4096;
/// With this many values waiting, the cores drop their own, which slows the clients that make them.
const BACKLOG_MAX: usize = 1024;
/// With this much cost waiting, up to 4 MB, the cores drop all but the largest values themselves.
/// The backlog counts against no limit, so it must not grow while the worker gets no CPU.
const BACKLOG_COST: usize = 1024;
/// Memory is released no more often than this, because reusing it costs page faults, and under
/// steady overwrites of large values it is reused at once.
const RELEASE_PERIOD: Duration = Duration::from_millis(500);

#[derive(SmartDefault)]
pub struct Lazyfree {
    #[default(ArrayQueue::new(BACKLOG_MAX))]
    backlog: ArrayQueue<(Box<dyn Send>, usize, usize)>,
    worker: OnceLock<Thread>,
    is_stopping: AtomicBool,
    /// Memory has been freed since the worker last released any.
    has_freed: AtomicBool,
    pub pending_objects: Gauge,
    pending_cost: Gauge,
    pub freed_objects: Gauge,
}

impl Lazyfree {
    /// Drops `garbage`, here if that is cheap. `INFO` counts it as `object_count` objects.
    #[inline]
    pub(crate) fn dispose(
        &self,
        garbage: impl Send + 'static,
        drop_cost: usize,
        object_count: usize,
        is_lazy: bool,
    ) {
        if drop_cost <= LAZY_COST {
            return;
        }
        if drop_cost > EAGER_COST || is_lazy && self.pending_cost.get() < BACKLOG_COST as u64 {
            self.hand_over(Box::new(garbage), object_count, drop_cost.min(BACKLOG_COST));
        } else {
            drop(garbage);
            self.note_freed();
        }
    }

    /// Drops `garbage`, which is no key's value and may be of any size, on the worker.
    pub fn dispose_large(&self, garbage: impl Send + 'static) {
        self.hand_over(Box::new(garbage), 0, 0);
    }

    /// Asks the worker to give memory back to the system soon.
    #[inline]
    pub fn note_freed(&self) {
        if !self.has_freed.load(Ordering::Relaxed) {
            self.has_freed.store(true, Ordering::SeqCst);
            self.wake();
        }
    }

    fn hand_over(&self, garbage: Box<dyn Send>, object_count: usize, cost: usize) {
        self.pending_objects.add(object_count);
        self.pending_cost.add(cost);
        if self.backlog.push((garbage, object_count, cost)).is_err() {
            self.pending_cost.subtract(cost);
            self.pending_objects.subtract(object_count);
        }
        self.wake();
    }

    /// Makes the calling thread the worker, until the server stops. It calls `after_release` each
    /// time that it has given memory back.
    pub fn work(&self, platform: &dyn Platform, after_release: impl Fn()) {
        self.worker.get_or_init(thread::current);
        heap::use_thread_cache(true);
        let mut next_release = Instant::now();
        while !self.is_stopping.load(Ordering::SeqCst) {
            while let Some((garbage, object_count, cost)) = self.backlog.pop() {
                drop(garbage);
                heap::flush_thread_cache();
                self.pending_cost.subtract(cost);
                self.freed_objects.add(object_count);
                self.pending_objects.subtract(object_count);
                self.has_freed.store(true, Ordering::SeqCst);
            }
            match next_release.checked_duration_since(Instant::now()) {
                _ if !self.has_freed.load(Ordering::SeqCst) => thread::park(),
                Some(rest) => thread::park_timeout(rest),
                None => {
                    self.release(platform);
                    after_release();
                    next_release = Instant::now() + RELEASE_PERIOD;
                }
            }
        }
    }

    fn release(&self, platform: &dyn Platform) {
        self.has_freed.store(false, Ordering::SeqCst);
        heap::release_unused();
        platform.release_memory();
        self.has_freed.fetch_or(heap::idle_bytes() > 0, Ordering::SeqCst);
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        self.wake();
    }

    fn wake(&self) {
        if let Some(worker) = self.worker.get() {
            worker.unpark();
        }
    }
}
