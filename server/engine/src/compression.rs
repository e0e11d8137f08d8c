//! Who reviews the samples of compressed databases: a thread of its own, and any load, which must
//! not run ahead of its dictionaries.

use crate::prelude::*;
use crate::{Server, Task};

impl Server {
    /// Makes the calling thread the one that trains dictionaries.
    pub fn train_dictionaries(&self) -> ! {
        loop {
            self.trainer.wait_for_samples();
            self.review_samples();
        }
    }

    /// Returns when every sample that shards have handed in is reviewed. That may take some tenths
    /// of a second, so a core must not call this while it serves clients.
    pub fn review_samples(&self) {
        let clock_ns = || self.platform.monotonic_ns();
        while let Some(elapsed_ns) = self.trainer.review_next(clock_ns) {
            self.training_ns.add(elapsed_ns as usize);
            self.lazyfree().note_freed();
            // A shard looks at its models after any part, so empty tasks will do.
            (0..self.shard_count())
                .for_each(|shard| self.submit(Task::new(ShardSet::of(shard), |_| ())));
        }
    }
}
