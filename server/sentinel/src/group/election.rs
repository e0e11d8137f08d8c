//! Agrees with the other Sentinels that the master is down, and on who fails it over.
//!
//! A Sentinel votes once in an epoch for each master, and has saved that before anyone hears of
//! it. A leader needs a majority, so no epoch has two.

use super::{Failover, Group, MASTER, Stage};
use crate::host::Level;
use crate::instance::{Role, Vote};
use crate::link::{Answer, Question};
use crate::node::Node;
use crate::text;
use crate::timing::Period;

/// The most that a Sentinel adds to its wait, so that a split vote does not repeat itself.
const MOST_DELAY_MS: u64 = 1000;
/// Epochs travel as signed integers.
const LAST_EPOCH: u64 = i64::MAX as u64;

impl Group {
    /// Takes every step that what is now known allows.
    pub fn advance(&mut self, node: &mut Node) {
        if node.is_tilted() {
            return;
        }
        self.count_opinions(node);
        let may_try = !node.is_within(self.attempt_ms, 2 * self.settings.failover_timeout_ms);
        if self.agreed_down_ms.is_some() && self.failover.is_none() && may_try {
            self.stand(node, false);
        }
        while !node.is_crashing && self.step(node) {}
        self.ask_sentinels(node);
    }

    fn count_opinions(&mut self, node: &mut Node) {
        let lifetime_ms = 5 * node.period_ms(Period::Ask);
        for peer in &mut self.members {
            peer.sees_master_down &= node.is_within(peer.opinion_ms, lifetime_ms);
        }
        let count = 1 + self.members.iter().filter(|peer| peer.sees_master_down).count() as u64;
        let is_agreed = self.master().is_down && count >= self.settings.quorum;
        if is_agreed && self.agreed_down_ms.is_none() {
            self.agreed_down_ms = Some(node.now_ms);
            let detail = format!("#quorum {count}/{}", self.settings.quorum);
            self.detail(node, Level::Warning, "+odown", MASTER, &detail);
        } else if !is_agreed && self.agreed_down_ms.take().is_some() {
            self.warn(node, "-odown", MASTER);
        }
    }

    fn ask_sentinels(&mut self, node: &mut Node) {
        let candidacy = self.failover.filter(|failover| failover.stage == Stage::Electing);
        if !self.master().is_down || (candidacy.is_some() && node.is_unsaved) {
            return;
        }
        let (epoch, candidate) = match candidacy {
            Some(failover) => (failover.epoch.to_string(), node.id.clone()),
            None => (node.current_epoch.to_string(), "*".to_owned()),
        };
        let master = &self.master().address;
        let (host, port) = (master.announced(node), master.port.to_string());
        let arguments = ["is-master-down-by-addr", &host, &port, &epoch, &candidate];
        let words = [&[self.settings.command("SENTINEL")], &arguments.map(str::as_bytes)[..]];
        for peer in self.members.iter_mut().filter(|peer| peer.role == Role::Sentinel) {
            let is_due = !node.is_within(peer.asked_ms, node.period_ms(Period::Ask));
            let is_free = peer.asked_ms.is_none() || !peer.awaits(Question::IsMasterDown);
            if peer.is_connected() && is_due && is_free {
                peer.asked_ms = Some(node.now_ms);
                peer.send(node, Question::IsMasterDown, &words.concat());
            }
        }
    }

    pub(super) fn hear_opinion(&mut self, node: &mut Node, at: usize, items: &[Answer]) {
        let [Answer::Integer(is_down), Answer::Text(leader), Answer::Integer(epoch @ 0..)] = items
        else {
            return;
        };
        let (peer, epoch) = (&mut self.members[at], *epoch as u64);
        peer.opinion_ms = Some(node.now_ms);
        peer.sees_master_down = *is_down == 1 && peer.asked_ms.is_some();
        if let Some(leader) = text::word(leader).filter(|leader| *leader != "*")
            && !peer.vote.is_for(leader, epoch)
        {
            peer.vote = Vote { leader: Some(leader.to_owned()), epoch };
            let id = peer.run_id.as_deref().unwrap_or_default();
            node.host.log(Level::Notice, &format!("{id} voted for {leader} {epoch}"));
        }
    }

    pub(super) fn raise_epoch(&self, node: &mut Node, epoch: u64) {
        if epoch > node.current_epoch {
            (node.current_epoch, node.is_unsaved) = (epoch, true);
            self.emit(node, Level::Warning, "+new-epoch", &epoch.to_string());
        }
    }

    /// Votes for the first candidate to ask in the current epoch.
    pub fn consider(&mut self, node: &mut Node, candidate: &str, epoch: u64) {
        self.raise_epoch(node, epoch);
        if self.vote.epoch < epoch && epoch == node.current_epoch {
            self.vote = Vote { leader: Some(candidate.to_owned()), epoch };
            node.is_unsaved = true;
            self.hold_back(node);
            self.emit(node, Level::Warning, "+vote-for-leader", &format!("{candidate} {epoch}"));
        }
    }

    fn hold_back(&mut self, node: &mut Node) {
        self.attempt_ms = Some(node.now_ms + node.random.u64(..MOST_DELAY_MS));
    }

    /// Starts a failover in a new epoch.
    pub fn stand(&mut self, node: &mut Node, is_forced: bool) {
        let epoch = LAST_EPOCH.min(node.current_epoch + 1);
        self.hold_back(node);
        self.raise_epoch(node, epoch);
        self.warn(node, "+try-failover", MASTER);
        self.failover =
            Some(Failover { epoch, stage: Stage::Electing, stage_ms: node.now_ms, is_forced });
        self.campaign(node, epoch);
        // The choice of a replica waits for these, so that it goes by their final offsets.
        for replica in self.members.iter_mut().filter(|member| member.role == Role::Replica) {
            replica.ask_for_info(node, &self.settings);
        }
    }

    fn campaign(&mut self, node: &mut Node, epoch: u64) {
        let id = node.id.clone();
        self.consider(node, &id, epoch);
        self.members.iter_mut().for_each(|peer| peer.asked_ms = None);
    }

    /// Returns whether this Sentinel has won.
    pub(super) fn count_votes(&mut self, node: &mut Node, failover: Failover) -> bool {
        let votes = || self.all(Role::Sentinel).map(|peer| &peer.vote).chain([&self.vote]);
        let is_ours = |vote: &Vote| vote.is_for(&node.id, failover.epoch);
        let count = votes().filter(|vote| is_ours(vote)).count();
        let is_enough = count >= self.majority() && count as u64 >= self.settings.quorum;
        let has_rival = votes().any(|vote| vote.epoch >= failover.epoch && !is_ours(vote));
        if (failover.is_forced || (is_enough && is_ours(&self.vote))) && !node.is_unsaved {
            self.warn(node, "+elected-leader", MASTER);
            node.is_crashing = node.crashes_after_election;
            return true;
        }
        let timeout_ms = node.period_ms(Period::Election).min(self.settings.failover_timeout_ms);
        if node.since(failover.stage_ms) > timeout_ms {
            self.abort(node, "-failover-abort-not-elected");
        } else if node.current_epoch > failover.epoch && !has_rival {
            // All masters share the epoch, and nobody votes in one that another master's
            // election has passed.
            self.failover = Some(Failover { epoch: node.current_epoch, ..failover });
            self.campaign(node, node.current_epoch);
        }
        false
    }
}
