//! A master that has to go declares itself failed, so that its replicas hold an election at once.
//! Redis and Valkey take that `FAIL` message as they take any other, so it works with all replicas.

use super::{Bus, Node};
use crate::packet::{Body, Kind, NodeFlags};

/// The message is repeated for nodes that were out of reach, or have cleared the flag since.
const REPEAT_MS: u64 = 500;

pub(super) struct Resignation {
    pub deadline_ms: u64,
    repeat_ms: u64,
}

impl Bus {
    /// The replicas that would take this master's slots.
    pub fn successors(&self) -> impl Iterator<Item = &Node> {
        let nodes = self.table.iter().map(|(_, node)| node);
        nodes.filter(|node| {
            node.master == Some(self.myself)
                && !node.is(NodeFlags::NO_FAILOVER)
                && self.me().is_voter()
        })
    }

    /// Holds the writes and asks to be replaced, for at most `span_ms`.
    pub fn resign(&mut self, span_ms: u64) {
        let deadline_ms = self.now_ms.saturating_add(span_ms);
        self.resignation = Some(Resignation { deadline_ms, repeat_ms: self.now_ms });
        self.output.has_news = true;
    }

    /// Such a master still votes, so in a small cluster the others are not in a minority.
    pub(super) fn is_resigning(&self, node: &Node) -> bool {
        self.since(node.resigned_ms) <= 3 * REPEAT_MS
    }

    pub(super) fn advance_resignation(&mut self) {
        let (now_ms, is_voter) = (self.now_ms, self.me().is_voter());
        let Some(resignation) = &mut self.resignation else { return };
        if !is_voter || resignation.deadline_ms < now_ms {
            (self.resignation, self.output.has_news) = (None, true);
        } else if resignation.repeat_ms <= now_ms {
            resignation.repeat_ms = now_ms + REPEAT_MS;
            self.broadcast(Kind::Fail, Body::Fail(self.me().id));
        }
    }
}
