//! The source's side, from the target's answer to `ESTABLISH` on.

use rondo_cluster::protocol::Bus;
use rondo_cluster::{Id, SlotSet};

use super::{Failure, GRANT_MS, Heartbeat, Message, Outcome};

/// Covers a claim or a correction that is on its way, and clocks that run at different speeds.
const GRANT_MARGIN_MS: u64 = 1000;
const PROBE_PERIOD_MS: u64 = 250;

#[derive(Clone, Copy, Debug)]
pub struct ExportRules {
    pub silence_timeout_ms: u64,
    pub pause_timeout_ms: u64,
    /// The slots are paused only while no more than this is unsent.
    pub backlog_bytes: usize,
}

#[derive(Debug)]
pub enum ExportEvent {
    /// Time has passed, and this much of the stream is unsent.
    Tick {
        backlog_bytes: usize,
    },
    Received(Message),
    SnapshotSent,
    /// All writes from before [`ExportAction::Pause`] are sent.
    StreamSent,
    /// The link or the server cannot go on, or a client has cancelled.
    Stopped(Outcome),
}

#[derive(Debug, PartialEq, Eq)]
pub enum ExportAction {
    Send(Message),
    /// Holds the writes to the slots, until the migration is finished.
    Pause,
    Finish(Outcome),
}

/// Who has a migration's slots, as the bus sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    Source,
    /// The target, or the replica that has replaced it.
    Target,
    Other,
}

impl Ownership {
    pub fn of(bus: &Bus, slots: &SlotSet, source: &Id, target: &Id) -> Ownership {
        let table = bus.table();
        let (source, target) = (table.find(source), table.find(target));
        let shard_of = |key| Some(table[key?].shard);
        if source.is_some() && slots.iter().all(|slot| table.owner(slot) == source) {
            Ownership::Source
        } else if target.is_some()
            && slots.iter().all(|slot| shard_of(table.owner(slot)) == shard_of(target))
        {
            Ownership::Target
        } else {
            Ownership::Other
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Snapshotting,
    Replicating,
    WaitingToPause,
    Pausing { since_ms: u64 },
    Paused { since_ms: u64 },
    Granted { since_ms: u64 },
    Finished,
}

#[derive(Debug)]
pub struct Export {
    slots: SlotSet,
    target: Id,
    rules: ExportRules,
    stage: Stage,
    heartbeat: Heartbeat,
    is_target_rondo: bool,
    /// The grant waits until the target has answered a ping with this epoch.
    shown_epoch: Option<u64>,
    /// When the others were first and last asked who has the slots that were granted.
    probed_ms: Option<(u64, u64)>,
}

impl Export {
    /// What the source sends ahead of its keys. Valkey waits for the acknowledgement.
    pub const GREETING: [Message; 2] = [Message::Ack, Message::Capa { is_rondo: true }];

    pub fn new(slots: SlotSet, target: Id, rules: ExportRules, now_ms: u64) -> Export {
        let (stage, heartbeat) = (Stage::Snapshotting, Heartbeat::new(now_ms));
        Export {
            slots,
            target,
            rules,
            stage,
            heartbeat,
            is_target_rondo: false,
            shown_epoch: None,
            probed_ms: None,
        }
    }

    /// Valkey's name for the stage.
    pub fn state(&self) -> &'static str {
        match self.stage {
            Stage::Snapshotting => "snapshotting",
            Stage::Replicating => "replicating",
            Stage::WaitingToPause => "waiting-to-pause",
            Stage::Pausing { .. } | Stage::Paused { .. } => "failover-paused",
            Stage::Granted { .. } => "failover-granted",
            Stage::Finished => "cleaning-up",
        }
    }

    /// Whether the next step is the target's.
    pub fn awaits_target(&self) -> bool {
        matches!(self.stage, Stage::Replicating | Stage::Paused { .. } | Stage::Granted { .. })
    }

    /// Whether only the bus can still end the migration.
    pub fn is_granted(&self) -> bool {
        matches!(self.stage, Stage::Granted { .. })
    }

    /// Whether the writes to the slots still have to be sent.
    pub fn is_streaming(&self) -> bool {
        !matches!(self.stage, Stage::Paused { .. } | Stage::Granted { .. } | Stage::Finished)
    }

    /// The time is the bus's.
    pub fn handle(&mut self, event: ExportEvent, bus: &mut Bus) -> Option<ExportAction> {
        let action = match (event, self.stage) {
            (_, Stage::Finished) => None,
            (event, Stage::Granted { since_ms }) => self.await_claim(event, since_ms, bus),
            (ExportEvent::Tick { backlog_bytes }, _) => self.tick(backlog_bytes, bus),
            (ExportEvent::Received(message), _) => self.receive(message, bus),
            (ExportEvent::SnapshotSent, _) => {
                self.stage = Stage::Replicating;
                Some(ExportAction::Send(Message::SnapshotEnd))
            }
            (ExportEvent::StreamSent, Stage::Pausing { since_ms }) => {
                self.stage = Stage::Paused { since_ms };
                Some(ExportAction::Send(Message::Paused))
            }
            (ExportEvent::StreamSent, _) => fail(Failure::OutOfTurn),
            (ExportEvent::Stopped(outcome), _) => Some(ExportAction::Finish(outcome)),
        };
        if let Some(ExportAction::Finish(_)) = action {
            self.stage = Stage::Finished;
        }
        action
    }

    fn tick(&mut self, backlog_bytes: usize, bus: &mut Bus) -> Option<ExportAction> {
        let now_ms = bus.now_ms;
        match self.stage {
            _ if self.ownership(bus) != Ownership::Source => fail(Failure::NoLongerMine),
            _ if self.heartbeat.is_silent(now_ms, self.rules.silence_timeout_ms) => {
                fail(Failure::Silence)
            }
            Stage::Pausing { since_ms } | Stage::Paused { since_ms }
                if now_ms - since_ms > self.rules.pause_timeout_ms =>
            {
                fail(Failure::PauseTimeout)
            }
            Stage::Paused { .. } if self.shown_epoch.is_some() => self.grant(bus),
            Stage::WaitingToPause if backlog_bytes <= self.rules.backlog_bytes => {
                self.stage = Stage::Pausing { since_ms: now_ms };
                Some(ExportAction::Pause)
            }
            _ => self.heartbeat.take_due_ack(now_ms).map(ExportAction::Send),
        }
    }

    fn receive(&mut self, message: Message, bus: &mut Bus) -> Option<ExportAction> {
        self.heartbeat.heard_ms = bus.now_ms;
        match (message, self.stage) {
            (Message::Ack, _) => {}
            (Message::Capa { is_rondo }, _) => self.is_target_rondo |= is_rondo,
            (Message::Abort(reason), _) => return fail(Failure::Aborted(reason)),
            (Message::RequestPause, Stage::Replicating) => self.stage = Stage::WaitingToPause,
            (Message::RequestFailover, Stage::Paused { .. }) => return self.grant(bus),
            _ => return fail(Failure::OutOfTurn),
        }
        None
    }

    /// A replica that is about to replace this node would claim the slots too.
    ///
    /// The target has to claim them in an epoch that none of this node's earlier packets can beat.
    /// Rondo is told the epoch with the grant, but Valkey goes by what it has heard on the bus.
    fn grant(&mut self, bus: &mut Bus) -> Option<ExportAction> {
        if self.ownership(bus) != Ownership::Source {
            return fail(Failure::NoLongerMine);
        } else if bus.is_in_manual_failover() {
            return fail(Failure::Failover);
        }
        if !self.is_target_rondo && !bus.knows_my_epoch(&self.target) {
            let epoch = bus.me().config_epoch;
            if self.shown_epoch.replace(epoch) != Some(epoch) {
                bus.ping_masters();
            }
            return None;
        }
        bus.offer_slots(&self.slots, self.target);
        self.stage = Stage::Granted { since_ms: bus.now_ms };
        let epoch = self.is_target_rondo.then(|| bus.current_epoch());
        Some(ExportAction::Send(Message::FailoverGranted { epoch }))
    }

    /// A lost link says nothing now, since the grant may have arrived.
    fn await_claim(
        &mut self,
        event: ExportEvent,
        since_ms: u64,
        bus: &mut Bus,
    ) -> Option<ExportAction> {
        let outcome = match (self.ownership(bus), event) {
            (Ownership::Target, _) => Outcome::Success,
            (Ownership::Other, _) => Outcome::Failed(Failure::NoLongerMine),
            (_, ExportEvent::Received(Message::Abort(reason))) => {
                Outcome::Failed(Failure::Aborted(reason))
            }
            _ if bus.now_ms > since_ms + GRANT_MS => return self.probe(bus),
            _ => return None,
        };
        bus.end_offer(&self.slots);
        Some(ExportAction::Finish(outcome))
    }

    /// The grant has run out, but the target may have used it out of this node's hearing.
    fn probe(&mut self, bus: &mut Bus) -> Option<ExportAction> {
        let (first_ms, last_ms) = self.probed_ms.get_or_insert((bus.now_ms, 0));
        if bus.has_offer_lapsed(&self.target, *first_ms + GRANT_MARGIN_MS) {
            bus.reclaim_slots(&self.slots);
            return fail(Failure::NotTaken);
        } else if bus.now_ms >= *last_ms + PROBE_PERIOD_MS {
            *last_ms = bus.now_ms;
            bus.probe_offer(&self.slots);
        }
        None
    }

    fn ownership(&self, bus: &Bus) -> Ownership {
        Ownership::of(bus, &self.slots, &bus.me().id, &self.target)
    }
}

fn fail(failure: Failure) -> Option<ExportAction> {
    Some(ExportAction::Finish(Outcome::Failed(failure)))
}
