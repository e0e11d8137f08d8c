//! What one node knows of another, or of itself.

use std::fmt;

use super::{LinkId, NodeKey};
use crate::Id;
use crate::packet::{NodeFlags, Ports};

/// A time of 0 stands for never, as it does in `CLUSTER NODES`.
#[derive(Default)]
pub struct Node {
    pub id: Id,
    pub shard: Id,
    pub flags: NodeFlags,
    pub master: Option<NodeKey>,
    pub config_epoch: u64,
    /// An IP address, unless the node announces a name in its place. Empty until it is known.
    pub host: String,
    pub ports: Ports,
    pub hostname: String,
    pub human_name: String,
    pub offset: u64,
    /// Its offset, for as long as that is known to be of another history.
    pub(super) foreign_offset: Option<u64>,
    /// The greatest current epoch that its own packets have shown.
    pub(super) current_epoch: u64,
    pub(super) slot_count: usize,
    pub(super) outbound: Option<LinkId>,
    pub(super) inbound: Option<LinkId>,
    pub(super) reads_extensions: bool,
    /// While it may not know this node yet: when to send it `MEET` again.
    pub(super) meet_due_ms: Option<u64>,
    pub(super) created_ms: u64,
    /// When the oldest unanswered ping was sent.
    pub(super) ping_sent_ms: u64,
    pub(super) pong_received_ms: u64,
    /// When its last packet of any kind arrived.
    pub(super) heard_ms: u64,
    pub(super) failed_ms: u64,
    /// When it last declared itself failed.
    pub(super) resigned_ms: u64,
    /// When this node last voted for one of its replicas.
    pub(super) voted_ms: u64,
    /// Since when it has been a master without a working replica.
    pub(super) orphaned_ms: u64,
    /// The masters that suspect it, and when each last said so.
    pub(super) reports: Vec<(NodeKey, u64)>,
}

impl Node {
    pub(super) fn new(id: Id, shard: Id, flags: NodeFlags, now_ms: u64) -> Node {
        Node { id, shard, flags, created_ms: now_ms, ..Node::default() }
    }

    /// Whether it has any of `flags`.
    pub fn is(&self, flags: NodeFlags) -> bool {
        self.flags.intersects(flags)
    }

    pub fn is_master(&self) -> bool {
        self.is(NodeFlags::MASTER)
    }

    pub fn is_replica(&self) -> bool {
        self.is(NodeFlags::REPLICA)
    }

    pub fn is_failed(&self) -> bool {
        self.is(NodeFlags::FAILED)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.is(NodeFlags::SUSPECTED | NodeFlags::FAILED)
    }

    /// Only masters with slots count towards a majority.
    pub fn is_voter(&self) -> bool {
        self.is_master() && self.slot_count > 0
    }

    pub fn slot_count(&self) -> usize {
        self.slot_count
    }
}

/// For the log.
impl fmt::Display for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &*self.human_name {
            "" => write!(formatter, "{} ({}:{})", self.id, self.host, self.ports.main),
            human_name => write!(formatter, "{} ({human_name})", self.id),
        }
    }
}
