//! Manual failover. The master holds its writes and says where its stream ends, and the replica
//! stands for election once it has all of it, so nothing is lost.

use super::{Bus, NodeKey};
use crate::Id;
use crate::packet::{Body, Kind};

const TIMEOUT_MS: u64 = 5000;
/// The master waits longer, to hear of an election that was won at the last moment.
const MASTER_GRACE_MS: u64 = 1000;

pub(super) struct ManualFailover {
    deadline_ms: u64,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// On the master. The offset is known once the cores have stopped.
    Holding {
        successor: Id,
        final_offset: Option<u64>,
    },
    Asking,
    CatchingUp {
        offset: u64,
    },
    Forced,
}

impl Bus {
    pub fn is_in_manual_failover(&self) -> bool {
        self.failover.is_some()
    }

    /// Identifies the present request to pause writes, if there is one.
    pub fn hold(&self) -> Option<u64> {
        match self.failover {
            Some(ManualFailover { stage: Stage::Holding { .. }, deadline_ms }) => Some(deadline_ms),
            _ => (self.resignation.is_some() || self.is_recovering()).then_some(0),
        }
    }

    /// The writes are held as `hold` has asked, and the stream ends at `offset`.
    pub fn note_held(&mut self, hold: u64, offset: u64) {
        if self.hold() == Some(hold)
            && let Some(ManualFailover { stage: Stage::Holding { final_offset, .. }, .. }) =
                &mut self.failover
            && final_offset.replace(offset).is_none()
        {
            self.advance_manual_failover();
        }
    }

    pub(super) fn final_offset(&self) -> Option<u64> {
        match self.stage()? {
            Stage::Holding { final_offset, .. } => final_offset,
            _ => None,
        }
    }

    pub(super) fn may_take_over(&self) -> bool {
        match self.stage() {
            Some(Stage::CatchingUp { offset }) => {
                let progress = self.progress;
                progress.silence_ms.is_some() && !progress.has_stopped && progress.offset == offset
            }
            stage => stage == Some(Stage::Forced),
        }
    }

    pub(super) fn begin_manual_failover(&mut self, master: NodeKey, is_forced: bool) {
        let stage = if is_forced { Stage::Forced } else { Stage::Asking };
        self.failover = Some(ManualFailover { deadline_ms: self.now_ms + TIMEOUT_MS, stage });
        self.election = None;
        if !is_forced {
            self.send(&[master], Kind::PauseRequest, Body::Empty);
        }
    }

    pub(super) fn begin_pause(&mut self, replica: NodeKey) {
        if self.me().is_master() && self.table[replica].master == Some(self.myself) {
            log::info!("Manual failover requested by replica {}", self.table[replica]);
            let stage = Stage::Holding { successor: self.table[replica].id, final_offset: None };
            let deadline_ms = self.now_ms + TIMEOUT_MS + MASTER_GRACE_MS;
            self.failover = Some(ManualFailover { deadline_ms, stage });
            self.output.has_news = true;
        }
    }

    pub(super) fn note_paused_master(&mut self, sender: NodeKey, offset: u64) {
        if self.me().master == Some(sender)
            && let Some(failover) = self.failover.as_mut().filter(|it| it.stage == Stage::Asking)
        {
            log::info!("Received replication offset for paused master manual failover: {offset}");
            failover.stage = Stage::CatchingUp { offset };
        }
    }

    pub(super) fn advance_manual_failover(&mut self) {
        if self.failover.take_if(|failover| failover.deadline_ms < self.now_ms).is_some() {
            log::warn!("Manual failover timed out");
            self.output.has_news = true;
        } else if let Some(Stage::Holding { successor, final_offset: Some(_) }) = self.stage() {
            self.table.find(&successor).into_iter().for_each(|successor| self.ping(successor));
        }
    }

    fn stage(&self) -> Option<Stage> {
        self.failover.as_ref().map(|failover| failover.stage)
    }
}
