//! Gathers tasks and commands into rounds, and publishes them.

use rondo_sequence::Full;

use super::Origin;
use super::connection::{ConnectionState, Quota, RoundBudget};
use super::pending_round::{PendingRound, WAKE_WORTHY_STEPS};
use super::planner::{BatchEnd, Planner};
use crate::Task;
use crate::admission::Admission;
use crate::executor::needs_measuring;
use crate::prelude::*;
use crate::round::{Action, Step};

/// No further connection joins a round of this size, so that its first replies leave early.
const ROUND_STEPS_MAX: usize = 1024;
pub const ROUND_BYTES_MAX: usize = 512 * 1024;
/// With many shards the bounds are these for each, so that handing a part over costs as little for
/// each command as it does with two.
const STEPS_FOR_EACH_SHARD: usize = 512;
const BYTES_FOR_EACH_SHARD: usize = 32 * 1024;
const ROUND_REPLY_BYTES: usize = 2 << 20;
/// An owner that has not run its part after this long is descheduled or deep in other work.
const LATE_US: u64 = 200;
/// Room for a task to give each of its changes a position of its own.
const INDEXES_PER_TASK: usize = 1 << 16;
const TASKS_MAX: usize = Position::TAIL as usize / INDEXES_PER_TASK;

impl Origin {
    /// Plans and publishes the waiting tasks and commands. Returns the shards that this core has to
    /// advance: those with a small part whose owners sleep, and those that keep the ring full.
    pub fn submit(&mut self) -> ShardSet {
        if self.server.is_busy() {
            self.answer_while_busy();
        } else {
            self.stop_answering_busy();
        }
        let mut to_advance = self.submit_tasks();
        if self.unpublished.is_empty()
            && self.connections.has_ready()
            && self.busy_responder.is_none()
            && !self.awaits_deliveries()
            && let Some(pending) = self.plan_round(false)
        {
            self.unpublished.push_back(pending);
            to_advance = to_advance.union(self.publish());
        }
        to_advance
    }

    pub fn submit_tasks(&mut self) -> ShardSet {
        let mut to_advance = ShardSet::default();
        if !self.unpublished.is_empty() {
            to_advance = self.publish();
            if !self.unpublished.is_empty() {
                return to_advance;
            }
        }
        self.review_memory();
        if !self.outbox.is_empty() || !self.server.inboxes[self.core].rounds.is_empty() {
            to_advance = to_advance.union(self.publish_tasks());
        }
        self.owes_reruns &= !self.unpublished.is_empty();
        to_advance
    }

    #[inline(never)]
    fn publish_tasks(&mut self) -> ShardSet {
        if !self.outbox.is_empty() {
            let tasks = self.outbox.drain(..self.outbox.len().min(TASKS_MAX)).collect();
            let pending = self.plan_tasks(tasks);
            self.unpublished.push_back(pending);
        }
        while let Some(tasks) = self.server.inboxes[self.core].rounds.pop() {
            let is_heavy = !tasks.iter().all(|task| task.is_brief);
            let pending = PendingRound { is_heavy, ..self.plan_tasks(tasks) };
            self.unpublished.push_back(pending);
        }
        self.publish()
    }

    fn plan_tasks(&mut self, tasks: Vec<Task>) -> PendingRound {
        let mut pending = self.round_pool.take(self.core, self.server.shard_count());
        let (round, _) = pending.split_mut();
        round.callers.push(Caller::default());
        round.is_out_of_memory = self.memory_limiter.headroom.is_exhausted;
        for (number, Task { shards, job, may_publish, .. }) in tasks.into_iter().enumerate() {
            let mut index = (number * INDEXES_PER_TASK) as u32;
            let mut part = shards.iter().next().expect("a task names its shards");
            round.shards = round.shards.union(shards);
            round.may_publish |= may_publish;
            if shards.len() > 1 {
                round.lenders = round.lenders.union(shards);
                (part, index) = (round.tail(), index | Position::TAIL);
            }
            let action = Action::Task(job.into());
            let step = Step { action, caller: 0, index, piece: 1, in_transaction: false };
            round.parts[part].steps.push(step);
        }
        round.seal();
        pending
    }

    pub(super) fn plan_round(&mut self, is_busy: bool) -> Option<PendingRound> {
        let mut pending = self.round_pool.take(self.core, self.server.shard_count());
        let (round, plan) = pending.split_mut();
        let (headroom, now_ms) = (self.memory_limiter.headroom, self.now_ms());
        round.home = self.server.scheduler.free_shard(self.core);
        round.version = Some(self.settings.version);
        round.cross_shard_version = self.settings.cross_shard_keys.version;
        (round.is_out_of_memory, round.is_outside_sequence) = (headroom.is_exhausted, is_busy);
        let (limit, steady_ms) = (self.budget.limit, self.steady_ms());
        let (is_pressed, mut expected_bytes) = (self.is_under_pressure(), 0);
        let shard_count = self.server.shard_count();
        let steps_max = ROUND_STEPS_MAX.max(STEPS_FOR_EACH_SHARD * shard_count);
        let bytes_max = ROUND_BYTES_MAX.max(BYTES_FOR_EACH_SHARD * shard_count);
        let mut time = RoundBudget::new(&self.settings.config, shard_count);
        self.connections.ready.start_round();
        while plan.step_count < steps_max
            && time.has_room()
            && expected_bytes < ROUND_REPLY_BYTES
            && round.requests.byte_len() < bytes_max.min(headroom.round_bytes)
            && let Some(socket) = self.connections.next_ready()
        {
            let (connection, pool) = self.connections.with_pool(socket);
            debug_assert!(!connection.is_in_flight, "a connection has one round in flight");
            let mut caller = Caller::of(&connection.client);
            if caller.flags.contains(ClientFlags::CLOSING)
                || connection.state >= ConnectionState::Draining
            {
                self.connections.mark_dirty(socket);
                continue;
            }
            connection.account.awaits_reader = is_pressed && connection.must_read_first();
            if connection.account.awaits_reader {
                self.connections.mark_dirty(socket);
                continue;
            }
            let settings = &*self.settings;
            caller.reply_max_bytes =
                if caller.flags.intersects(ClientFlags::UNBUDGETED | ClientFlags::SUBSCRIBED) {
                    limit.reply_bytes(&settings.config, caller.flags)
                } else {
                    self.budget.reply_max_bytes
                };
            let quota = match limit {
                ClientLimit::None => Quota::FULL,
                _ => connection.pacing.quota(steady_ms, is_pressed),
            };
            let mut quota = time.limit(&connection.workload, quota);
            if connection.deferred_write.is_some() {
                quota.commands_max = 1;
            }
            let admission = Admission {
                settings,
                client: &caller.client,
                client_flags: caller.flags,
                user: settings.config.users.restricting(&caller.client),
                now_ms,
                is_out_of_memory: headroom.is_exhausted,
                busy_scripts: is_busy.then_some(&self.server.scripts),
                is_backed_up: self.server.holds_writes(),
                is_replayed: false,
            };
            let mut parser = connection.parser;
            let (batch, stop) = Planner::plan(
                &self.server,
                (admission, &caller),
                (round, plan),
                (connection, pool),
                &mut parser,
                (quota, headroom.round_bytes),
            );
            connection.parser = parser;
            connection.is_starved =
                stop == BatchEnd::Starved || batch.consumed_bytes == connection.input.len();
            if batch.command_count > 0 {
                connection.holds += 1;
                connection.is_in_flight = true;
                expected_bytes += connection.pacing.expected_bytes(batch.command_count);
                time.spend(&connection.workload, batch.command_count);
                caller.is_lone_command = batch.command_count == 1;
                caller.db = batch.selected_db.unwrap_or(caller.db);
                round.callers.push(caller);
                plan.has_reply_modes |= batch.has_reply_modes;
                plan.batches.push(batch);
            } else {
                connection.input.consume(batch.consumed_bytes, pool);
                if stop == BatchEnd::Paused {
                    connection.holds += 1;
                    self.server.set_blocked(&caller.client, true);
                    self.paused.push(caller.client.address);
                }
                self.connections.offer(socket);
                self.connections.mark_dirty(socket);
            }
            if stop == BatchEnd::Round {
                break;
            }
        }
        if plan.batches.is_empty() {
            self.round_pool.put(pending, &mut self.connections.input_pool);
            return None;
        }
        if round.shards.is_empty() {
            round.shards.insert(round.home);
        }
        round.is_measured = needs_measuring(&self.settings.config, &round.requests);
        round.seal();
        Some(pending)
    }

    fn publish(&mut self) -> ShardSet {
        let (scheduler, mut to_advance) = (&self.server.scheduler, ShardSet::default());
        while let Some(mut pending) = self.unpublished.pop_front() {
            match scheduler.publish(&mut pending.round, self.steady_us) {
                Ok((number, sleepers)) => {
                    to_advance = to_advance.union(if pending.is_small() {
                        sleepers
                    } else {
                        sleepers.filter(|shard| {
                            let is_worthy = pending.is_heavy
                                || pending.round.parts[shard].steps.len() >= WAKE_WORTHY_STEPS;
                            if is_worthy {
                                scheduler.wake(shard);
                            }
                            !is_worthy
                        })
                    });
                    (pending.number, pending.late_us) = (number, self.steady_us + LATE_US);
                    self.pending_rounds.push(pending);
                }
                Err(Full { laggards }) => {
                    self.unpublished.push_front(pending);
                    return to_advance.union(laggards);
                }
            }
        }
        to_advance
    }

    /// The shards of this core's rounds that it should run in their owners' place. A shard that
    /// changes cores loses its cache, so a round must be late. A small one is also taken by a core
    /// that has published nothing in this turn, for which it costs less than a sleep.
    pub fn shards_to_help(&mut self) -> ShardSet {
        let sequence = self.server.scheduler.sequence();
        let is_idle = self.pending_rounds.iter().all(|pending| pending.has_waited);
        let mut shards = ShardSet::default();
        for pending in &mut self.pending_rounds {
            let has_waited = std::mem::replace(&mut pending.has_waited, true);
            if has_waited && (self.steady_us >= pending.late_us || is_idle && pending.is_small()) {
                pending.late_us = 0;
                if !sequence.is_complete(pending.number) {
                    shards = shards.union(pending.round.shards);
                }
            }
        }
        shards
    }
}
