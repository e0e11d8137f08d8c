//! The target's side, from its answer to `ESTABLISH` on.

use rondo_cluster::protocol::Bus;
use rondo_cluster::{Id, SlotSet};

use super::{Failure, GRANT_MS, Heartbeat, Message, Outcome, Ownership};

#[derive(Debug)]
pub enum ImportEvent {
    Tick,
    /// Some of the source's commands have arrived.
    Heard,
    Received(Message),
    /// What [`ImportAction::Secure`] asked for is done.
    Secured,
    /// The link or the server cannot go on, or a client has cancelled.
    Stopped(Outcome),
}

#[derive(Debug, PartialEq, Eq)]
pub enum ImportAction {
    Send(Message),
    /// Waits until the append-only file and the replicas that could be elected have all commands
    /// so far. The source deletes its copy, so a failover here must not lose them.
    Secure,
    /// The bus has claimed the slots. Their writes wait until the migration is finished, since the
    /// source takes the slots back if nobody hears of the claim.
    TakeOver,
    Finish(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    ReceivingSnapshot,
    SecuringSnapshot { since_ms: u64 },
    WaitingForPaused,
    SecuringStream { since_ms: u64 },
    FailoverRequested { since_ms: u64 },
    Claimed { epoch: u64 },
    Finished,
}

#[derive(Debug)]
pub struct Import {
    slots: SlotSet,
    source: Id,
    timeout_ms: u64,
    stage: Stage,
    heartbeat: Heartbeat,
    is_source_rondo: bool,
}

impl Import {
    pub fn new(slots: SlotSet, source: Id, timeout_ms: u64, now_ms: u64) -> Import {
        let (stage, heartbeat) = (Stage::ReceivingSnapshot, Heartbeat::new(now_ms));
        Import { slots, source, timeout_ms, stage, heartbeat, is_source_rondo: false }
    }

    /// Valkey's name for the stage.
    pub fn state(&self) -> &'static str {
        match self.stage {
            Stage::ReceivingSnapshot | Stage::SecuringSnapshot { .. } => "receiving-snapshot",
            Stage::WaitingForPaused | Stage::SecuringStream { .. } => "waiting-for-paused",
            Stage::FailoverRequested { .. } => "failover-requested",
            Stage::Claimed { .. } | Stage::Finished => "cleaning-up",
        }
    }

    /// What the source is told of an import that has ended without success.
    pub fn farewell(&self, outcome: &Outcome) -> Option<Message> {
        let reason = match outcome {
            Outcome::Success => return None,
            Outcome::Cancelled => "Cancelled".to_owned(),
            Outcome::Failed(failure) => failure.to_string(),
        };
        self.is_source_rondo.then_some(Message::Abort(reason))
    }

    /// The time is the bus's.
    pub fn handle(&mut self, event: ImportEvent, bus: &mut Bus) -> Option<ImportAction> {
        let action = match (event, self.stage) {
            (_, Stage::Finished) => None,
            (_, Stage::Claimed { epoch }) => self.await_echo(epoch, bus),
            (ImportEvent::Tick, _) => self.tick(bus),
            (ImportEvent::Heard, _) => {
                self.heartbeat.heard_ms = bus.now_ms;
                None
            }
            (ImportEvent::Received(message), _) => self.receive(message, bus),
            (ImportEvent::Secured, Stage::SecuringSnapshot { .. }) => {
                self.stage = Stage::WaitingForPaused;
                Some(ImportAction::Send(Message::RequestPause))
            }
            (ImportEvent::Secured, Stage::SecuringStream { .. }) => {
                self.stage = Stage::FailoverRequested { since_ms: bus.now_ms };
                Some(ImportAction::Send(Message::RequestFailover))
            }
            (ImportEvent::Secured, _) => fail(Failure::OutOfTurn),
            (ImportEvent::Stopped(outcome), _) => Some(ImportAction::Finish(outcome)),
        };
        if let Some(ImportAction::Finish(_)) = action {
            self.stage = Stage::Finished;
        }
        action
    }

    fn tick(&mut self, bus: &Bus) -> Option<ImportAction> {
        if let Some(failure) = self.obstacle(bus) {
            return fail(failure);
        }
        self.heartbeat.take_due_ack(bus.now_ms).map(ImportAction::Send)
    }

    fn await_echo(&self, epoch: u64, bus: &Bus) -> Option<ImportAction> {
        match Ownership::of(bus, &self.slots, &self.source, &bus.me().id) {
            Ownership::Target if !bus.is_claim_known(epoch, &self.source) => None,
            Ownership::Target => Some(ImportAction::Finish(Outcome::Success)),
            Ownership::Source | Ownership::Other => fail(Failure::NoLongerMine),
        }
    }

    fn obstacle(&self, bus: &Bus) -> Option<Failure> {
        let ownership = Ownership::of(bus, &self.slots, &self.source, &bus.me().id);
        Some(match self.stage {
            _ if !bus.me().is_master() || bus.is_in_manual_failover() => Failure::Failover,
            _ if ownership != Ownership::Source => Failure::NoLongerSources,
            _ if self.heartbeat.is_silent(bus.now_ms, self.timeout_ms) => Failure::Silence,
            Stage::SecuringSnapshot { since_ms } | Stage::SecuringStream { since_ms }
                if bus.now_ms - since_ms > self.timeout_ms =>
            {
                Failure::NotDurable
            }
            Stage::FailoverRequested { since_ms } if bus.now_ms - since_ms > GRANT_MS => {
                Failure::PauseTimeout
            }
            _ => return None,
        })
    }

    fn receive(&mut self, message: Message, bus: &mut Bus) -> Option<ImportAction> {
        let since_ms = bus.now_ms;
        self.heartbeat.heard_ms = since_ms;
        match (message, self.stage) {
            (Message::Ack | Message::Capa { is_rondo: false }, _) => None,
            (capa @ Message::Capa { .. }, _) => {
                self.is_source_rondo = true;
                Some(ImportAction::Send(capa))
            }
            (Message::SnapshotEnd, Stage::ReceivingSnapshot) => {
                self.stage = Stage::SecuringSnapshot { since_ms };
                Some(ImportAction::Secure)
            }
            (Message::Paused, Stage::WaitingForPaused) => {
                self.stage = Stage::SecuringStream { since_ms };
                Some(ImportAction::Secure)
            }
            (Message::FailoverGranted { epoch }, Stage::FailoverRequested { .. }) => {
                self.obstacle(bus).and_then(fail).or_else(|| {
                    let epoch = bus.take_slots(&self.slots, epoch.unwrap_or(0));
                    self.stage = Stage::Claimed { epoch };
                    Some(ImportAction::TakeOver)
                })
            }
            _ => fail(Failure::OutOfTurn),
        }
    }
}

fn fail(failure: Failure) -> Option<ImportAction> {
    Some(ImportAction::Finish(Outcome::Failed(failure)))
}
