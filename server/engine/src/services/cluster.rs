//! What the engine knows of a cluster, and what its commands need from whoever runs the bus.
//! `rondo-cluster` implements it.

use crate::prelude::*;
use crate::{AllShards, Context, Server, Task};

pub trait Cluster: Send + Sync {
    /// Answers a subcommand of `CLUSTER` about nodes or owners: `args.command().last_word()` says
    /// which.
    fn answer(&self, cx: &Context, args: &mut Args, reply: &mut Reply) -> Result<()>;

    /// The same for one that changes anything, which has a round of its own.
    fn execute(&self, cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()>;

    /// Sends a client's message on: to all nodes, or for a shard channel to this master's group.
    fn forward(&self, topic: Topic, channel: &[u8], message: &[u8]);

    /// The configuration has changed.
    fn follow_config(&self, cx: &mut AllShards);

    /// Gives a replica the open slots that its master's snapshot lists, in place of its own.
    fn copy_open_slots(&self, states: &[u8]);

    /// The text of `CLUSTER INFO`.
    fn info(&self, cx: &Context) -> String;

    /// For `cluster_connections` in `INFO clients`.
    fn link_count(&self) -> usize;

    /// The memory of the links' buffers.
    fn link_bytes(&self) -> usize;

    fn reset_stats(&self);
}

impl Server {
    /// Has `job` run with all shards in a round of its own, after the jobs given before. A job
    /// that installs a slot map should read the map when it runs, since a command may come first.
    pub fn in_sequence(&self, job: impl FnOnce(&mut AllShards) + Send + 'static) {
        self.submit_round(vec![Task::with_all_shards(self, job)]);
    }
}
