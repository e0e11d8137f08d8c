//! A shutdown holds the writes, or a master's stream, and waits for the server's replicas, so that
//! promoting any of them loses nothing. With `FAILOVER`, a cluster master also waits until one has
//! taken its slots.

use rondo_config::ShutdownOptions;
use rondo_engine::{AllShards, Deferral};
use rondo_model::client::ClientId;
use rondo_model::error::PersistenceError;

use crate::Replicator;

/// A replica that is in step needs a round trip to say so, even under `NOW`.
const LEAST_CATCH_UP_MS: u64 = 500;
/// As long as a master waits in a manual failover.
const HAND_OVER_MS: u64 = 6000;
/// A successor that closes its link has won or has died, and the bus soon tells of a win.
const LOST_SUCCESSOR_MS: u64 = 500;
/// The clients that were held get their `MOVED` in this time.
const REDIRECT_MS: u64 = 200;

pub struct Shutdown {
    options: ShutdownOptions,
    stage: Stage,
    /// When the stage ends at the latest.
    pub deadline_ms: u64,
    callers: Vec<Deferral>,
}

#[derive(Clone)]
enum Stage {
    AwaitingReplicas,
    /// To the replica with this node id, or without one to whichever is elected.
    HandingOver(Option<String>),
    AwaitingResult,
    Redirecting,
}

enum Step {
    /// With the most time that the stage may take.
    Enter(Stage, u64),
    Exit,
}

impl Replicator {
    /// Returns whether the shutdown has to wait. A second one joins the first, with its options.
    pub(crate) fn await_replicas(
        &self,
        cx: &mut AllShards,
        options: ShutdownOptions,
        caller: fn(&mut AllShards) -> Option<Deferral>,
    ) -> bool {
        let hands_over = !self.successors(options).is_empty();
        let timeout_ms = match options.contains(ShutdownOptions::NOW) {
            true => 0,
            false => cx.config().replication.shutdown_timeout_s * 1000,
        };
        let timeout_ms = timeout_ms.max(if hands_over { LEAST_CATCH_UP_MS } else { 0 });
        if timeout_ms == 0 || self.stream().replicas.is_empty() {
            return false;
        }
        cx.drain_journal();
        if !hands_over && self.stream().lagging().next().is_none() {
            return false;
        }
        log::info!("Waiting for replicas before shutting down.");
        let (deadline_ms, caller) = (self.now_ms() + timeout_ms, caller(cx));
        {
            let mut state = self.state();
            let shutdown = state.shutdown.get_or_insert(Shutdown {
                options,
                stage: Stage::AwaitingReplicas,
                deadline_ms,
                callers: Vec::new(),
            });
            shutdown.options = options;
            shutdown.callers.extend(caller);
        }
        cx.change_settings(|settings| settings.replication_state.is_shutting_down = true);
        self.stream().ask_for_acknowledgements();
        self.wake_cron();
        true
    }

    /// The replication thread calls this. The state may change before the task runs, so the task
    /// decides again.
    pub(crate) fn advance_shutdown(&self) {
        if self.next_step().is_none() {
            return;
        }
        self.in_sequence(|this, cx| {
            cx.drain_journal();
            match this.next_step() {
                Some((Step::Enter(stage, span_ms), _)) => this.enter(stage, span_ms),
                Some((Step::Exit, options)) => this.exit(cx, options),
                None => {}
            }
        });
    }

    fn next_step(&self) -> Option<(Step, ShutdownOptions)> {
        let (options, stage, deadline_ms) = (self.state().shutdown.as_ref())
            .map(|it| (it.options, it.stage.clone(), it.deadline_ms))?;
        let is_late = self.now_ms() >= deadline_ms;
        let step = match stage {
            Stage::AwaitingReplicas => self.step_after_replicas(options, is_late),
            Stage::HandingOver(_) | Stage::AwaitingResult if !self.stream().is_master => {
                Some(Step::Enter(Stage::Redirecting, REDIRECT_MS))
            }
            _ if is_late => Some(Step::Exit),
            Stage::HandingOver(successor) => {
                let is_linked = (self.stream().connected())
                    .any(|replica| successor.is_none() || replica.replconf.node_id == successor);
                (!is_linked).then_some(Step::Enter(Stage::AwaitingResult, LOST_SUCCESSOR_MS))
            }
            Stage::AwaitingResult | Stage::Redirecting => None,
        };
        Some((step?, options))
    }

    /// A request in the stream reaches all replicas, so all must understand it, and those are the
    /// ones that tell their node id. Otherwise any replica may be elected, so all are waited for.
    fn step_after_replicas(&self, options: ShutdownOptions, is_late: bool) -> Option<Step> {
        let (successors, stream) = (self.successors(options), self.stream());
        let is_over = is_late || stream.lagging().next().is_none();
        let may_name = stream.connected().all(|replica| replica.replconf.node_id.is_some());
        let mut ids = stream.caught_up().map(|replica| replica.replconf.node_id.clone());
        let is_fit = |id: &Option<String>| match id {
            Some(id) => successors.contains(id),
            None => !successors.is_empty(),
        };
        match ids.find(is_fit).filter(|_| may_name || is_over) {
            Some(id) => {
                Some(Step::Enter(Stage::HandingOver(id.filter(|_| may_name)), HAND_OVER_MS))
            }
            None => is_over.then_some(Step::Exit),
        }
    }

    fn successors(&self, options: ShutdownOptions) -> Vec<String> {
        let cluster = self.server.cluster().ok();
        let cluster = cluster.filter(|_| options.contains(ShutdownOptions::FAILOVER));
        cluster.map_or_else(Vec::new, |cluster| cluster.successors())
    }

    fn enter(&self, stage: Stage, span_ms: u64) {
        match &stage {
            Stage::HandingOver(Some(id)) => {
                log::info!("Handing over to replica {id} before shutting down");
                self.stream().ask_to_take_over(id);
            }
            Stage::HandingOver(None) => {
                log::info!("Asking the replicas for an election before shutting down");
                self.server.cluster().iter().for_each(|cluster| cluster.resign(span_ms));
            }
            _ => {}
        }
        if let Some(shutdown) = &mut self.state().shutdown {
            (shutdown.stage, shutdown.deadline_ms) = (stage, self.now_ms() + span_ms);
        }
    }

    fn exit(&self, cx: &mut AllShards, options: ShutdownOptions) {
        for replica in self.stream().lagging() {
            log::warn!("Replica {} may lack the last writes", replica.address);
        }
        if cx.shut_down(options).is_err() {
            self.give_up_shutdown(cx);
        }
    }

    /// They go on waiting when the hand-over makes this server a replica.
    pub(crate) fn shutdown_callers(&self) -> Vec<ClientId> {
        let state = self.state();
        let callers = state.shutdown.iter().flat_map(|shutdown| &shutdown.callers);
        callers.map(|caller| caller.client().id()).collect()
    }

    /// Returns whether there was one. A hand-over that has begun goes on, and loses nothing.
    pub(crate) fn give_up_shutdown(&self, cx: &mut AllShards) -> bool {
        let Some(Shutdown { callers, .. }) = self.state().shutdown.take() else { return false };
        log::warn!("The shutdown is given up");
        cx.change_settings(|settings| settings.replication_state.is_shutting_down = false);
        for caller in callers {
            cx.resume(&caller, |reply| reply.error(PersistenceError::Shutdown.to_string()));
        }
        true
    }
}
