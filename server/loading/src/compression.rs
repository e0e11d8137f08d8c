//! Keeps a load from ending before its values are compressed, since eviction begins then.

use std::sync::atomic::AtomicBool;

use crate::prelude::*;
use crate::{LoadError, TaskRunner, Window};
use rondo_engine::Task;

impl Window {
    pub(crate) fn finish_compressing(
        self: &Arc<Self>,
        runner: &mut impl TaskRunner,
    ) -> Result<(), LoadError> {
        let settings = runner.server().settings();
        let compresses = settings.config.memory.compresses_values;
        let is_behind = &Arc::new(AtomicBool::new(compresses && settings.has_memory_limit()));
        while is_behind.swap(false, Ordering::Relaxed) {
            let permit = self.admit(runner.server())?;
            let task = move |shard| {
                let (permit, is_behind) = (Arc::clone(&permit), Arc::clone(is_behind));
                Task::new(ShardSet::of(shard), move |cx| {
                    is_behind.fetch_or(cx.finish_compressing_loaded(), Ordering::Relaxed);
                    drop(permit);
                })
            };
            let tasks = (0..runner.server().shard_count()).map(task).collect();
            runner.run(tasks);
            self.wait_for_fewer(1, runner.server())?;
        }
        Ok(())
    }
}
