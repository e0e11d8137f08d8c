//! Keeps a late journal from holding up the clients that it does not concern.
//!
//! Usually a round waits for the journal as a whole. When a sync or a script keeps the journal
//! standing, complete rounds and deliveries go ahead. Only the connections that would be told of an
//! unreleased write then have their output withheld, until the journal has passed that write.
//!
//! Deliveries wait for the frontier with no journal too, and go ahead of a late one in the same way.

use rondo_model::command::Categories;

use super::Origin;
use super::connection::{Connection, ConnectionState};
use super::pending_round::PendingRound;
use crate::io::Driver;
use crate::journal::{Frontiers, Unreleased};
use crate::prelude::*;
use crate::round::{Action, Round, Step};

/// The journal is late once it has stood still for this long. Finding out who has to wait for it
/// costs more than a shorter wait does.
const LATE_AFTER_US: u64 = 500;

#[derive(Default)]
struct WithheldOutput {
    /// What has to leave ahead of the connection's own buffer, each with what it waits for. A
    /// subscriber would otherwise never get anything while new writes keep coming.
    earlier: VecDeque<(Frontiers, Output)>,
    /// What the connection's own buffer waits for.
    awaited: Frontiers,
    /// What its next commands wait for, which bounds the writes that are unreleased.
    holds_input_until: Option<Frontiers>,
}

#[derive(Default)]
pub struct Withheld {
    connections: BTreeMap<Address, WithheldOutput>,
    /// The journal's frontiers when those connections were last looked at.
    seen: Option<Frontiers>,
    /// What the deliveries that are being handed out wait for.
    deliveries: BTreeMap<Position, Frontiers>,
    /// This core has finished rounds with effects up to here, so it must see that they are merged.
    owed_merge: u64,
    /// The frontier that holds output back, and since when this core has been waiting at it.
    standstill: Option<(u64, u64)>,
}

impl Withheld {
    #[inline]
    pub fn has(&self, connection: &Connection) -> bool {
        !self.connections.is_empty() && self.connections.contains_key(&connection.client.address)
    }
}

impl Origin {
    #[inline]
    pub(super) fn withholds_for_journal(&self) -> bool {
        !self.withheld.connections.is_empty()
            || self.withheld.owed_merge > 0
                && self.withheld.owed_merge > self.server.journal.frontiers().merged
    }

    /// Whether some withheld output may have become free to leave.
    #[inline]
    pub(super) fn has_withheld_news(&self) -> bool {
        !self.withheld.connections.is_empty()
            && self.withheld.seen != Some(self.server.journal.frontiers())
    }

    /// When to look again, on the steady clock. No other thread tells that the journal is late.
    pub(super) fn late_journal_due_ms(&self) -> u64 {
        let waits =
            !self.deliveries.is_empty() || !self.pending_rounds.is_empty() && self.awaits_journal();
        if waits { self.steady_ms() + 2 } else { NEVER }
    }

    /// Whether a complete round or a delivery is still waiting.
    pub(super) fn may_find_journal_late(&self) -> bool {
        self.has_unreleased_round() || !self.deliveries.is_empty()
    }

    /// Finishes all complete rounds, and hands out the deliveries that no earlier one can precede,
    /// if the journal is late.
    #[inline(never)]
    pub(super) fn pass_late_journal(&mut self) {
        let released =
            if self.is_journaling() { self.server.journal.released(true) } else { self.frontier };
        let since_us = match self.withheld.standstill {
            Some((frontier, since_us)) if frontier == released => since_us,
            _ => self.withheld.standstill.insert((released, self.steady_us)).1,
        };
        if self.steady_us < since_us + LATE_AFTER_US {
            return;
        }
        // The journal is asked last, so that it has the effects of all that is found complete.
        let server = Arc::clone(&self.server);
        let frontier = server.scheduler.sequence().frontier(self.frontier);
        let overtaking = self.overtaking_rounds(frontier);
        let mailbox = &server.mailboxes[self.core];
        self.deliveries.extend(std::iter::from_fn(|| mailbox.deliveries.pop()));
        let is_complete =
            |pending: &mut PendingRound| server.scheduler.sequence().is_complete(pending.number);
        let complete = Vec::from_iter(self.pending_rounds.extract_if(.., is_complete));
        let Some(mut unreleased) = server.journal.unreleased() else {
            self.pending_rounds.extend(complete);
            return self.pending_rounds.sort_by_key(|pending| pending.number);
        };
        let settings = Arc::clone(&self.settings);
        let mut dependencies = Dependencies { unreleased: &mut unreleased, settings: &settings };
        for pending in complete.iter().filter(|pending| !pending.round.state.is_void()) {
            let awaited = dependencies.of_round(pending);
            for (caller, awaited) in pending.round.callers.iter().zip(awaited) {
                self.withhold(caller.client.address, awaited, true);
            }
            if pending.round.has_effects.load(Ordering::Relaxed) {
                self.withheld.owed_merge = self.withheld.owed_merge.max(pending.number + 1);
            }
        }
        // An answer is judged by its waiter, which the connection gets when its round is finished.
        complete.into_iter().for_each(|pending| self.finish_round(pending));
        let ahead = self.take_overtaking_deliveries(frontier, &overtaking);
        let is_final = |queued: &&QueuedDelivery| queued.position.round < frontier;
        for queued in self.deliveries.iter().filter(is_final).chain(&ahead) {
            let waiter = match queued.delivery {
                Delivery::Answer(to, _) => {
                    self.connections.find(to).and_then(|it| it.waiter.clone())
                }
                _ => None,
            };
            let awaited = dependencies.of_delivery(queued, waiter.as_deref());
            if awaited != Frontiers::default() {
                let known = self.withheld.deliveries.entry(queued.position).or_default();
                *known = known.union(awaited);
            }
        }
        drop(unreleased);
        self.frontier = frontier;
        self.deliver();
        let mut ahead = ahead.into_iter();
        self.deliver_each(|_| ahead.next());
        self.withheld.deliveries.clear();
    }

    /// Call this before a delivery is written.
    #[inline]
    pub(super) fn withhold_delivery(&mut self, queued: &QueuedDelivery) {
        if let Some(&awaited) = self.withheld.deliveries.get(&queued.position) {
            let is_answer = matches!(queued.delivery, Delivery::Answer(..));
            queued.delivery.recipients().for_each(|to| self.withhold(to, awaited, is_answer));
        }
    }

    /// Keeps what is written to a connection from now on, until the journal has reached `awaited`.
    fn withhold(&mut self, to: Address, awaited: Frontiers, holds_input: bool) {
        let has_passed = self.server.journal.frontiers().covers(awaited);
        // A replica gets no replies, and its stream does not wait for the disk.
        let Some(connection) = (self.connections.find(to))
            .filter(|it| !has_passed && !it.client.flags().contains(ClientFlags::REPLICA))
        else {
            return;
        };
        let withheld = self.withheld.connections.entry(to).or_default();
        // Output that follows a lazy reply cannot go ahead of it.
        let has_earlier = !connection.output.is_empty() && connection.lazy_output.is_none();
        if has_earlier && !withheld.awaited.covers(awaited) {
            withheld.earlier.push_back((withheld.awaited, std::mem::take(&mut connection.output)));
        }
        withheld.awaited = withheld.awaited.union(awaited);
        if holds_input {
            let was_held = withheld.holds_input_until.replace(withheld.awaited).is_some();
            connection.holds += usize::from(!was_held);
        }
        self.withheld.seen = None;
    }

    /// Lets go of the output that the journal has passed.
    #[inline(never)]
    pub(super) fn release_withheld(&mut self, driver: &mut dyn Driver) {
        let frontiers = *self.withheld.seen.insert(self.server.journal.frontiers());
        let connections = &mut self.connections;
        self.withheld.connections.retain(|&address, withheld| {
            let Some(connection) = connections.find(address) else { return false };
            while let Some((_, mut output)) =
                withheld.earlier.pop_front_if(|(awaited, _)| frontiers.covers(*awaited))
            {
                if !connection.is_broken && connection.state != ConnectionState::Dead {
                    connection.unsent_bytes += output.len();
                    driver.send(address.socket, &mut output);
                }
            }
            let stays = !frontiers.covers(withheld.awaited);
            if withheld.holds_input_until.take_if(|awaited| frontiers.covers(*awaited)).is_some() {
                connections.release(address.socket);
            } else if !stays {
                connections.mark_dirty(address.socket);
            }
            stays
        });
    }
}

/// Finds how far the journal has to come before some output may leave.
struct Dependencies<'a> {
    unreleased: &'a mut Unreleased,
    settings: &'a Settings,
}

impl Dependencies<'_> {
    /// The answer for each of the round's callers.
    fn of_round(
        &mut self,
        PendingRound { round, plan, number, .. }: &PendingRound,
    ) -> Vec<Frontiers> {
        if plan.batches.is_empty() {
            return Vec::new();
        }
        let own_writes = |caller: &Caller| self.of_own_writes(*number, caller.client.id());
        let mut awaited = Vec::from_iter(round.callers.iter().map(own_writes));
        for step in round.used_parts().flat_map(|part| &round.parts[part].steps) {
            let awaited = &mut awaited[step.caller as usize];
            if awaited.released == 0 {
                *awaited = awaited.union(self.of_step(round, *number, step));
            }
        }
        awaited
    }

    fn of_own_writes(&mut self, round: u64, client: ClientId) -> Frontiers {
        let targets = self.unreleased.targets_of(round, client) & self.settings.effect_targets;
        let past = |is_needed| if is_needed { round + 1 } else { 0 };
        let released = past(targets.contains(Targets::AOF));
        Frontiers { merged: past(!targets.is_empty()), shown: 0, released }
    }

    fn of_step(&mut self, round: &Round, number: u64, step: &Step) -> Frontiers {
        const WITHOUT_DATA: Categories =
            Categories::CONNECTION.union(Categories::PUBSUB).union(Categories::TRANSACTION);
        let Some(call) = step.call() else { return Frontiers::default() };
        let (command, request) = (call.command, round.request(call));
        // After the reply to such a command, the stream holds all that came before it.
        if command.flags.intersects(Flags::ADMIN | Flags::ALONE) {
            return Frontiers { shown: number + 1, ..Frontiers::default() };
        }
        // `WAIT` begins when the stream reaches it.
        if command.flags.contains(Flags::BLOCKING) && command.keys.is_empty() {
            return Frontiers { merged: number + 1, ..Frontiers::default() };
        }
        let changed = match step.action {
            // Its outcome also shows whether a watched key has changed.
            Action::Exec { .. } | Action::Guarded { .. } => self.unreleased.last_change(),
            _ if command.categories.intersects(WITHOUT_DATA) => 0,
            _ if self.settings.inspect(command, request.clone()).keeps_to_its_keys => {
                self.last_change_of(command, request)
            }
            _ => self.unreleased.last_change(),
        };
        self.of_change(changed, number)
    }

    fn of_delivery(&mut self, queued: &QueuedDelivery, waiter: Option<&Waiter>) -> Frontiers {
        let round = queued.position.round;
        let changed = match (&queued.delivery, waiter) {
            // A notification tells of its sender's write, and a message may.
            (Delivery::Message(_, _, Some(sender)), _) => {
                self.of_own_writes(round, *sender).released
            }
            (Delivery::Message(..) | Delivery::Push(..), _) => self.unreleased.last_change(),
            (Delivery::Answer(to, _), Some(waiter)) => {
                let changed = self.last_change_of(waiter.command, waiter.request.all());
                return self.of_own_writes(round, to.id).union(self.of_change(changed, round));
            }
            // An invalidation may always come without a change, so it shows none.
            _ => 0,
        };
        self.of_change(changed, round)
    }

    fn last_change_of(&mut self, command: &Command, request: Arguments) -> u64 {
        let mut changed = 0;
        if self.is_logging() {
            command.for_each_key(request, |key, _| {
                changed = changed.max(self.unreleased.last_change_of(key));
            });
        }
        changed
    }

    /// What shows a change at `round` cannot have seen a later one.
    fn of_change(&self, changed: u64, round: u64) -> Frontiers {
        let shown = if self.is_logging() { changed.min(round + 1) } else { 0 };
        Frontiers { shown, ..Frontiers::default() }
    }

    fn is_logging(&self) -> bool {
        self.settings.effect_targets.contains(Targets::AOF)
    }
}
