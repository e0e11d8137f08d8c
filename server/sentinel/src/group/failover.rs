//! What the elected leader does: it chooses a replica, promotes it, and points the others at it.

use std::cmp::Reverse;

use super::{Failover, Group, MASTER};
use crate::instance::{Instance, Part, Role};
use crate::link::Question;
use crate::node::Node;
use crate::timing::Period;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Electing,
    Choosing,
    Promoting,
    Reconfiguring,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Stage::Electing => "wait_start",
            Stage::Choosing => "select_slave",
            Stage::Promoting => "wait_promotion",
            Stage::Reconfiguring => "reconf_slaves",
        }
    }
}

impl Group {
    /// Returns whether the failover has reached another stage.
    pub(super) fn step(&mut self, node: &mut Node) -> bool {
        let Some(failover) = self.failover else { return false };
        let spent_ms = node.since(failover.stage_ms);
        let is_late = spent_ms > self.settings.failover_timeout_ms;
        match failover.stage {
            Stage::Electing => {
                if self.count_votes(node, failover) {
                    self.enter(node, Stage::Choosing);
                    self.warn(node, "+failover-state-select-slave", MASTER);
                }
            }
            Stage::Choosing => {
                let is_awaited = |it: &Instance| !it.is_down && it.awaits(Question::Info);
                let is_informed = !self.all(Role::Replica).any(is_awaited);
                if is_informed || spent_ms > node.period_ms(Period::Ping) {
                    self.promote(node);
                }
            }
            Stage::Promoting if is_late => self.abort(node, "-failover-abort-slave-timeout"),
            Stage::Promoting => {}
            Stage::Reconfiguring => self.reconfigure(node, is_late),
        }
        !self.is_at(failover.stage)
    }

    fn enter(&mut self, node: &Node, stage: Stage) {
        self.failover = self.failover.map(|old| Failover { stage, stage_ms: node.now_ms, ..old });
    }

    pub(super) fn abort(&mut self, node: &mut Node, event: &str) {
        self.warn(node, event, MASTER);
        self.end_failover();
    }

    pub(super) fn end_failover(&mut self) {
        self.failover = None;
        self.members.iter_mut().for_each(|member| member.part = Part::None);
    }

    /// Of the replicas that answer and were in touch with the master until lately, the one with
    /// the lowest priority, then the greatest offset, then the least id.
    pub fn best_replica(&self, node: &Node) -> Option<usize> {
        let down_ms = self.master().went_down_ms.filter(|_| self.master().is_down);
        let most_apart_ms =
            down_ms.map_or(0, |then_ms| node.since(then_ms)) + 10 * self.settings.down_after_ms;
        let recent_ms = 5 * node.period_ms(Period::Ping);
        let info_age_ms =
            if down_ms.is_some() { recent_ms } else { 3 * node.period_ms(Period::Info) };
        let fit = self.places(|member| {
            member.role == Role::Replica
                && !member.is_down
                && member.is_connected()
                && member.report.priority != 0
                && node.since(member.available_ms) <= recent_ms
                && node.is_within(member.info_ms, info_age_ms)
                && member.report.link_down_ms <= most_apart_ms as i64
        });
        fit.into_iter().min_by_key(|&at| {
            let Instance { report, run_id, .. } = &self.members[at];
            (report.priority, Reverse(report.offset), run_id.is_none(), run_id)
        })
    }

    fn promote(&mut self, node: &mut Node) {
        let Some(at) = self.best_replica(node) else {
            return self.abort(node, "-failover-abort-no-good-slave");
        };
        self.warn(node, "+selected-slave", at);
        self.notice(node, "+failover-state-send-slaveof-noone", at);
        let replica = &mut self.members[at];
        replica.part = Part::Promoted;
        replica.assign(node, &self.settings, None);
        replica.ask_for_info(node, &self.settings);
        self.notice(node, "+failover-state-wait-promotion", at);
        self.enter(node, Stage::Promoting);
    }

    /// Follows a replica's new report.
    pub(super) fn note_progress(&mut self, node: &mut Node, at: usize) {
        let (Some(failover), Some(promoted)) = (self.failover, self.promoted()) else { return };
        let (new, replica) = (self.members[promoted].address.clone(), &self.members[at]);
        if at == promoted
            && failover.stage == Stage::Promoting
            && replica.reported_role == Role::Master
        {
            (self.config_epoch, node.is_unsaved) = (failover.epoch, true);
            self.enter(node, Stage::Reconfiguring);
            self.warn(node, "+promoted-slave", at);
            node.is_crashing = node.crashes_after_promotion;
            self.warn(node, "+failover-state-reconf-slaves", MASTER);
            self.reconfigure_clients(node, "leader", &new);
            return (0..self.members.len()).for_each(|at| self.greet(node, at));
        }
        if matches!(replica.part, Part::Told { .. }) && replica.follows(node, &new) {
            self.members[at].part = Part::Syncing;
            self.notice(node, "+slave-reconf-inprog", at);
        }
        if self.members[at].part == Part::Syncing && self.members[at].report.is_link_up {
            self.members[at].part = Part::Done;
            self.notice(node, "+slave-reconf-done", at);
        }
    }

    /// Moves `parallel-syncs` replicas at a time, and all that are left once it is late.
    fn reconfigure(&mut self, node: &mut Node, is_late: bool) {
        let Some(promoted) = self.promoted() else { return };
        let new = self.members[promoted].address.clone();
        let timeout_ms = node.period_ms(Period::Reconfiguration);
        let is_stuck =
            |part| matches!(part, Part::Told { at_ms } if node.since(at_ms) > timeout_ms);
        for at in self.places(|replica| is_stuck(replica.part)) {
            self.members[at].part = Part::Done;
            self.notice(node, "-slave-reconf-sent-timeout", at);
        }
        let is_moving =
            |it: &Instance| !it.is_down && matches!(it.part, Part::Told { .. } | Part::Syncing);
        let is_waiting =
            |it: &Instance| it.role == Role::Replica && !it.is_down && it.part == Part::None;
        let room =
            (self.settings.parallel_syncs as usize).saturating_sub(self.places(is_moving).len());
        let (room, event) = if is_late {
            (usize::MAX, "+slave-reconf-sent-be")
        } else {
            (room, "+slave-reconf-sent")
        };
        for at in self.places(|it| is_waiting(it) && it.is_connected()).into_iter().take(room) {
            self.members[at].assign(node, &self.settings, Some(&new));
            self.members[at].part = Part::Told { at_ms: node.now_ms };
            self.notice(node, event, at);
        }
        // Switching closes the links, so what was just sent must first be answered.
        let is_unconfirmed = |it: &Instance| matches!(it.part, Part::Told { at_ms } if node.since(at_ms) < node.period_ms(Period::Ping));
        let is_pending = |it: &Instance| {
            if is_late { is_unconfirmed(it) } else { is_moving(it) || is_waiting(it) }
        };
        if !self.members.iter().any(is_pending) {
            if is_late {
                self.warn(node, "+failover-end-for-timeout", MASTER);
            }
            self.warn(node, "+failover-end", MASTER);
            self.switch_master(node, new);
        }
    }
}
