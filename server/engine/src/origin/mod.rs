//! A core as the origin of rounds: it gathers its connections' commands, publishes them, and
//! returns their replies.

mod cluster;
mod connection;
mod delivery;
mod failure;
mod flight;
mod idle;
mod linger;
mod lobby;
mod lull;
mod plain;
mod plan;
mod route;
mod sockets;
mod stitch;
mod transaction;

use std::collections::{BTreeSet, BinaryHeap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use connection::{Connections, Life};
use delivery::Timer;
use flight::{Flight, FlightPool};
use plan::{Planner, Stop};
use rondo_sequence::{Full, NEVER, Parcel, ShardSet};

use crate::Server;
use crate::admission::Applicant;
use crate::client::{Address, Caller, Client, ClientFlags};
use crate::eviction::Steward;
use crate::mail::Letter;
use crate::position::Position;
use crate::round::{Action, Step, Task};
use crate::settings::Settings;
use crate::stats::Traffic;

/// No further connection joins a round of this size, so that its first replies leave early.
const ROUND_STEPS_MAX: usize = 1024;
const ROUND_BYTES_MAX: usize = 512 * 1024;
/// A sleeping core is woken for a part this long. A shorter one is cheaper to run in its place.
const WAKE_WORTHY_STEPS: usize = 128;
/// Room for a task to give each of its changes a position of its own.
const INDEXES_PER_TASK: usize = 1 << 16;
const TASKS_MAX: usize = Position::TAIL as usize / INDEXES_PER_TASK;

pub(crate) struct Origin {
    server: Arc<Server>,
    core: usize,
    pub settings: Arc<Settings>,
    now_us: u64,
    connections: Connections,
    /// Clients that came during a poll, whose time is known only after it.
    newcomers: Vec<Arc<Client>>,
    paused: Vec<Address>,
    /// Tasks, which go ahead of the next commands.
    pub outbox: Vec<Task>,
    /// A waiter's re-run is not yet published, so the reply of the write that fed it waits.
    owes_reruns: bool,
    /// Rounds for which the sequence had no room.
    unpublished: VecDeque<Flight>,
    flights: Vec<Flight>,
    flight_pool: FlightPool,
    readers: Vec<stitch::Reader>,
    letters: BinaryHeap<Letter>,
    /// All rounds before this one are complete.
    frontier: u64,
    timers: BTreeSet<(u64, Timer)>,
    lobby: Option<Box<lobby::Lobby>>,
    /// When idle connections were last looked for.
    swept_ms: u64,
    steward: Steward,
    pub linger: linger::Linger,
    lull: lull::Lull,
    /// What the connections hold, while `maxmemory-clients` is set.
    client_bytes: usize,
    received_bytes: usize,
    sent_bytes: usize,
}

impl Origin {
    pub fn new(server: &Arc<Server>, core: usize) -> Self {
        Origin {
            server: Arc::clone(server),
            core,
            settings: server.settings.load_full(),
            now_us: 0,
            connections: Connections::default(),
            newcomers: Vec::new(),
            paused: Vec::new(),
            outbox: Vec::new(),
            owes_reruns: false,
            unpublished: VecDeque::new(),
            flights: Vec::new(),
            flight_pool: FlightPool::default(),
            readers: (0..=server.shard_count()).map(|_| stitch::Reader::default()).collect(),
            letters: BinaryHeap::new(),
            frontier: 0,
            timers: BTreeSet::new(),
            lobby: None,
            swept_ms: 0,
            steward: Steward::new(!server.seed ^ core as u64),
            linger: Default::default(),
            lull: Default::default(),
            client_bytes: 0,
            received_bytes: 0,
            sent_bytes: 0,
        }
    }

    #[inline]
    pub fn now_ms(&self) -> u64 {
        self.now_us / 1000
    }

    fn traffic(&self) -> &Traffic {
        &self.server.desks[self.core].traffic
    }

    /// Takes in what has changed during a poll.
    pub fn catch_up(&mut self, now_us: u64) {
        self.now_us = now_us;
        self.linger.review(now_us, self.settings.config.busy_poll_us);
        for client in self.newcomers.drain(..) {
            client.created_ms.set(now_us / 1000);
            client.activity.last_active_ms.set(now_us / 1000);
        }
        self.lull.count(self.received_bytes + self.sent_bytes);
        let desk = &self.server.desks[self.core];
        desk.traffic.received_bytes.add(std::mem::take(&mut self.received_bytes), now_us / 1000);
        desk.traffic.sent_bytes.add(std::mem::take(&mut self.sent_bytes), now_us / 1000);
        self.outbox.extend(std::iter::from_fn(|| desk.tasks.pop()));
        self.ring_timers();
        self.close_idle_connections();

        let latest = self.server.settings.load();
        let has_changed = latest.version != self.settings.version;
        if !Arc::ptr_eq(&latest, &self.settings) {
            self.settings = Arc::clone(&latest);
        }
        if has_changed && self.limits_clients() {
            self.connections.mark_all_dirty();
        }
        if has_changed || self.may_resume() {
            for address in std::mem::take(&mut self.paused) {
                let Some(connection) = self.connections.find(address) else { continue };
                self.server.set_blocked(&connection.client, false);
                self.connections.release(address.socket);
            }
        }
    }

    /// Whether nothing keeps the paused connections waiting.
    fn may_resume(&self) -> bool {
        !(self.settings.pause.is_on(self.now_ms())
            || self.server.holds_writes()
            || self.settings.transit.is_some()
            || self.settings.standing.holds_writes())
    }

    /// Plans and publishes what there is. Returns the shards that this core has to advance for
    /// others: those of sleepers with small parts, and those that keep the ring full.
    pub fn submit(&mut self) -> ShardSet {
        if self.server.is_busy() {
            self.serve_lobby();
        } else {
            self.close_lobby();
        }
        let mut chores = self.submit_tasks();
        if self.unpublished.is_empty() && self.connections.has_ready() && self.lobby.is_none() {
            let flight = self.plan_round(false);
            self.unpublished.extend(flight);
            chores = chores.union(self.publish());
        }
        chores
    }

    pub fn submit_tasks(&mut self) -> ShardSet {
        let chores = self.publish();
        if !self.unpublished.is_empty() {
            return chores;
        }
        self.steward.review(&self.server, &self.settings, self.now_us / 1000, &mut self.outbox);
        if !self.outbox.is_empty() {
            let tasks = self.outbox.drain(..self.outbox.len().min(TASKS_MAX)).collect();
            let flight = self.plan_tasks(tasks);
            self.unpublished.push_back(flight);
        }
        while let Some(tasks) = self.server.desks[self.core].rounds.pop() {
            let flight = Flight { is_heavy: true, ..self.plan_tasks(tasks) };
            self.unpublished.push_back(flight);
        }
        let chores = chores.union(self.publish());
        self.owes_reruns &= !self.unpublished.is_empty();
        chores
    }

    fn plan_tasks(&mut self, tasks: Vec<Task>) -> Flight {
        let mut flight = self.flight_pool.take(self.core, self.server.shard_count(), None);
        let (round, _) = flight.parts_mut();
        round.callers.push(Caller::default());
        for (number, Task { shards, job }) in tasks.into_iter().enumerate() {
            let mut index = (number * INDEXES_PER_TASK) as u32;
            let mut part = shards.iter().next().expect("a task names its shards");
            round.shards = round.shards.union(shards);
            if shards.len() > 1 {
                round.lenders = round.lenders.union(shards);
                (part, index) = (round.tail(), index | Position::TAIL);
            }
            let parcel = Parcel::default();
            parcel.put(job);
            let action = Action::Task(parcel);
            round.parts[part].steps.push(Step {
                action,
                caller: 0,
                index,
                piece: 1,
                in_transaction: false,
            });
        }
        round.seal();
        flight
    }

    fn plan_round(&mut self, is_busy: bool) -> Option<Flight> {
        let mut flight = self.flight_pool.take(
            self.core,
            self.server.shard_count(),
            Some(self.settings.version),
        );
        let (round, plan) = flight.parts_mut();
        let room = self.steward.room;
        (round.is_out_of_memory, round.is_outside_sequence) = (room.is_exhausted, is_busy);
        while plan.step_count < ROUND_STEPS_MAX
            && round.requests.byte_len() < ROUND_BYTES_MAX.min(room.round_bytes)
            && let Some(socket) = self.connections.next_ready()
        {
            let (connection, pool) = self.connections.with_pool(socket);
            let caller = Caller::of(&connection.client);
            if caller.flags.contains(ClientFlags::CLOSING) || connection.life >= Life::Draining {
                self.connections.mark_dirty(socket);
                continue;
            }
            let (settings, now_ms) = (&*self.settings, self.now_us / 1000);
            let applicant = Applicant {
                settings,
                client: &caller.client,
                user: settings.config.users.restricting(&caller.client),
                flags: caller.flags,
                is_busy,
                holds_writes: self.server.holds_writes(),
                scripts: &self.server.scripts,
                room,
                now_ms,
            };
            let mut parser = connection.parser;
            let (share, stop) =
                Planner::plan(&self.server, applicant, (round, plan), connection, &mut parser);
            connection.parser = parser;
            connection.is_starved =
                stop == Stop::Starved || share.consumed_bytes == connection.input.unread().len();
            if share.command_count > 0 {
                connection.holds += 1;
                connection.is_in_flight = true;
                round.callers.push(caller);
                plan.has_fates |= share.has_fates;
                plan.shares.push(share);
            } else {
                connection.input.consume(share.consumed_bytes, pool);
                if stop == Stop::Paused {
                    connection.holds += 1;
                    self.server.set_blocked(&caller.client, true);
                    self.paused.push(caller.client.address);
                }
                self.connections.offer(socket);
                self.connections.mark_dirty(socket);
            }
            if stop == Stop::Round {
                break;
            }
        }
        if plan.shares.is_empty() {
            self.flight_pool.put(flight);
            return None;
        }
        if round.shards.is_empty() {
            round.shards.insert(self.core);
        }
        round.seal();
        Some(flight)
    }

    fn publish(&mut self) -> ShardSet {
        let (board, mut chores) = (&self.server.board, ShardSet::default());
        while let Some(mut flight) = self.unpublished.pop_front() {
            match board.publish(&flight.round, flight.round.shards, self.now_us) {
                Ok((number, sleepers)) => {
                    for shard in sleepers.iter() {
                        if flight.round.parts[shard].steps.len() < WAKE_WORTHY_STEPS
                            && !flight.is_heavy
                        {
                            chores.insert(shard);
                        } else {
                            board.wake(shard);
                        }
                    }
                    flight.number = number;
                    self.flights.push(flight);
                }
                Err(Full { laggards }) => {
                    self.unpublished.push_front(flight);
                    return chores.union(laggards);
                }
            }
        }
        chores
    }

    /// The shards of own rounds that their owners have not run in a whole turn.
    pub fn overdue_shards(&mut self) -> ShardSet {
        let overdue = self.flights.iter_mut().filter_map(|flight| {
            std::mem::replace(&mut flight.is_overdue, true).then_some(flight.round.shards)
        });
        overdue.fold(ShardSet::default(), ShardSet::union)
    }

    /// Lands the rounds that may be answered, and delivers the mail up to the frontier.
    pub fn collect(&mut self) {
        let (server, desk) = (&*self.server, &self.server.desks[self.core]);
        let has_mail = !self.letters.is_empty() || !desk.letters.is_empty();
        if self.awaits_journal() {
            server.journal.advance(server);
        }
        if has_mail || self.flights.iter().any(|flight| flight.plan.has_fates) {
            // Read first, so that all letters and own rounds before it are seen below.
            self.frontier = self.answerable_frontier();
            self.letters.extend(std::iter::from_fn(|| desk.letters.pop()));
        }
        while let Some(index) = self.flights.iter().position(|flight| self.may_land(flight)) {
            let flight = self.flights.remove(index);
            self.land(flight);
        }
        self.deliver();
        self.feed_replicas();
    }

    /// The first round whose letters have to wait.
    fn answerable_frontier(&self) -> u64 {
        if self.is_journaling() {
            self.server.journal.released(true).max(self.frontier)
        } else {
            let frontier = self.server.board.sequence().frontier(self.frontier);
            let held = self
                .flights
                .iter()
                .filter(|flight| flight.number < frontier && !self.may_land(flight));
            held.map(|flight| flight.number).min().unwrap_or(frontier)
        }
    }

    #[inline]
    fn is_journaling(&self) -> bool {
        !self.settings.effect_targets.is_empty()
    }

    #[inline]
    fn is_complete(&self, flight: &Flight) -> bool {
        self.server.board.sequence().is_complete(flight.number)
    }

    #[inline]
    fn may_land(&self, flight: &Flight) -> bool {
        self.is_complete(flight) && {
            let has_effects = flight.round.has_effects.load(Ordering::Relaxed);
            !(has_effects || self.is_journaling())
                || flight.number < self.server.journal.released(has_effects)
        }
    }

    /// Whether anything here waits for the journal to move on.
    #[inline]
    fn awaits_journal(&self) -> bool {
        self.is_journaling() && !self.letters.is_empty()
            || self.flights.iter().any(|flight| self.is_complete(flight) && !self.may_land(flight))
    }

    pub fn may_flush(&self) -> bool {
        !self.owes_reruns || self.lobby.is_some()
    }

    /// Whether the sequence has refused a round, which only a retry can publish.
    pub fn is_stalled(&self) -> bool {
        !self.unpublished.is_empty()
    }

    /// Whether the next turn has work that needs no other core.
    pub fn has_work(&self) -> bool {
        let can_submit = !self.is_stalled() || self.lobby.is_some();
        self.connections.has_ready() && can_submit
            || !self.outbox.is_empty() && !self.is_stalled()
            || self.flights.iter().any(|flight| !flight.is_overdue)
    }

    /// Asks to be woken for the news that others do not send unasked.
    /// Returns whether it watches the frontier.
    pub fn prepare_to_sleep(&self) -> bool {
        let watches = !self.letters.is_empty() || self.awaits_journal();
        if watches {
            self.server.board.watch_frontier(self.core);
        }
        watches
    }

    /// Whether another thread has left something for this core.
    pub fn has_news(&self, watches_frontier: bool) -> bool {
        let (server, desk) = (&*self.server, &self.server.desks[self.core]);
        let is_deliverable = |letter: &Letter| letter.position.round < self.answerable_frontier();
        self.flights.iter().any(|flight| self.may_land(flight))
            || self.awaits_journal() && (!watches_frontier || server.journal.has_work(server))
            || !desk.letters.is_empty()
            || !desk.feeds.is_empty()
            || !desk.tasks.is_empty()
            || !desk.rounds.is_empty() && !self.is_stalled()
            || !self.paused.is_empty() && self.may_resume()
            || self.letters.peek().is_some_and(is_deliverable)
            || server.settings.load().version != self.settings.version
            || server.is_busy() != self.lobby.is_some()
            || self.steward.owes_purge(server)
            || server.is_stopping()
    }

    /// When the first timer or pause ends.
    pub fn alarm_ms(&self) -> u64 {
        let timer_ms = self.timers.first().map_or(NEVER, |(due_ms, _)| due_ms + 1);
        let timer_ms = timer_ms.min(self.sweep_due_ms()).min(self.steward.alarm_ms);
        let timer_ms = timer_ms.min(self.lull.due_ms());
        let pause = self.settings.pause;
        let awaits_pause = !self.paused.is_empty() && pause.is_on(self.now_ms());
        if awaits_pause { timer_ms.min(pause.end_ms()) } else { timer_ms }
    }

    fn unwatch_later(&mut self, client: Arc<Client>, shards: ShardSet) {
        for shard in shards.iter() {
            let client = Arc::clone(&client);
            self.outbox.push(Task::new(ShardSet::of(shard), move |cx| _ = cx.unwatch(&client)));
        }
    }
}
