//! The threads that run slow commands off the shards. They are made on demand, and end when idle.
//!
//! Only a few work at once. One that waits for a slow reader does not count, so that such clients
//! cannot hold up the others' commands.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use rondo_shard::shared::Job;
use rondo_store::heap;

use crate::error::Error;
use crate::{sandbox, threads};

const IDLE_MAX: Duration = Duration::from_secs(2);
/// A worker that shares a CPU with a busy core gets a quarter of it.
const NICENESS: i32 = 5;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    working_count: usize,
    /// The workers that will look for a job without being asked to, or are ready to be asked.
    idle_count: usize,
}

pub struct Workers {
    working_max: usize,
    may_lower_priority: bool,
    state: Mutex<State>,
    has_job: Condvar,
    needs_worker: Condvar,
}

/// Whether workers may lower their priority. Call this before any thread is started.
pub fn may_lower_priority() -> bool {
    sandbox::survives(|| lower_priority(0))
}

/// On Linux this concerns only the calling thread, and those that it starts.
#[allow(unsafe_code)]
fn lower_priority(niceness: i32) {
    // SAFETY: The call takes no pointer. If it is refused, the thread keeps its priority.
    unsafe { nix::libc::nice(niceness) };
}

impl Workers {
    pub fn start(shard_count: usize, may_lower_priority: bool) -> Result<Arc<Workers>, Error> {
        let workers = Arc::new(Workers {
            // With more workers than CPUs, a short job need not wait for the end of a long one.
            working_max: (2 * shard_count).max(4),
            may_lower_priority,
            state: Mutex::default(),
            has_job: Condvar::new(),
            needs_worker: Condvar::new(),
        });
        let spawner = Arc::clone(&workers);
        threads::spawn("workers".to_owned(), move || spawner.spawn_on_demand())?;
        Ok(workers)
    }

    pub fn run(&self, job: Job) {
        self.change(|state| state.jobs.push_back(job));
    }

    /// Lets another worker take the place of the calling one while `wait` runs.
    pub fn wait(&self, wait: &dyn Fn()) {
        if IS_WORKER.get() {
            self.change(|state| state.working_count -= 1);
            wait();
            self.state().working_count += 1;
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        let (startable_count, idle_count) = (self.startable_count(&state), state.idle_count);
        drop(state);
        if startable_count > idle_count {
            self.needs_worker.notify_one();
        } else if startable_count > 0 {
            self.has_job.notify_one();
        }
    }

    /// A thread inherits its CPUs and its priority, so a pinned core cannot start workers itself.
    fn spawn_on_demand(self: Arc<Self>) {
        if self.may_lower_priority {
            lower_priority(NICENESS);
        }
        loop {
            let is_enough = |state: &mut State| self.startable_count(state) <= state.idle_count;
            let state = self.needs_worker.wait_while(self.state(), is_enough);
            state.expect("a panic ends the process").idle_count += 1;
            let workers = Arc::clone(&self);
            if let Err(error) = threads::spawn("worker".to_owned(), move || workers.work()) {
                log::debug!("A reply is made without waiting for its reader: {error}");
                let mut state = self.state();
                state.idle_count -= 1;
                let job = state.jobs.pop_front();
                drop(state);
                job.into_iter().for_each(|job| job());
            }
        }
    }

    fn work(&self) {
        IS_WORKER.set(true);
        heap::use_thread_cache(true);
        let mut state = self.state();
        loop {
            let has_none = |state: &mut State| self.startable_count(state) == 0;
            let waited = self.has_job.wait_timeout_while(state, IDLE_MAX, has_none);
            let (mut woken, wait) = waited.expect("a panic ends the process");
            woken.idle_count -= 1;
            let Some(job) = woken.jobs.pop_front_if(|_| !wait.timed_out()) else { return };
            woken.working_count += 1;
            drop(woken);
            job();
            heap::flush_thread_cache();
            state = self.state();
            state.working_count -= 1;
            state.idle_count += 1;
        }
    }

    fn startable_count(&self, state: &State) -> usize {
        state.jobs.len().min(self.working_max.saturating_sub(state.working_count))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}
