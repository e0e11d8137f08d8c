//! The clients in `WAIT` and `WAITAOF`.
//!
//! Such a command shares its round with the writes that it waits for, so only the merger learns
//! where those end. A marker notes that, and asks the replicas in the same send as the writes.

use std::sync::{Mutex, MutexGuard};

use crate::prelude::*;
use crate::{Context, Deferral, Server, Task};

/// What a client waits for.
#[derive(Clone, Copy)]
pub struct WaitDemand {
    pub replica_count: usize,
    /// Whether a replica counts only once it has synced its append-only file.
    pub needs_replica_sync: bool,
    pub needs_local_sync: bool,
}

/// Where the earlier writes end, in the replicas' stream and in the append-only file.
#[derive(Clone, Copy)]
pub struct WaitGoal {
    offset: u64,
    appended_bytes: u64,
}

impl WaitGoal {
    /// The end of all that is merged.
    pub fn now(server: &Server) -> WaitGoal {
        WaitGoal {
            offset: server.replication().map_or(0, |replication| replication.written_offset()),
            appended_bytes: server.storage().map_or(0, |storage| storage.appended_bytes()),
        }
    }

    pub fn count_replicas(self, server: &Server, needs_sync: bool) -> usize {
        server.replication().map_or(0, |it| it.count_replicas_at(self.offset, needs_sync))
    }

    /// If it is not, this asks for a sync.
    pub fn is_synced(self, server: &Server) -> bool {
        server.storage().is_ok_and(|storage| storage.is_synced(self.appended_bytes))
    }

    fn has_replicas(self, server: &Server, demand: WaitDemand) -> bool {
        self.count_replicas(server, demand.needs_replica_sync) >= demand.replica_count
    }

    fn meets(self, server: &Server, demand: WaitDemand) -> bool {
        (!demand.needs_local_sync || self.is_synced(server)) && self.has_replicas(server, demand)
    }
}

struct WaitingClient {
    deferral: Deferral,
    demand: WaitDemand,
    goal: WaitGoal,
    /// Its answer is on the way.
    is_met: bool,
}

/// The waits by their rounds and clients.
#[derive(Default)]
pub(super) struct Waits(Mutex<BTreeMap<(u64, ClientId), WaitingClient>>);

impl Waits {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<(u64, ClientId), WaitingClient>> {
        self.0.lock().expect("a panic ends the process")
    }

    /// The waits whose demands are newly met.
    fn review(&self, server: &Server) -> Vec<Deferral> {
        let mut met = Vec::new();
        self.lock().retain(|_, waiting| {
            let is_awaited = waiting.deferral.is_awaited();
            if is_awaited && !waiting.is_met && waiting.goal.meets(server, waiting.demand) {
                waiting.is_met = true;
                met.push(waiting.deferral.clone());
            }
            is_awaited || waiting.is_met
        });
        met
    }
}

fn answer_task(deferral: Deferral) -> Task {
    Task::new(deferral.shards(), move |cx| cx.answer_wait(&deferral))
}

impl Server {
    /// Ends the waits that a sync has satisfied. Any thread may call this.
    pub fn review_waits(&self) {
        self.journal.waits.review(self).into_iter().for_each(|it| self.submit(answer_task(it)));
    }

    fn begin_wait(&self, deferral: Deferral, demand: WaitDemand) {
        let goal = WaitGoal::now(self);
        // The lock comes first, so that no review falls between this one and the entry.
        let mut waits = self.journal.waits.lock();
        let is_met = goal.meets(self, demand);
        if is_met {
            // Redis would not have blocked, so a client that has closed its end is still answered.
            if deferral.is_awaited() {
                self.set_blocked(deferral.client(), false);
            }
            self.submit(answer_task(deferral.clone()));
        } else if !goal.has_replicas(self, demand) {
            self.replication().iter().for_each(|it| it.ask_for_acknowledgements());
        }
        waits.insert(deferral.id(), WaitingClient { deferral, demand, goal, is_met });
    }
}

impl Context<'_> {
    /// Gives the goal if the caller is to be answered at once. Otherwise the caller waits, and the
    /// command's timeout handler answers it, with the arguments for [`Context::take_wait_goal`].
    pub fn wait_for(&mut self, demand: WaitDemand, deadline_ms: Option<u64>) -> Option<WaitGoal> {
        // All that the caller has sent before this round is merged, since it has been answered.
        let is_first = self.position.index & !Position::TAIL == 0;
        if self.is_nested() || is_first || self.settings().effect_targets.is_empty() {
            let goal = WaitGoal::now(self.server);
            if self.is_nested() || goal.meets(self.server, demand) {
                return Some(goal);
            }
        }
        let id = [self.position.round, self.client().id()].map(|number| number.to_string());
        let deferral = self.defer_until(deadline_ms, Requests::from_iter(id));
        let server = self.server.to_arc();
        self.mark_stream(move |_| server.begin_wait(deferral, demand));
        None
    }

    /// Forgets a wait that is ending. It has no goal if the stream has not reached it.
    pub fn take_wait_goal(&self, args: &mut Args) -> Result<Option<WaitGoal>> {
        let id = (args.count()? as u64, args.count()? as ClientId);
        Ok(self.server.journal.waits.lock().remove(&id).map(|waiting| waiting.goal))
    }

    /// Ends the waits that an acknowledgement has satisfied, without waking another core.
    pub fn review_waits(&mut self) {
        for deferral in self.server.journal.waits.review(self.server) {
            if self.held().covers(deferral.shards()) && !self.is_outside_sequence {
                self.answer_wait(&deferral);
            } else {
                self.follow_up.tasks.push(answer_task(deferral));
            }
        }
    }

    fn answer_wait(&mut self, deferral: &Deferral) {
        self.deferred_waiter(deferral).inspect(|waiter| self.cancel(waiter, None));
        self.server.journal.waits.lock().remove(&deferral.id());
    }
}
