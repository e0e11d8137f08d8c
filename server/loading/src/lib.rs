//! Filling the shards from a snapshot or from a stream of commands, whatever their source.
//!
//! One thread cuts the bytes into batches, and each batch becomes a round in which every shard
//! takes its own keys.

#![forbid(unsafe_code)]

mod apply;
mod compression;
mod options;
mod prelude;
mod replay;
mod snapshot;
mod stream;

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard};

pub use replay::{ReplayObserver, replay};
use snapshot::ShardKeys;
pub use snapshot::{LoadOptions, Loaded, load_snapshot};
use stream::RecordedCall;
pub use stream::{OFFSET_ANNOTATION, RecordBatch, RecordError, RecordErrorKind, StreamReader};

use crate::prelude::*;
use rondo_engine::{AllShards, Server, Task};

/// This many batches keep all shards at work, and still bound the memory.
const BATCHES_IN_FLIGHT: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Snapshot(#[from] rondo_rdb::Error),
    #[error(transparent)]
    Stream(#[from] RecordError),
    #[error("it has keys in database {db}, and `databases` is {count}")]
    NoSuchDatabase { db: u64, count: usize },
    #[error("a function library does not load: {0}")]
    Library(String),
    #[error("the server is stopping")]
    Stopped,
}

impl LoadError {
    /// Shards run in parallel, so the fault that is found first need not be the stream's first.
    fn earlier(self, other: LoadError) -> LoadError {
        match (&self, &other) {
            (LoadError::Stream(own), LoadError::Stream(it)) if it.offset < own.offset => other,
            _ => self,
        }
    }
}

/// Where the tasks of a load run.
pub trait TaskRunner {
    fn server(&self) -> &Server;

    /// Runs `tasks` as one round, after those given before.
    fn run(&mut self, tasks: Vec<Task>);
}

/// Runs the tasks on the cores, in parallel. The load waits for them, so a core must not use this.
impl TaskRunner for &Server {
    fn server(&self) -> &Server {
        self
    }

    fn run(&mut self, tasks: Vec<Task>) {
        self.submit_round(tasks);
    }
}

/// Runs the tasks at once, on the shards that the caller holds.
impl TaskRunner for AllShards<'_, '_> {
    fn server(&self) -> &Server {
        self.server
    }

    fn run(&mut self, tasks: Vec<Task>) {
        tasks.into_iter().for_each(|task| task.run(self));
        if self.config().memory.compresses_values {
            self.compress_loaded();
        }
    }
}

/// The batches of one load that have yet to run, and the first error among those that have.
#[derive(Default)]
struct Window {
    state: Mutex<(usize, Option<LoadError>)>,
    has_moved: Condvar,
}

/// One batch's place in its window. The last task to drop it frees that place.
struct WindowPermit(Arc<Window>);

impl Window {
    fn admit(self: &Arc<Self>, server: &Server) -> Result<Arc<WindowPermit>, LoadError> {
        self.wait_for_fewer(BATCHES_IN_FLIGHT, server)?;
        server.review_samples();
        self.state().0 += 1;
        Ok(Arc::new(WindowPermit(Arc::clone(self))))
    }

    /// Waits until no batch is left, even after an error, so that none runs once the load has
    /// ended.
    fn close<T>(&self, server: &Server, outcome: Result<T, LoadError>) -> Result<T, LoadError> {
        let drained = self.wait_for_fewer(1, server);
        match (outcome, drained) {
            (Err(error), Err(other)) => Err(error.earlier(other)),
            (outcome, drained) => drained.and(outcome),
        }
    }

    fn wait_for_fewer(&self, count: usize, server: &Server) -> Result<(), LoadError> {
        // Nothing signals that the cores have stopped, so the wait has to time out.
        const PATIENCE: Duration = Duration::from_millis(50);
        let mut state = self.state();
        while state.0 >= count && !server.is_stopping() {
            let waited = self.has_moved.wait_timeout(state, PATIENCE);
            state = waited.expect("a panic ends the process").0;
        }
        let stopped = server.is_stopping().then_some(LoadError::Stopped);
        state.1.take().or(stopped).map_or(Ok(()), Err)
    }

    fn state(&self) -> MutexGuard<'_, (usize, Option<LoadError>)> {
        self.state.lock().expect("a panic ends the process")
    }
}

impl WindowPermit {
    fn fail(&self, error: LoadError) {
        let first = &mut self.0.state().1;
        *first = first.take().into_iter().chain([error]).reduce(LoadError::earlier);
    }
}

impl Drop for WindowPermit {
    fn drop(&mut self) {
        self.0.state().0 -= 1;
        self.0.has_moved.notify_one();
    }
}
