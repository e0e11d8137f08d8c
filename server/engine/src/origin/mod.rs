//! A core as the origin of rounds: it gathers its connections' commands, publishes them, and
//! returns their replies.
//!
//! `connection` is the state of one client, `planner` reads its requests into a `pending_round`,
//! and the other files are the steps that [`Origin`] takes with them.

mod budget;
mod busy_poll;
mod busy_responder;
mod collect;
mod connection;
mod delivery;
mod idle;
mod idle_trimmer;
mod memory_limiter;
mod offloads;
mod overtaking;
mod pending_round;
mod planner;
mod replies;
mod sleep;
mod sockets;
mod submit;
mod withheld;

use std::collections::BinaryHeap;

use connection::Connections;
use delivery::Timer;
use memory_limiter::MemoryLimiter;
use pending_round::{PendingRound, RoundPool};
pub use planner::database_to_select;
use rondo_shard::monitoring::Traffic;
use submit::ROUND_BYTES_MAX;

use crate::clock::Reading;
use crate::io::Driver;
use crate::prelude::*;
use crate::{Server, Task};
use rondo_shard::monitoring::TurnCounts;

pub(crate) struct Origin {
    server: Arc<Server>,
    core: usize,
    pub settings: Arc<Settings>,
    /// When the last poll ended, on the steady clock.
    steady_us: u64,
    /// The sum of the wall clock's steps back that this core has asked the shards to take on.
    set_back_ms: u64,
    connections: Connections,
    /// Clients that came during a poll, whose time is known only after it.
    new_clients: Vec<Arc<Client>>,
    paused: Vec<Address>,
    /// Tasks, which go ahead of the next commands.
    pub outbox: Vec<Task>,
    /// A waiter's re-run is unpublished. Replies wait, so that the writer cannot act ahead of it.
    owes_reruns: bool,
    /// Rounds for which the sequence had no room.
    unpublished: VecDeque<PendingRound>,
    pending_rounds: Vec<PendingRound>,
    round_pool: RoundPool,
    readers: Vec<replies::PartReplies>,
    deliveries: BinaryHeap<QueuedDelivery>,
    /// All rounds before this one are complete.
    frontier: u64,
    withheld: withheld::Withheld,
    /// When the replicas on this core were last fed.
    fed_us: u64,
    timers: BTreeSet<(u64, Timer)>,
    busy_responder: Option<Box<busy_responder::BusyResponder>>,
    /// When idle connections were last looked for.
    swept_ms: u64,
    memory_limiter: MemoryLimiter,
    pub busy_poll: busy_poll::BusyPoll,
    idle_trimmer: idle_trimmer::IdleTrimmer,
    budget: budget::CoreBudget,
    /// An estimate of the received bytes that no round has taken yet.
    unplanned_bytes: usize,
    received_bytes: usize,
    sent_bytes: usize,
    counts: TurnCounts,
}

impl Origin {
    pub fn new(server: &Arc<Server>, core: usize) -> Self {
        Origin {
            server: Arc::clone(server),
            core,
            settings: server.settings.load_full(),
            steady_us: 0,
            set_back_ms: 0,
            connections: Connections::default(),
            new_clients: Vec::new(),
            paused: Vec::new(),
            outbox: Vec::new(),
            owes_reruns: false,
            unpublished: VecDeque::new(),
            pending_rounds: Vec::new(),
            round_pool: RoundPool::default(),
            readers: (0..=server.shard_count()).map(|_| replies::PartReplies::default()).collect(),
            deliveries: BinaryHeap::new(),
            frontier: 0,
            withheld: Default::default(),
            fed_us: 0,
            timers: BTreeSet::new(),
            busy_responder: None,
            swept_ms: 0,
            memory_limiter: MemoryLimiter::new(!server.seed ^ core as u64),
            busy_poll: Default::default(),
            idle_trimmer: Default::default(),
            budget: budget::CoreBudget::new(&server.config()),
            unplanned_bytes: 0,
            received_bytes: 0,
            sent_bytes: 0,
            counts: TurnCounts::default(),
        }
    }

    /// Unix time, according to this core's copy of the settings.
    #[inline]
    pub fn now_ms(&self) -> u64 {
        self.steady_ms() - self.settings.clock_set_back_ms
    }

    /// The time that this core's own timers go by. It does not go back with the wall clock.
    #[inline]
    fn steady_ms(&self) -> u64 {
        self.steady_us / 1000
    }

    #[inline]
    fn read_clock(&mut self, driver: &dyn Driver) {
        let Reading { steady_us, set_back_ms } = self.server.clock.read(|| driver.now_us());
        self.steady_us = steady_us;
        // The task goes ahead of every round that this core plans from now on.
        if std::mem::replace(&mut self.set_back_ms, set_back_ms) != set_back_ms {
            self.outbox.push(Task::with_all_shards(&self.server, move |cx| {
                cx.set_clock_back(set_back_ms)
            }));
        }
    }

    fn traffic(&self) -> &Traffic {
        &self.server.mailboxes[self.core].traffic
    }

    /// Takes in what has changed during a poll.
    pub fn catch_up(&mut self, driver: &dyn Driver) {
        let latest = self.server.settings.load();
        let has_changed = latest.version != self.settings.version;
        if !Arc::ptr_eq(&latest, &self.settings) {
            let old = std::mem::replace(&mut self.settings, Arc::clone(&latest));
            if ClientLimit::of(&latest.config) != self.budget.limit
                || latest.config.client_output_buffer_limit != old.config.client_output_buffer_limit
            {
                self.follow_client_limits();
            }
        }
        self.read_clock(driver);
        let now_ms = self.now_ms();
        self.busy_poll.review(self.steady_us, self.settings.config.busy_poll_us);
        for client in self.new_clients.drain(..) {
            client.created_ms.set(now_ms);
            client.activity.last_active_ms.set(now_ms);
        }
        self.unplanned_bytes += self.received_bytes;
        self.idle_trimmer.count(self.received_bytes + self.sent_bytes);
        let (traffic, inbox) =
            (&self.server.mailboxes[self.core].traffic, &self.server.inboxes[self.core]);
        traffic.received_bytes.add(std::mem::take(&mut self.received_bytes), now_ms);
        traffic.sent_bytes.add(std::mem::take(&mut self.sent_bytes), now_ms);
        self.counts.move_to(traffic);
        // An offloaded command that ends leaves a task, which has to precede its client's next.
        if !inbox.progress.is_empty() {
            self.take_progress();
        }
        let inbox = &self.server.inboxes[self.core];
        if !inbox.tasks.is_empty() {
            self.outbox.extend(std::iter::from_fn(|| inbox.tasks.pop()));
        }
        self.fire_timers();
        self.close_idle_connections();
        self.review_if_due();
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
        !(self.settings.holds_writes(self.now_ms())
            || self.server.holds_writes()
            || self.settings.migrating_keys.is_some())
    }

    /// Whether this turn should do without a poll. One poll can bring the input of many rounds, and
    /// polling for each would pile up every client's large request at once.
    #[inline]
    pub fn is_behind_input(&mut self) -> bool {
        if self.unplanned_bytes < ROUND_BYTES_MAX {
            self.unplanned_bytes = 0;
            return false;
        }
        let is_behind = self.connections.has_ready() && self.budget.limit != ClientLimit::None;
        self.unplanned_bytes = if is_behind { self.unplanned_bytes - ROUND_BYTES_MAX } else { 0 };
        is_behind && !self.is_stalled()
    }

    pub fn may_flush(&self) -> bool {
        !self.owes_reruns || self.busy_responder.is_some()
    }

    /// Whether commands wait for room in the ring or for deliveries to drain. Neither wakes the
    /// core.
    pub fn is_stalled(&self) -> bool {
        !self.unpublished.is_empty() || self.connections.has_ready() && self.awaits_deliveries()
    }

    /// Deliveries pile up behind a slow command, so new commands wait until they drain.
    #[inline]
    fn awaits_deliveries(&self) -> bool {
        self.server.client_budget.congested_cores.get() != 0
    }

    fn unwatch_later(&mut self, client: Arc<Client>, shards: ShardSet) {
        for shard in shards.iter() {
            let client = Arc::clone(&client);
            self.outbox.push(Task::new(ShardSet::of(shard), move |cx| _ = cx.unwatch(&client)));
        }
    }
}
