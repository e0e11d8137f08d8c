//! `SENTINEL FAILOVER name COORDINATED`. The master's own `FAILOVER` holds the writes until the
//! chosen replica has them all, so none is lost.
//!
//! The master's clients stay paused until they are cut off. They then ask a Sentinel again, where
//! they would otherwise get `READONLY`.

use super::{FailoverStage, MASTER, MasterGroup};
use crate::host::Level;
use crate::link::{ReplyValue, SentCommand};
use crate::local::LocalSentinel;
use crate::text::shown;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailoverKind {
    /// A quorum has seen the master down.
    Automatic,
    /// Asked for by `SENTINEL FAILOVER`, so it needs no votes.
    Forced,
    /// It needs votes, which keep the others from failing over a master that is only paused.
    Coordinated,
}

impl MasterGroup {
    pub fn is_of_kind(&self, kind: FailoverKind) -> bool {
        self.failover.is_some_and(|failover| failover.kind == kind)
    }

    pub fn master_can_hand_over(&self) -> bool {
        let master = self.master();
        let has_command =
            master.info.as_ref().is_some_and(|it| it.contains("master_failover_state:"));
        has_command && master.is_connected() && !master.is_down
    }

    pub(super) fn is_master_paused(&self) -> bool {
        self.is_of_kind(FailoverKind::Coordinated) && self.is_at(FailoverStage::Promoting)
    }

    pub(super) fn ask_master_to_hand_over(&mut self, local: &mut LocalSentinel, to: usize) {
        let (settings, address) = (&self.settings, &self.members[to].address);
        let (host, port) = (address.announced(local), address.port.to_string());
        let timeout = settings.failover_timeout_ms.to_string();
        let [host, port, timeout] = [&host, &port, &timeout].map(|text| text.as_bytes());
        let commands: [&[&[u8]]; 2] = [
            &[settings.command("CLIENT"), b"PAUSE", timeout, b"WRITE"],
            &[settings.command("FAILOVER"), b"TO", host, port, b"TIMEOUT", timeout],
        ];
        self.members[MASTER].send_transaction(local, settings, SentCommand::Failover, &commands);
    }

    /// A refusal ends the failover at once, or the writes would stay paused until its timeout.
    pub(super) fn handle_failover_reply(&mut self, local: &mut LocalSentinel, reply: &ReplyValue) {
        let last =
            if let ReplyValue::Array(replies) = reply { replies.last() } else { Some(reply) };
        if let Some(ReplyValue::Error(error)) = last.filter(|_| self.is_master_paused()) {
            local
                .host
                .log(Level::Warning, &format!("The master refused FAILOVER: {}", shown(error)));
            self.abort(local, "-failover-abort-master-timeout");
        }
    }

    pub(super) fn unpause_master(&mut self, local: &mut LocalSentinel) {
        let words = [self.settings.command("CLIENT"), b"UNPAUSE"];
        self.members[MASTER].send(local, SentCommand::Unpause, &words);
    }

    /// The two servers have swapped their roles.
    pub(super) fn finish_hand_over(&mut self, local: &mut LocalSentinel, promoted: usize) {
        for at in [promoted, MASTER] {
            self.members[at].send_role_change(local, &self.settings, None);
        }
        self.unpause_master(local);
    }
}
