//! A master that starts may lack writes that a replica has, and its replicas would copy the loss.
//! So it serves neither clients nor replicas until it has compared its offset with theirs, and if
//! one has more it resigns.

use rondo_engine::services::cluster::LoadedData;

use super::health::START_DELAY_MS;
use super::{Bus, Node};

/// An election that has failed is repeated after four node timeouts, and at least four seconds.
const ELECTION_TIMEOUTS: u64 = 5;
const ELECTION_GRACE_MS: u64 = 5000;

#[derive(Clone, Copy, Default)]
pub(super) struct Recovery {
    /// It is set by the first tick, since the data may take long to load.
    pub started_ms: Option<u64>,
    follows_shutdown: bool,
    has_resigned: bool,
}

impl Bus {
    pub fn is_recovering(&self) -> bool {
        self.recovery.is_some()
    }

    /// Call this before the first tick.
    pub fn note_loaded(&mut self, data: LoadedData) {
        self.recovery.take_if(|_| data == LoadedData::WithoutOffset);
        if let Some(recovery) = &mut self.recovery {
            recovery.follows_shutdown = data == LoadedData::FromShutdown;
        }
    }

    pub(super) fn advance_recovery(&mut self) {
        let Some(recovery @ Recovery { started_ms: Some(started_ms), .. }) = self.recovery else {
            return;
        };
        let offset = self.progress.offset;
        let Some(replica) = self.successors().find(|it| it.offset > offset && self.answers(it))
        else {
            let is_awaited = |(key, node): (_, &Node)| {
                key != self.myself
                    && node.heard_ms == 0
                    && self.since(started_ms) < self.wait_ms(node, recovery)
            };
            if !self.me().is_voter() || !self.table.iter().any(is_awaited) {
                self.end_recovery();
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
            self.end_recovery();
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
        match is_replica && !recovery.follows_shutdown {
            true => self.rules.node_timeout_ms.max(START_DELAY_MS),
            false => START_DELAY_MS,
        }
    }

    fn end_recovery(&mut self) {
        (self.recovery, self.resignation, self.output.has_news) = (None, None, true);
    }
}
