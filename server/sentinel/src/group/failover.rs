//! What the elected leader does: it chooses a replica, promotes it, and points the others at it.

use std::cmp::Reverse;

use super::{Failover, FailoverKind, MASTER, MasterGroup};
use crate::instance::{Instance, ReconfState, Role};
use crate::link::SentCommand;
use crate::local::LocalSentinel;
use crate::timing::Period;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailoverStage {
    Electing,
    Choosing,
    Promoting,
    Reconfiguring,
}

impl FailoverStage {
    pub fn name(self) -> &'static str {
        match self {
            FailoverStage::Electing => "wait_start",
            FailoverStage::Choosing => "select_slave",
            FailoverStage::Promoting => "wait_promotion",
            FailoverStage::Reconfiguring => "reconf_slaves",
        }
    }
}

impl MasterGroup {
    /// Returns whether the failover has reached another stage.
    pub(super) fn step(&mut self, local: &mut LocalSentinel) -> bool {
        let Some(failover) = self.failover else { return false };
        let spent_ms = local.since(failover.stage_ms);
        let is_late = spent_ms > self.settings.failover_timeout_ms;
        match failover.stage {
            FailoverStage::Electing => {
                if self.count_votes(local, failover) {
                    self.enter(local, FailoverStage::Choosing);
                    self.warn(local, "+failover-state-select-slave", MASTER);
                }
            }
            FailoverStage::Choosing => {
                let is_awaited = |it: &Instance| !it.is_down && it.awaits(SentCommand::Info);
                let is_informed = !self.all(Role::Replica).any(is_awaited);
                if is_informed || spent_ms > local.period_ms(Period::Ping) {
                    self.promote(local);
                }
            }
            FailoverStage::Promoting if is_late => {
                self.abort(local, "-failover-abort-slave-timeout")
            }
            FailoverStage::Promoting => {}
            FailoverStage::Reconfiguring => self.reconfigure(local, is_late),
        }
        !self.is_at(failover.stage)
    }

    fn enter(&mut self, local: &LocalSentinel, stage: FailoverStage) {
        self.failover = self.failover.map(|old| Failover { stage, stage_ms: local.now_ms, ..old });
    }

    pub(super) fn abort(&mut self, local: &mut LocalSentinel, event: &str) {
        self.warn(local, event, MASTER);
        self.end_failover(local);
    }

    pub(super) fn end_failover(&mut self, local: &mut LocalSentinel) {
        if self.is_master_paused() {
            self.unpause_master(local);
        }
        self.failover = None;
        self.members.iter_mut().for_each(|member| member.reconf = ReconfState::None);
    }

    /// Of the replicas that answer and were in touch with the master until lately, the one with
    /// the lowest priority, then the greatest offset, then the least id.
    pub fn best_replica(&self, local: &LocalSentinel) -> Option<usize> {
        let down_ms = self.master().went_down_ms.filter(|_| self.master().is_down);
        let most_apart_ms =
            down_ms.map_or(0, |then_ms| local.since(then_ms)) + 10 * self.settings.down_after_ms;
        let recent_ms = 5 * local.period_ms(Period::Ping);
        let info_age_ms =
            if down_ms.is_some() { recent_ms } else { 3 * local.period_ms(Period::Info) };
        let fit = self.indexes_where(|member| {
            member.role == Role::Replica
                && !member.is_down
                && member.is_connected()
                && member.report.priority != 0
                && local.since(member.available_ms) <= recent_ms
                && local.is_within(member.info_ms, info_age_ms)
                && member.report.link_down_ms <= most_apart_ms as i64
        });
        fit.into_iter().min_by_key(|&at| {
            let Instance { report, run_id, .. } = &self.members[at];
            (report.priority, Reverse(report.offset), run_id.is_none(), run_id)
        })
    }

    fn promote(&mut self, local: &mut LocalSentinel) {
        let Some(at) = self.best_replica(local) else {
            return self.abort(local, "-failover-abort-no-good-slave");
        };
        self.warn(local, "+selected-slave", at);
        self.notice(local, "+failover-state-send-slaveof-noone", at);
        if self.is_of_kind(FailoverKind::Coordinated) {
            self.ask_master_to_hand_over(local, at);
        } else {
            self.members[at].send_replicaof(local, &self.settings, None);
        }
        let replica = &mut self.members[at];
        replica.reconf = ReconfState::Promoted;
        replica.ask_for_info(local, &self.settings);
        self.notice(local, "+failover-state-wait-promotion", at);
        self.enter(local, FailoverStage::Promoting);
    }

    /// Follows a replica's new report.
    pub(super) fn note_progress(&mut self, local: &mut LocalSentinel, at: usize) {
        let (Some(failover), Some(promoted)) = (self.failover, self.promoted()) else { return };
        let (new, replica) = (self.members[promoted].address.clone(), &self.members[at]);
        if at == promoted
            && failover.stage == FailoverStage::Promoting
            && replica.reported_role == Role::Master
        {
            (self.config_epoch, local.is_unsaved) = (failover.epoch, true);
            if self.is_master_paused() {
                self.finish_hand_over(local, at);
            }
            self.enter(local, FailoverStage::Reconfiguring);
            self.warn(local, "+promoted-slave", at);
            local.is_crashing = local.crashes_after_promotion;
            self.warn(local, "+failover-state-reconf-slaves", MASTER);
            self.reconfigure_clients(local, "leader", &new);
            return (0..self.members.len()).for_each(|at| self.send_hello(local, at));
        }
        if matches!(replica.reconf, ReconfState::Sent { .. }) && replica.follows(local, &new) {
            self.members[at].reconf = ReconfState::Syncing;
            self.notice(local, "+slave-reconf-inprog", at);
        }
        if self.members[at].reconf == ReconfState::Syncing && self.members[at].report.is_link_up {
            self.members[at].reconf = ReconfState::Done;
            self.notice(local, "+slave-reconf-done", at);
        }
    }

    /// Moves `parallel-syncs` replicas at a time, and all that are left once it is late.
    fn reconfigure(&mut self, local: &mut LocalSentinel, is_late: bool) {
        let Some(promoted) = self.promoted() else { return };
        let new = self.members[promoted].address.clone();
        let timeout_ms = local.period_ms(Period::Reconfiguration);
        let is_stuck = |reconf| matches!(reconf, ReconfState::Sent { at_ms } if local.since(at_ms) > timeout_ms);
        for at in self.indexes_where(|replica| is_stuck(replica.reconf)) {
            self.members[at].reconf = ReconfState::Done;
            self.notice(local, "-slave-reconf-sent-timeout", at);
        }
        let is_moving = |it: &Instance| {
            !it.is_down && matches!(it.reconf, ReconfState::Sent { .. } | ReconfState::Syncing)
        };
        let is_waiting = |it: &Instance| {
            it.role == Role::Replica && !it.is_down && it.reconf == ReconfState::None
        };
        let room = (self.settings.parallel_syncs as usize)
            .saturating_sub(self.indexes_where(is_moving).len());
        let (room, event) = if is_late {
            (usize::MAX, "+slave-reconf-sent-be")
        } else {
            (room, "+slave-reconf-sent")
        };
        for at in
            self.indexes_where(|it| is_waiting(it) && it.is_connected()).into_iter().take(room)
        {
            self.members[at].send_replicaof(local, &self.settings, Some(&new));
            self.members[at].reconf = ReconfState::Sent { at_ms: local.now_ms };
            self.notice(local, event, at);
        }
        // Switching closes the links, so what was just sent must first be answered.
        let is_unconfirmed = |it: &Instance| matches!(it.reconf, ReconfState::Sent { at_ms } if local.since(at_ms) < local.period_ms(Period::Ping));
        let is_pending = |it: &Instance| {
            if is_late {
                is_unconfirmed(it)
            } else {
                is_moving(it) || is_waiting(it) || !it.is_down && it.awaits(SentCommand::Unpause)
            }
        };
        if !self.members.iter().any(is_pending) {
            if is_late {
                self.warn(local, "+failover-end-for-timeout", MASTER);
            }
            self.warn(local, "+failover-end", MASTER);
            self.switch_master(local, new);
        }
    }
}
