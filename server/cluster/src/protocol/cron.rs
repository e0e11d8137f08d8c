//! What a node does on its timer, as in Redis's `clusterCron`: it connects, pings, and notices
//! silence.

use super::{Bus, Node, NodeKey, TICK_MS};
use crate::packet::NodeFlags;

const TICKS_A_SECOND: u64 = 1000 / TICK_MS;
/// Each second, the longest unheard of this many random nodes is pinged.
const PING_CANDIDATES: usize = 5;

impl Bus {
    pub fn tick(&mut self) {
        self.tick_count += 1;
        self.start_clock();
        self.close_mute_links();
        self.banned.retain(|_, until_ms| *until_ms > self.now_ms);
        self.suspects = self.table.keys_where(|node| node.is(NodeFlags::SUSPECTED));
        for key in self.table.keys_where(|node| !node.is(NodeFlags::MYSELF)) {
            self.check_node(key);
        }
        if self.tick_count.is_multiple_of(TICKS_A_SECOND) {
            self.ping_at_random();
            self.consider_migration();
        }
        self.introduce_newcomers();
        self.announce_candidacy();
        self.check_replica_offsets();
        if self.owes_broadcast && self.now_ms >= self.broadcast_due_ms {
            self.inform_all();
        }
        self.advance_manual_failover();
        self.judge_health();
    }

    fn check_node(&mut self, key: NodeKey) {
        let (node, timeout_ms) = (&self.table[key], self.rules.node_timeout_ms);
        let is_in_handshake = node.is(NodeFlags::HANDSHAKE);
        if is_in_handshake && self.since(node.created_ms) > self.rules.handshake_timeout_ms() {
            return self.remove_node(key);
        }
        // Any packet shows that it is alive, since a pong may wait behind many messages.
        let silence_ms = match node.ping_sent_ms {
            0 => 0,
            ping_sent_ms => self.since(ping_sent_ms.max(node.heard_ms)),
        };
        if silence_ms > timeout_ms && !node.is_in_doubt() && !is_in_handshake {
            self.suspect(key);
        }
        // The fault may be the connection's alone, so another is tried in good time.
        let is_overdue = self.table[key].ping_sent_ms != 0
            && self.since(self.table[key].ping_sent_ms) > timeout_ms / 2;
        if is_overdue
            && (silence_ms > timeout_ms / 2 || self.table[key].is_in_doubt())
            && self.outbound_link(key).is_some_and(|it| self.since(it.created_ms) > timeout_ms)
        {
            self.disconnect(key);
        }

        let node = &mut self.table[key];
        if node.is(NodeFlags::NO_ADDRESS) {
            // It has no address to ping, so the ping counts as sent. Otherwise it could never be
            // marked as failing.
            if node.ping_sent_ms == 0 {
                node.ping_sent_ms = self.now_ms;
            }
        } else if node.outbound.is_none() {
            self.connect(key);
        } else if self.is_ping_due(&self.table[key]) {
            self.ping(key);
        }
    }

    /// A master that has resigned stays flagged as failed until it has answered as a replica.
    fn is_ping_due(&self, node: &Node) -> bool {
        node.ping_sent_ms == 0
            && (self.since(node.pong_received_ms) > self.rules.node_timeout_ms / 2
                || node.is_failed() && node.is_replica()
                || node.meet_due_ms.is_some_and(|due_ms| due_ms <= self.now_ms))
    }

    fn ping_at_random(&mut self) {
        let candidates = self.table.sample(&mut self.rng, PING_CANDIDATES, |_, node| {
            node.outbound.is_some() && node.ping_sent_ms == 0 && !node.is(NodeFlags::HANDSHAKE)
        });
        let stalest = candidates.into_iter().min_by_key(|&key| self.table[key].pong_received_ms);
        stalest.into_iter().for_each(|key| self.ping(key));
    }
}
