//! Manual failover. The master holds its writes and says where its stream ends, and the replica
//! stands for election once it has all of it, so nothing is lost.

use super::{Bus, Key};
use crate::Id;
use crate::wire::{Body, Kind};

const TIMEOUT_MS: u64 = 5000;
/// The master waits longer, to hear of an election that was won at the last moment.
const MASTER_GRACE_MS: u64 = 1000;

pub(super) struct Handover {
    deadline_ms: u64,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// On the master. The offset is known once the cores have stopped.
    Holding {
        heir: Id,
        final_offset: Option<u64>,
    },
    Asking,
    CatchingUp {
        offset: u64,
    },
    Forced,
}

impl Bus {
    pub fn is_handing_over(&self) -> bool {
        self.handover.is_some()
    }

    /// Names the present request to hold the writes, if there is one.
    pub fn hold(&self) -> Option<u64> {
        let handover = self.handover.as_ref()?;
        matches!(handover.stage, Stage::Holding { .. }).then_some(handover.deadline_ms)
    }

    /// The writes are held as `hold` has asked, and the stream ends at `offset`.
    pub fn note_held(&mut self, hold: u64, offset: u64) {
        if self.hold() == Some(hold)
            && let Some(Handover { stage: Stage::Holding { final_offset, .. }, .. }) =
                &mut self.handover
            && final_offset.replace(offset).is_none()
        {
            self.keep_handover();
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

    pub(super) fn begin_handover(&mut self, master: Key, is_forced: bool) {
        let stage = if is_forced { Stage::Forced } else { Stage::Asking };
        self.handover = Some(Handover { deadline_ms: self.now_ms + TIMEOUT_MS, stage });
        self.election = None;
        if !is_forced {
            self.send(&[master], Kind::PauseRequest, Body::Empty);
        }
    }

    pub(super) fn begin_pause(&mut self, replica: Key) {
        if self.me().is_master() && self.table[replica].master == Some(self.myself) {
            log::info!("Manual failover requested by replica {}", self.table[replica]);
            let stage = Stage::Holding { heir: self.table[replica].id, final_offset: None };
            let deadline_ms = self.now_ms + TIMEOUT_MS + MASTER_GRACE_MS;
            self.handover = Some(Handover { deadline_ms, stage });
            self.orders.has_news = true;
        }
    }

    pub(super) fn note_paused_master(&mut self, sender: Key, offset: u64) {
        if self.me().master == Some(sender)
            && let Some(handover) = self.handover.as_mut().filter(|it| it.stage == Stage::Asking)
        {
            log::info!("Received replication offset for paused master manual failover: {offset}");
            handover.stage = Stage::CatchingUp { offset };
        }
    }

    pub(super) fn keep_handover(&mut self) {
        if self.handover.take_if(|handover| handover.deadline_ms < self.now_ms).is_some() {
            log::warn!("Manual failover timed out");
            self.orders.has_news = true;
        } else if let Some(Stage::Holding { heir, final_offset: Some(_) }) = self.stage() {
            self.table.find(&heir).into_iter().for_each(|heir| self.ping(heir));
        }
    }

    fn stage(&self) -> Option<Stage> {
        self.handover.as_ref().map(|handover| handover.stage)
    }
}
