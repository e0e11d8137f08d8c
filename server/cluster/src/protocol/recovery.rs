//! A master that starts may lack writes that a replica has, and its replicas would copy the loss.
//! So it serves neither clients nor replicas until it has compared its offset with theirs, and if
//! one has more it resigns.
//!
//! Offsets of different histories cannot be compared, and the bus carries no replication id. So a
//! master that goes on from its files counts on from beyond its replicas' offsets, and it remembers
//! any offset of a replica that has exceeded its own while it served.

use rondo_engine::services::cluster::LoadedData;

use super::health::START_DELAY_MS;
use super::{Bus, Node, NodeKey, TICK_MS};

/// An election that has failed is repeated after four node timeouts, and at least four seconds.
const ELECTION_TIMEOUTS: u64 = 5;
const ELECTION_GRACE_MS: u64 = 5000;
/// More of the stream than a crash can have cost a master's files.
const LOST_BYTES_MAX: u64 = 1_000_000_000_000;
/// The greatest offset to count on from. Replicas read an offset as a signed number.
const FIRST_OFFSET_MAX: u64 = i64::MAX as u64 / 2;

#[derive(Clone, Copy, Default)]
pub(super) struct Recovery {
    /// It is set by the first tick, since the data may take long to load.
    pub started_ms: Option<u64>,
    follows_shutdown: bool,
    lacks_offset: bool,
    has_resigned: bool,
}

impl Bus {
    pub fn is_recovering(&self) -> bool {
        self.recovery.is_some()
    }

    /// Call this before the first tick.
    pub fn note_loaded(&mut self, data: LoadedData) {
        if let Some(recovery) = &mut self.recovery {
            recovery.follows_shutdown = data == LoadedData::FromShutdown;
            recovery.lacks_offset = data == LoadedData::WithoutOffset;
        }
    }

    /// The offset from which to count new writes. It is given once, when the recovery has ended.
    pub fn take_first_offset(&mut self) -> Option<u64> {
        self.first_offset.take()
    }

    /// A Redis replica reports its former master's offset until it loads a snapshot of the new one.
    /// Call this before `key` is recorded as this node's replica.
    pub(super) fn note_new_replica(&mut self, key: NodeKey) {
        // After a crash it may instead be a true replica, which has joined since the last save.
        let may_be_ahead = self.progress.offset == 0 || self.table[key].master.is_none();
        if !(self.is_recovering() && may_be_ahead) {
            self.note_if_ahead(key);
        }
    }

    /// No copy of a serving master's stream is longer than that stream. A report is left for a
    /// tick, since this node's own offset may have been read before it.
    pub(super) fn check_replica_offsets(&mut self) {
        if self.me().is_master() && !self.is_recovering() {
            for key in self.table.replicas_of(self.myself) {
                if self.since(self.table[key].heard_ms) >= TICK_MS {
                    self.note_if_ahead(key);
                }
            }
        }
    }

    fn note_if_ahead(&mut self, key: NodeKey) {
        let node = &mut self.table[key];
        if node.offset > self.progress.offset {
            self.is_unsaved |= node.foreign_offset.replace(node.offset).is_none();
        }
    }

    pub(super) fn advance_recovery(&mut self) {
        let Some(recovery @ Recovery { started_ms: Some(started_ms), .. }) = self.recovery else {
            return;
        };
        let offset = self.progress.offset;
        let has_more = |node: &Node| {
            !recovery.lacks_offset && node.offset > offset && node.foreign_offset.is_none()
        };
        let Some(replica) = self.successors().find(|it| has_more(it) && self.answers(it)) else {
            let is_awaited = |(key, node): (_, &Node)| {
                key != self.myself
                    && node.heard_ms == 0
                    && self.since(started_ms) < self.wait_ms(node, recovery)
            };
            if !self.me().is_voter() || !self.table.iter().any(is_awaited) {
                self.end_recovery(recovery);
            }
            return;
        };
        let span_ms = self.rules.timeouts_ms(ELECTION_TIMEOUTS).saturating_add(ELECTION_GRACE_MS);
        let counts = self.health_counts();
        if !recovery.has_resigned {
            // A replica asks for this node's vote only once, on a link of its own making.
            let lacks_link = self.successors().any(|it| it.inbound.is_none() && self.answers(it));
            if lacks_link && self.since(started_ms) < self.rules.node_timeout_ms / 2 {
                return;
            }
            log::warn!(
                "Handing over: the data ends at offset {offset}, and replica {replica} has {}",
                replica.offset
            );
            self.recovery = Some(Recovery { has_resigned: true, ..recovery });
            self.resign(span_ms);
        } else if let Some(resignation) = &mut self.resignation {
            // Without a majority nobody can be elected, and this node could not serve either.
            if counts.reachable_voters < counts.quorum() {
                resignation.deadline_ms = self.now_ms.saturating_add(span_ms);
            }
        } else {
            log::warn!("No replica was elected, so the writes after offset {offset} are lost");
            self.end_recovery(recovery);
        }
    }

    /// A flag from `nodes.conf` lasts until the first pong, which a ping may precede.
    fn answers(&self, node: &Node) -> bool {
        let is_recent = self.since(node.heard_ms) <= self.rules.node_timeout_ms;
        node.heard_ms != 0 && (is_recent || !node.is_in_doubt())
    }

    /// Any node may have become a replica since the file was written, and the start delay passes
    /// anyway. After a crash, a known replica is worth the whole node timeout.
    fn wait_ms(&self, node: &Node, recovery: Recovery) -> u64 {
        let is_replica = node.master == Some(self.myself) && !node.is_failed();
        match is_replica && !recovery.follows_shutdown && !recovery.lacks_offset {
            true => self.rules.node_timeout_ms.max(START_DELAY_MS),
            false => START_DELAY_MS,
        }
    }

    fn end_recovery(&mut self, recovery: Recovery) {
        let offset = self.progress.offset;
        let replicas = self.table.replicas_of(self.myself).into_iter().map(|key| &self.table[key]);
        let ends = replicas.map(|node| match node.heard_ms {
            0 if !recovery.follows_shutdown => offset.saturating_add(LOST_BYTES_MAX),
            _ => node.offset,
        });
        self.first_offset = ends.max().map(|end| end.min(FIRST_OFFSET_MAX));
        (self.recovery, self.resignation, self.output.has_news) = (None, None, true);
    }
}
