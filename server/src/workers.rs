//! The threads that run slow commands off the shards. They are made on demand, and end when idle.
//!
//! Only a few work at once. One that waits for a slow reader does not count, so that such clients
//! cannot hold up the others' commands. More join while jobs have to wait, so that a short job does
//! not wait for the end of long ones.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use rondo_shard::shared::Job;
use rondo_store::heap;

use crate::error::Error;
use crate::{sandbox, threads};

const IDLE_MAX: Duration = Duration::from_secs(2);
/// While jobs wait, one more may run after each of these periods, up to a multiple of the usual.
const JOIN_PERIOD: Duration = Duration::from_millis(5);
const CROWDED_FACTOR: usize = 4;
/// A worker that shares a CPU with a busy core gets a quarter of it.
const NICENESS: i32 = 5;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    working_count: usize,
    /// How many may work beyond the usual number, until no job waits.
    extra_count: usize,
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
        let is_crowded = self.is_crowded(&state);
        drop(state);
        if startable_count > idle_count || is_crowded {
            self.needs_worker.notify_one();
        }
        if startable_count.min(idle_count) > 0 {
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
            let is_calm = |state: &mut State| is_enough(state) && !self.is_crowded(state);
            let state = self.needs_worker.wait_while(self.state(), is_calm);
            let state = state.expect("a panic ends the process");
            let waited = self.needs_worker.wait_timeout_while(state, JOIN_PERIOD, is_enough);
            let (mut state, wait) = waited.expect("a panic ends the process");
            if wait.timed_out() {
                drop(state);
                self.change(|state| state.extra_count += usize::from(self.is_crowded(state)));
                continue;
            }
            state.idle_count += 1;
            drop(state);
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
            if woken.jobs.is_empty() {
                woken.extra_count = 0;
            }
            drop(woken);
            job();
            heap::flush_thread_cache();
            state = self.state();
            state.working_count -= 1;
            state.idle_count += 1;
        }
    }

    fn startable_count(&self, state: &State) -> usize {
        let working_max = self.working_max + state.extra_count;
        state.jobs.len().min(working_max.saturating_sub(state.working_count))
    }

    /// Whether jobs wait that more workers could take.
    fn is_crowded(&self, state: &State) -> bool {
        state.jobs.len() > self.startable_count(state)
            && self.working_max + state.extra_count < CROWDED_FACTOR * self.working_max
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    #[test]
    fn a_short_job_does_not_wait_for_the_end_of_long_ones() {
        let (workers, (sender, receiver)) = (Workers::start(1, false).unwrap(), mpsc::channel());
        let end_of_long_jobs = Arc::new(Barrier::new(11));
        for _ in 0..10 {
            let end = Arc::clone(&end_of_long_jobs);
            workers.run(Box::new(move || _ = end.wait()));
        }
        workers.run(Box::new(move || sender.send("short").unwrap()));
        assert_eq!(receiver.recv_timeout(Duration::from_secs(30)), Ok("short"));
        end_of_long_jobs.wait();
    }
}
