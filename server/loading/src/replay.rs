//! Turns records into rounds.
//!
//! Each shard runs its own commands, up to the first record that needs several shards together, or
//! that comes from a master and may fail. From there on the batch runs under one loan. A batch is
//! one round, so other clients see all of it or none.

use std::io::Read;

use crate::apply;
use crate::prelude::*;
use crate::{
    LoadError, RecordBatch, RecordError, RecordedCall, StreamReader, TaskRunner, Window,
    WindowPermit, options,
};
use rondo_engine::{Context, Server, Task};

/// Watches a record batch run, and is dropped when all of it has.
pub trait ReplayObserver: Send + Sync + 'static {
    /// Whether the batch is still wanted. Until a command fails, all shards must get the same
    /// answer.
    fn admits(&self, cx: &Context) -> bool;

    /// Whether any command may fail, so that none may run ahead of an earlier one.
    fn expects_failure(&self) -> bool {
        false
    }

    /// A command has answered with an error. Its shards run no more of the record batch.
    fn note_failure(&self, failure: RecordError);
}

impl ReplayObserver for Arc<WindowPermit> {
    fn admits(&self, _: &Context) -> bool {
        true
    }

    fn note_failure(&self, failure: RecordError) {
        self.fail(failure.into());
    }
}

/// Runs all whole records of a file, and propagates nothing. [`StreamReader::whole_offset`] then
/// tells where they end, after corruption too. A command that answers with an error ends the load.
pub fn replay(
    mut source: impl Read,
    reader: &mut StreamReader,
    runner: &mut impl TaskRunner,
) -> Result<(), LoadError> {
    let window = Arc::new(Window::default());
    let mut read = || {
        while reader.read_from(&mut source)? > 0 {
            let parsed = reader.parse(&runner.server().commands);
            let permit = window.admit(runner.server())?;
            let batch = Arc::new(reader.take());
            runner.run(batch.into_tasks(runner.server(), Targets::empty(), permit));
            parsed?;
        }
        Ok(reader.finish(&runner.server().commands)?)
    };
    let outcome = read().and_then(|()| window.finish_compressing(runner));
    window.close(runner.server(), outcome)
}

impl RecordBatch {
    /// Each command, with its whole request.
    pub fn calls(&self) -> impl Iterator<Item = (&'static Command, Arguments<'_>)> {
        self.calls.iter().map(|call| (call.command, self.request(call)))
    }

    /// The tasks of one round, in which no key expires and nothing blocks. Their effects go to
    /// `targets`.
    pub fn into_tasks(
        self: Arc<Self>,
        server: &Server,
        targets: Targets,
        observer: impl ReplayObserver,
    ) -> Vec<Task> {
        let (parts, tail_start) = if observer.expects_failure() {
            (Vec::new(), 0)
        } else {
            self.partition(server.shard_count())
        };
        let tail = (server.all_shards(), Vec::from_iter(tail_start..self.calls.len()), true);
        let shared = Arc::new((self, observer));
        let task = |(shards, indexes, is_tail): (ShardSet, Vec<usize>, bool)| {
            let shared = Arc::clone(&shared);
            Task::publishing(shards, move |cx| {
                let (batch, observer) = &*shared;
                if observer.admits(cx) {
                    apply::run_calls(cx, batch, &indexes, is_tail, targets, observer);
                }
            })
        };
        let parts = parts.into_iter().enumerate();
        let parts = parts.map(|(shard, indexes)| (ShardSet::of(shard), indexes, false));
        parts.chain([tail]).filter(|(_, indexes, _)| !indexes.is_empty()).map(task).collect()
    }

    /// Each shard's calls, and the first call of the tail.
    fn partition(&self, shard_count: usize) -> (Vec<Vec<usize>>, usize) {
        let mut parts = vec![Vec::new(); shard_count];
        for (index, call) in self.calls.iter().enumerate() {
            let Some(shard) = self.only_shard(call, shard_count) else {
                let start = self.calls.partition_point(|earlier| earlier.record < call.record);
                parts.iter_mut().for_each(|part| part.retain(|&index| index < start));
                return (parts, start);
            };
            parts[shard].push(index);
        }
        (parts, self.calls.len())
    }

    fn only_shard(&self, call: &RecordedCall, shard_count: usize) -> Option<usize> {
        if shard_count == 1 {
            return Some(0);
        }
        if self.is_from_master && !options::are_all_known(call.command, &self.request(call)) {
            return None;
        }
        let (Route::Keys | Route::Split { .. }) = call.command.route else { return None };
        let (mut shard, mut is_alone) = (None, true);
        call.command.for_each_key(self.request(call), |key, _| {
            let own = shard_of(key, shard_count);
            is_alone &= *shard.get_or_insert(own) == own;
        });
        is_alone.then(|| shard.unwrap_or(0))
    }
}
