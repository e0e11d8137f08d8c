//! Agrees with the other Sentinels that the master is down, and on who fails it over.
//!
//! A Sentinel votes once in an epoch for each master, and has saved that before anyone hears of
//! it. A leader needs a majority, so no epoch has two.

use super::{Failover, FailoverKind, FailoverStage, MASTER, MasterGroup};
use crate::host::Level;
use crate::instance::{Role, Vote};
use crate::link::{ReplyValue, SentCommand};
use crate::local::LocalSentinel;
use crate::text;
use crate::timing::Period;

/// The most that a Sentinel adds to its wait, so that a split vote does not repeat itself.
const MOST_DELAY_MS: u64 = 1000;
/// Epochs travel as signed integers.
const LAST_EPOCH: u64 = i64::MAX as u64;

impl MasterGroup {
    /// Moves the failover on as far as the latest replies allow.
    pub fn advance(&mut self, local: &mut LocalSentinel) {
        if local.is_tilted() {
            return;
        }
        self.check_odown(local);
        let may_try = !local.is_within(self.attempt_ms, 2 * self.settings.failover_timeout_ms);
        if self.odown_since_ms.is_some() && self.failover.is_none() && may_try {
            self.start_failover(local, FailoverKind::Automatic);
        }
        while !local.is_crashing && self.step(local) {}
        self.ask_sentinels(local);
    }

    fn check_odown(&mut self, local: &mut LocalSentinel) {
        let lifetime_ms = 5 * local.period_ms(Period::Ask);
        for peer in &mut self.members {
            peer.sees_master_down &= local.is_within(peer.is_down_reply_ms, lifetime_ms);
        }
        let count = 1 + self.members.iter().filter(|peer| peer.sees_master_down).count() as u64;
        let is_agreed = self.master().is_down && count >= self.settings.quorum;
        if is_agreed && self.odown_since_ms.is_none() {
            self.odown_since_ms = Some(local.now_ms);
            let detail = format!("#quorum {count}/{}", self.settings.quorum);
            self.detail(local, Level::Warning, "+odown", MASTER, &detail);
        } else if !is_agreed && self.odown_since_ms.take().is_some() {
            self.warn(local, "-odown", MASTER);
        }
    }

    fn ask_sentinels(&mut self, local: &mut LocalSentinel) {
        let candidacy = self.failover.filter(|failover| failover.stage == FailoverStage::Electing);
        let is_planned = candidacy.is_some_and(|it| it.kind == FailoverKind::Coordinated);
        if !(self.master().is_down || is_planned) || (candidacy.is_some() && local.is_unsaved) {
            return;
        }
        let (epoch, candidate) = match candidacy {
            Some(failover) => (failover.epoch.to_string(), local.id.clone()),
            None => (local.current_epoch.to_string(), "*".to_owned()),
        };
        let master = &self.master().address;
        let (host, port) = (master.announced(local), master.port.to_string());
        let arguments = ["is-master-down-by-addr", &host, &port, &epoch, &candidate];
        let words = [&[self.settings.command("SENTINEL")], &arguments.map(str::as_bytes)[..]];
        for peer in self.members.iter_mut().filter(|peer| peer.role == Role::Sentinel) {
            let is_due = !local.is_within(peer.asked_ms, local.period_ms(Period::Ask));
            let is_free = peer.asked_ms.is_none() || !peer.awaits(SentCommand::IsMasterDown);
            if peer.is_connected() && is_due && is_free {
                peer.asked_ms = Some(local.now_ms);
                peer.send(local, SentCommand::IsMasterDown, &words.concat());
            }
        }
    }

    pub(super) fn handle_is_down_reply(
        &mut self,
        local: &mut LocalSentinel,
        at: usize,
        items: &[ReplyValue],
    ) {
        let [
            ReplyValue::Integer(is_down),
            ReplyValue::Text(leader),
            ReplyValue::Integer(epoch @ 0..),
        ] = items
        else {
            return;
        };
        let (peer, epoch) = (&mut self.members[at], *epoch as u64);
        peer.is_down_reply_ms = Some(local.now_ms);
        peer.sees_master_down = *is_down == 1 && peer.asked_ms.is_some();
        if let Some(leader) = text::word(leader).filter(|leader| *leader != "*")
            && !peer.vote.is_for(leader, epoch)
        {
            peer.vote = Vote { leader: Some(leader.to_owned()), epoch };
            let id = peer.run_id.as_deref().unwrap_or_default();
            local.host.log(Level::Notice, &format!("{id} voted for {leader} {epoch}"));
        }
    }

    pub(super) fn raise_epoch(&self, local: &mut LocalSentinel, epoch: u64) {
        if epoch > local.current_epoch {
            (local.current_epoch, local.is_unsaved) = (epoch, true);
            self.emit(local, Level::Warning, "+new-epoch", &epoch.to_string());
        }
    }

    /// Votes for the first candidate to ask in the current epoch.
    pub fn consider_vote(&mut self, local: &mut LocalSentinel, candidate: &str, epoch: u64) {
        self.raise_epoch(local, epoch);
        if self.vote.epoch < epoch && epoch == local.current_epoch {
            self.vote = Vote { leader: Some(candidate.to_owned()), epoch };
            local.is_unsaved = true;
            self.delay_next_attempt(local);
            self.emit(local, Level::Warning, "+vote-for-leader", &format!("{candidate} {epoch}"));
        }
    }

    fn delay_next_attempt(&mut self, local: &mut LocalSentinel) {
        self.attempt_ms = Some(local.now_ms + local.random.u64(..MOST_DELAY_MS));
    }

    /// Starts a failover in a new epoch.
    pub fn start_failover(&mut self, local: &mut LocalSentinel, kind: FailoverKind) {
        let epoch = LAST_EPOCH.min(local.current_epoch + 1);
        self.delay_next_attempt(local);
        self.raise_epoch(local, epoch);
        self.warn(local, "+try-failover", MASTER);
        self.failover =
            Some(Failover { epoch, stage: FailoverStage::Electing, stage_ms: local.now_ms, kind });
        self.request_votes(local, epoch);
        // The choice of a replica waits for these replies, so that it goes by the final offsets.
        for replica in self.members.iter_mut().filter(|member| member.role == Role::Replica) {
            replica.ask_for_info(local, &self.settings);
        }
    }

    fn request_votes(&mut self, local: &mut LocalSentinel, epoch: u64) {
        let id = local.id.clone();
        self.consider_vote(local, &id, epoch);
        self.members.iter_mut().for_each(|peer| peer.asked_ms = None);
    }

    /// Returns whether this Sentinel has won.
    pub(super) fn count_votes(&mut self, local: &mut LocalSentinel, failover: Failover) -> bool {
        let votes = || self.all(Role::Sentinel).map(|peer| &peer.vote).chain([&self.vote]);
        let is_ours = |vote: &Vote| vote.is_for(&local.id, failover.epoch);
        let count = votes().filter(|vote| is_ours(vote)).count();
        let is_enough = count >= self.majority() && count as u64 >= self.settings.quorum;
        let has_rival = votes().any(|vote| vote.epoch >= failover.epoch && !is_ours(vote));
        let is_forced = failover.kind == FailoverKind::Forced;
        if (is_forced || (is_enough && is_ours(&self.vote))) && !local.is_unsaved {
            self.warn(local, "+elected-leader", MASTER);
            local.is_crashing = local.crashes_after_election;
            return true;
        }
        let timeout_ms = local.period_ms(Period::Election).min(self.settings.failover_timeout_ms);
        if local.since(failover.stage_ms) > timeout_ms {
            self.abort(local, "-failover-abort-not-elected");
        } else if local.current_epoch > failover.epoch && !has_rival {
            // All masters share one epoch counter, and Sentinels vote only in the current epoch.
            // Another master's election has raised it, so this one has to ask again.
            self.failover = Some(Failover { epoch: local.current_epoch, ..failover });
            self.request_votes(local, local.current_epoch);
        }
        false
    }
}
