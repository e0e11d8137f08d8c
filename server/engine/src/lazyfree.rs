//! Drops big values off the cores.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crossbeam::queue::ArrayQueue;

use crate::client::Gauge;

/// Handing a value over costs about as much as dropping one of this cost.
const LAZY_COST: usize = 64;
/// The most that is dropped in place where a directive says `no`: about 0.2 ms.
const EAGER_COST: usize = 4096;
/// With this many values waiting, the cores drop their own, which slows the clients that make them.
const BACKLOG_MAX: usize = 1024;
/// Memory that goes back to the system costs page faults when it is next used, which under steady
/// overwrites of large values is at once.
const RELEASE_PERIOD: Duration = Duration::from_millis(500);
/// The most that one unit of cost stands for.
const COST_BYTES: usize = 4096;

pub struct Lazyfree {
    backlog: ArrayQueue<(Box<dyn Send>, usize, usize)>,
    worker: OnceLock<Thread>,
    is_stopping: AtomicBool,
    pub pending_objects: Gauge,
    /// No less than the bytes that wait, so that they never cause an eviction.
    pub pending_bytes: Gauge,
    pub freed_objects: Gauge,
}

impl Default for Lazyfree {
    fn default() -> Self {
        Lazyfree {
            backlog: ArrayQueue::new(BACKLOG_MAX),
            worker: OnceLock::new(),
            is_stopping: AtomicBool::new(false),
            pending_objects: Gauge::default(),
            pending_bytes: Gauge::default(),
            freed_objects: Gauge::default(),
        }
    }
}

impl Lazyfree {
    /// Drops `garbage`, here if that is cheap. `INFO` counts it as `object_count` objects.
    #[inline]
    pub fn dispose(
        &self,
        garbage: impl Send + 'static,
        drop_cost: usize,
        object_count: usize,
        is_lazy: bool,
    ) {
        if drop_cost > if is_lazy { LAZY_COST } else { EAGER_COST } {
            let bytes = drop_cost.min(u32::MAX as usize) * COST_BYTES;
            self.hand_over(Box::new(garbage), object_count, bytes);
        }
    }

    fn hand_over(&self, garbage: Box<dyn Send>, object_count: usize, bytes: usize) {
        self.pending_objects.add(object_count);
        self.pending_bytes.add(bytes);
        if self.backlog.push((garbage, object_count, bytes)).is_err() {
            self.pending_bytes.subtract(bytes);
            self.pending_objects.subtract(object_count);
        }
        self.wake();
    }

    /// Makes the calling thread the worker, until the server stops.
    pub fn work(&self, mut release_memory: impl FnMut()) {
        self.worker.get_or_init(thread::current);
        let (mut has_freed, mut next_release) = (false, Instant::now());
        while !self.is_stopping.load(Ordering::SeqCst) {
            while let Some((garbage, object_count, bytes)) = self.backlog.pop() {
                drop(garbage);
                self.pending_bytes.subtract(bytes);
                self.freed_objects.add(object_count);
                self.pending_objects.subtract(object_count);
                has_freed = true;
            }
            match next_release.checked_duration_since(Instant::now()) {
                _ if !has_freed => thread::park(),
                Some(rest) => thread::park_timeout(rest),
                None => {
                    release_memory();
                    (has_freed, next_release) = (false, Instant::now() + RELEASE_PERIOD);
                }
            }
        }
    }

    pub(crate) fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        self.wake();
    }

    fn wake(&self) {
        if let Some(worker) = self.worker.get() {
            worker.unpark();
        }
    }
}
