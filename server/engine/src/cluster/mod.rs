//! What the engine knows of a cluster, and what its commands need from whoever runs the bus.
//! `rondo-cluster` implements it.

mod foreign;
mod import;
mod map;
mod redirect;

pub(crate) use foreign::ForeignSlots;
pub(crate) use import::{ImportEvent, migration_facts, task_for_fact};
pub use map::{Endpoint, NodeIndex, Routing, SlotMap};
pub(crate) use redirect::{Demand, Router};
use rondo_resp::Reply;

use crate::audience::Topic;
use crate::client::{Client, ClientFlags};
use crate::error::ClusterError;
use crate::settings::Settings;
use crate::{Args, Context, Result, Server, Task};

pub trait Cluster: Send + Sync {
    /// Runs a subcommand of `CLUSTER` that is about nodes or owners: `args.command().last_word()`
    /// says which. Those that change anything have all shards and a round of their own.
    fn execute(&self, cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()>;

    /// Sends a client's message on: to all nodes, or for a shard channel to this master's group.
    fn forward(&self, topic: Topic, channel: &[u8], message: &[u8]);

    /// The configuration has changed. The command has all shards.
    fn follow_config(&self, cx: &mut Context);

    /// Gives a replica the open slots that its master's snapshot lists, in place of its own.
    fn copy_open_slots(&self, states: &[u8]);

    /// For `cluster_connections` in `INFO clients`.
    fn link_count(&self) -> usize;

    /// The memory of the links' buffers.
    fn link_bytes(&self) -> usize;

    fn reset_stats(&self);
}

impl Settings {
    /// `None` outside cluster mode.
    #[inline]
    pub(crate) fn router<'a>(
        &'a self,
        client: &'a Client,
        client_flags: ClientFlags,
    ) -> Option<Router<'a>> {
        let routing = self.routing.as_deref()?;
        Some(Router { routing, config: &self.config.cluster, client, client_flags })
    }

    /// For what makes no sense in a cluster.
    pub(crate) fn forbid_in_cluster(&self, error: ClusterError) -> Result<()> {
        if self.routing.is_some() { Err(error.into()) } else { Ok(()) }
    }
}

/// Any thread may call these, and none waits.
impl Server {
    /// Has `job` run with all shards in a round of its own, after the jobs given before. A job
    /// that installs a slot map should read the map when it runs, since a command may come first.
    pub fn in_sequence(&self, job: impl FnOnce(&mut Context) + Send + 'static) {
        self.submit_round(vec![Task::new(self.all_shards(), job)]);
    }
}
