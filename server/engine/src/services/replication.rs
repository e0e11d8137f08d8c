//! What the engine knows of replication, and what its commands need from whoever keeps the links.
//! `rondo-replication` implements it.

use rondo_config::settings::ReplicationState;
use rondo_shard::write_hold::WriteHold;

use super::slot_migration::Diversion;
use crate::context::Deferral;
use crate::prelude::*;
use crate::{AllShards, Context, Server};

/// The aux field in which a cluster node's snapshot has its replication offset. Unlike
/// `repl-offset` it may be a little low, so no replica resumes from it.
pub const OFFSET_AUX: &str = "rondo-repl-offset";

/// The arguments of `PSYNC`.
#[derive(Clone, Debug)]
pub struct PsyncArgs {
    pub id: String,
    /// The first byte that is wanted, counting from 1.
    pub next_offset: i64,
}

/// How much of the stream a replica has run, and how much it has synced to its disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Acknowledgement {
    pub offset: u64,
    pub synced_offset: Option<u64>,
}

/// The arguments of `FAILOVER`.
#[derive(Clone, Debug, Default)]
pub struct FailoverArgs {
    pub target: Option<HostPort>,
    pub timeout_ms: Option<u64>,
    pub is_forced: bool,
}

/// How far this server's data has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReplicationProgress {
    pub offset: u64,
    /// For how long a replica has not heard its master, if it has a whole copy of that one's data.
    pub silence_ms: Option<u64>,
    /// A replica has met something from its master that it cannot run or load, and no longer
    /// follows. Its data is not the master's, so it must not be promoted.
    pub has_stopped: bool,
}

/// The memory that a server holds for its replicas.
#[derive(Clone, Copy, Debug, Default)]
pub struct Memory {
    /// The one copy of the stream.
    pub stream_bytes: usize,
    /// The part of that which would be kept if no replica lagged.
    pub backlog_bytes: usize,
    /// The pieces of a snapshot that are on their way to the sockets.
    pub snapshot_bytes: usize,
}

pub trait Replication: Send + Sync {
    /// Becomes a replica of `master`, or with none a master. Returns whether that is a change.
    fn follow(&self, cx: &mut AllShards, master: Option<HostPort>) -> bool;

    /// The same master is now at another address, so the data is as fresh as it was.
    fn follow_moved_master(&self, cx: &mut AllShards, master: Option<HostPort>);

    /// Makes the caller a replica. Without `psync_args` it has sent `SYNC`.
    fn attach(&self, cx: &mut AllShards, psync_args: Option<PsyncArgs>);

    fn acknowledge(&self, replica: ClientId, acknowledgement: Acknowledgement);

    fn id(&self) -> String;

    /// Where the last write ends in a master's stream.
    fn written_offset(&self) -> u64;

    /// A master's offset, and whether its writes add to that. A replica gives 0.
    fn own_offset(&self) -> (u64, bool);

    /// Raises the offset of a master that has started, unless replicas can resume its stream.
    fn count_from(&self, offset: u64);

    /// Any thread may call this.
    fn progress(&self) -> ReplicationProgress;

    /// Stops or resumes a master's own additions to the stream, such as pings. While the writes
    /// are held too, the offset is final on return.
    fn hold_stream(&self, cx: &mut AllShards, holds: bool);

    /// How many replicas have run the stream up to `offset`, or synced it if `needs_sync`.
    fn count_replicas_at(&self, offset: u64, needs_sync: bool) -> usize;

    fn ask_for_acknowledgements(&self);

    fn start_failover(&self, cx: &mut AllShards, failover_args: FailoverArgs) -> Result<()>;

    fn abort_failover(&self, cx: &mut AllShards, reason: &str);

    /// Cuts the link to the master, which is then made again. Returns whether there was one.
    fn cut_link(&self) -> bool;

    /// The configuration has changed.
    fn follow_config(&self, cx: &mut AllShards);

    /// If replicas lag or one is to take over, holds the writes and leaves
    /// [`AllShards::shut_down`] for later. `caller` is then asked for whoever is to hear of a
    /// failure. Returns whether it has done that.
    fn delay_shutdown(
        &self,
        cx: &mut AllShards,
        options: ShutdownOptions,
        caller: fn(&mut AllShards) -> Option<Deferral>,
    ) -> bool;

    /// Gives up a shutdown that is delayed. Returns whether there was one.
    fn abort_shutdown(&self, cx: &mut AllShards) -> bool;

    /// How much longer a shutdown may be delayed.
    fn shutdown_in_ms(&self) -> Option<u64>;

    /// Fixes the aux fields for the last snapshot before a shutdown, until [`Self::carry_on`].
    fn prepare_to_stop(&self, cx: &mut AllShards);

    /// The shutdown has failed.
    fn carry_on(&self);

    /// What a snapshot that begins now says about its place in the stream.
    fn snapshot_aux(&self) -> Vec<(&'static str, String)>;

    /// Takes up the stream where the snapshot that the server has started from left it.
    fn resume(&self, cx: &mut AllShards, facts: &[(Vec<u8>, Vec<u8>)]);

    /// The reply to `ROLE`.
    fn describe_role(&self, cx: &Context, reply: &mut Reply);

    /// The fields of `INFO replication`.
    fn report(&self, cx: &Context) -> Vec<(String, String)>;

    /// Its fields of `INFO stats`.
    fn stats(&self) -> Vec<(&'static str, u64)>;

    /// The bytes received from masters, and those sent to replicas: in all, and in the last second.
    fn traffic(&self) -> [(u64, u64); 2];

    fn memory(&self) -> Memory;

    fn reset_stats(&self);
}

/// What another thread has for the connection of a replica or of a migration's source. It takes effect in the order given.
pub enum Feed {
    Bytes(Output),
    /// The connection runs no more commands, and its input goes here.
    Divert(Box<dyn Diversion>),
    /// Closes the connection once all is sent.
    End,
    Close,
}

impl Server {
    /// Any thread may call this.
    pub fn feed(&self, to: Address, feed: Feed) {
        self.inboxes[to.core].feeds.push((to, feed));
        self.scheduler.wake(to.core);
    }

    pub fn delay_writes(&self) -> WriteHold {
        WriteHold::new(&self.shared)
    }

    pub fn replication_state(&self) -> ReplicationState {
        self.settings.load().replication_state
    }
}
