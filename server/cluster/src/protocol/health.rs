//! Failure detection, and whether the cluster is up as this node sees it.

use rondo_resp::slot::SLOT_COUNT;

use super::{Bus, NodeKey};
use crate::Id;
use crate::packet::{Body, Kind, NodeFlags};

/// In node timeouts: how long a report counts, and how long a failed master stays so.
const REPORT_TIMEOUTS: u64 = 2;
const FAIL_UNDO_TIMEOUTS: u64 = 2;
/// A master that starts may have been replaced, and waits this long to hear of it.
pub(super) const START_DELAY_MS: u64 = 2000;
/// A master that was in a minority waits too: for the node timeout, within these bounds.
const REJOIN_DELAY_MS: (u64, u64) = (500, 5000);

#[derive(Default)]
pub(super) struct Health {
    is_up: bool,
    /// As of the last judgement. It spares a count of all nodes for each gossip entry about a
    /// suspect.
    quorum: usize,
    /// A master does not come up before this. It is set by the first tick.
    earliest_ms: Option<u64>,
}

/// The masters that have slots, and their slots.
#[derive(Clone, Copy, Debug, Default)]
pub struct HealthCounts {
    pub voters: usize,
    pub reachable_voters: usize,
    pub assigned_slots: usize,
    pub suspected_slots: usize,
    pub failed_slots: usize,
}

impl HealthCounts {
    pub fn quorum(&self) -> usize {
        self.voters / 2 + 1
    }
}

impl Bus {
    pub fn is_up(&self) -> bool {
        self.health.is_up
    }

    /// Whether this master is still waiting to hear what has changed while it was away.
    pub(super) fn is_rejoining(&self) -> bool {
        let is_early = self.health.earliest_ms.is_none_or(|earliest_ms| self.now_ms < earliest_ms);
        !self.is_up() && (is_early || self.is_recovering())
    }

    pub fn health_counts(&self) -> HealthCounts {
        let mut health_counts = HealthCounts::default();
        for (_, node) in self.table.iter().filter(|(_, node)| node.slot_count > 0) {
            health_counts.voters += usize::from(node.is_voter());
            health_counts.assigned_slots += node.slot_count;
            if node.is_failed() {
                health_counts.failed_slots += node.slot_count;
                health_counts.reachable_voters += usize::from(self.is_resigning(node));
            } else if node.is_in_doubt() {
                health_counts.suspected_slots += node.slot_count;
            } else {
                health_counts.reachable_voters += usize::from(node.is_voter());
            }
        }
        health_counts
    }

    pub(super) fn start_clock(&mut self) {
        self.health.earliest_ms.get_or_insert(self.now_ms + START_DELAY_MS);
        if let Some(recovery) = &mut self.recovery {
            recovery.started_ms.get_or_insert(self.now_ms);
        }
    }

    pub fn judge_health(&mut self) {
        let Some(earliest_ms) = self.health.earliest_ms else { return };
        let health_counts = self.health_counts();
        self.health.quorum = health_counts.quorum();
        let has_majority = health_counts.reachable_voters >= health_counts.quorum();
        if !has_majority && health_counts.voters > 0 {
            let delay_ms = self.rules.node_timeout_ms.clamp(REJOIN_DELAY_MS.0, REJOIN_DELAY_MS.1);
            self.health.earliest_ms = Some(earliest_ms.max(self.now_ms + delay_ms));
        }
        let is_covered = health_counts.assigned_slots - health_counts.failed_slots == SLOT_COUNT;
        let is_early = self.me().is_master() && self.is_rejoining();
        let is_up = has_majority && (is_covered || !self.rules.requires_full_coverage) && !is_early;
        if is_up != self.is_up() {
            log::info!("Cluster state changed: {}", if is_up { "ok" } else { "fail" });
            self.health.is_up = is_up;
            self.output.has_news = true;
        }
    }

    pub fn count_reports(&mut self, key: NodeKey) -> usize {
        let oldest_ms = self.now_ms.saturating_sub(self.rules.timeouts_ms(REPORT_TIMEOUTS));
        self.table[key].reports.retain(|(_, time_ms)| *time_ms >= oldest_ms);
        self.table[key].reports.len()
    }

    pub(super) fn note_report(&mut self, key: NodeKey, reporter: NodeKey, is_doubted: bool) {
        self.table[key].reports.retain(|(other, _)| *other != reporter);
        if is_doubted && self.table[reporter].is_voter() {
            self.table[key].reports.push((reporter, self.now_ms));
            self.judge_suspect(key);
        }
    }

    /// Marks a node `PFAIL`, and tells its replicas at once. They then have the masters' reports
    /// one round trip after the timeout, where gossip would take seconds.
    pub(super) fn suspect(&mut self, key: NodeKey) {
        log::debug!("Node {} is possibly failing", self.table[key]);
        self.table[key].flags.insert(NodeFlags::SUSPECTED);
        self.suspects.push(key);
        if self.me().is_voter() {
            self.inform(|_, node| node.master == Some(key));
        }
        self.judge_suspect(key);
    }

    fn judge_suspect(&mut self, key: NodeKey) {
        if !self.table[key].is(NodeFlags::SUSPECTED) {
            return;
        }
        let count = self.count_reports(key) + usize::from(self.me().is_voter());
        if count >= self.health.quorum && count >= self.health_counts().quorum() {
            log::info!("Marking node {} as failing (quorum reached)", self.table[key]);
            self.mark_failed(key);
            self.broadcast(Kind::Fail, Body::Fail(self.table[key].id));
        }
    }

    pub(super) fn accept_fail_message(&mut self, sender: NodeKey, id: &Id) {
        if self.table[sender].id == *id {
            self.table[sender].resigned_ms = self.now_ms;
            self.ask_again_for_vote(sender);
        }
        let is_news = |&key: &NodeKey| !self.table[key].is(NodeFlags::FAILED | NodeFlags::MYSELF);
        if let Some(key) = self.table.find(id).filter(is_news) {
            log::info!("FAIL message received from {} about {id}", self.table[sender]);
            self.mark_failed(key);
        }
    }

    fn mark_failed(&mut self, key: NodeKey) {
        let node = &mut self.table[key];
        node.flags = (node.flags - NodeFlags::SUSPECTED) | NodeFlags::FAILED;
        node.failed_ms = self.now_ms;
        self.note_change();
    }

    /// A failed master that still has its slots stays failed for a while, so that an election
    /// that has begun can end.
    pub(super) fn note_pong(&mut self, key: NodeKey) {
        let is_recent =
            self.since(self.table[key].failed_ms) <= self.rules.timeouts_ms(FAIL_UNDO_TIMEOUTS);
        let node = &mut self.table[key];
        (node.pong_received_ms, node.ping_sent_ms) = (self.now_ms, 0);
        node.flags.remove(NodeFlags::SUSPECTED);
        if node.is_failed() && !(node.is_voter() && is_recent) {
            log::info!("Clear FAIL state for node {node}: it is reachable again");
            node.flags.remove(NodeFlags::FAILED);
            self.note_change();
        }
    }
}
