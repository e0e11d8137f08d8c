//! What the engine knows of a cluster, and what its commands need from whoever runs the bus.
//! `rondo-cluster` implements it.

use crate::prelude::*;
use crate::{AllShards, Context, Server, Task};

/// What a server's files say of their place in the replication stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadedData {
    /// They were written by a shutdown.
    FromShutdown,
    /// They were written while the server ran, so later writes may be missing.
    FromRun,
    /// They are an append-only file that does not say, such as Redis's.
    WithoutOffset,
}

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

    fn node_id(&self) -> String;

    /// Whether this is a master with slots.
    fn is_voter(&self) -> bool;

    /// The ids of the replicas that would take this master's slots.
    fn successors(&self) -> Vec<String>;

    /// Holds the writes and has the replicas elect a new master, for at most `span_ms`.
    fn resign(&self, span_ms: u64);

    /// The server has loaded its files at startup.
    fn note_loaded(&self, data: LoadedData);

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
