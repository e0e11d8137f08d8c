//! Sends `PING`, `INFO` and hello messages to each member, reads its replies, and decides whether
//! it is subjectively down (`+sdown`).

use super::{MASTER, MasterGroup};
use crate::hello::{HELLO_CHANNEL, Hello};
use crate::host::{Level, SocketId};
use crate::instance::{ReconfState, Role};
use crate::link::{ReplyValue, SentCommand};
use crate::local::LocalSentinel;
use crate::text::shown;
use crate::timing::Period;

/// A member that is this far behind is asked nothing more.
const MOST_PENDING: usize = 100;
/// How often a replica is asked for `INFO` while it may soon be needed.
const URGENT_INFO_PERIOD_MS: u64 = 1000;

impl MasterGroup {
    /// Members are marked down only on a tick. Hello messages reach all Sentinels at the same
    /// moment, so checking on their arrival would make all start an election at once and split the
    /// vote.
    pub fn tick(&mut self, local: &mut LocalSentinel) {
        for at in 0..self.members.len() {
            self.members[at].connect(local, &self.name, &self.settings);
            self.send_periodic_commands(local, at);
            if !local.is_tilted() {
                self.members[at].drop_quiet_links(local, &self.settings);
                self.check_sdown(local, at);
            }
        }
        self.advance(local);
    }

    fn send_periodic_commands(&mut self, local: &mut LocalSentinel, at: usize) {
        let is_troubled = self.master().is_down || self.failover.is_some();
        let is_master_paused = self.is_master_paused();
        let member = &mut self.members[at];
        if !member.is_connected() || member.pending_count() >= MOST_PENDING {
            return;
        }
        let mut info_period_ms = local.period_ms(Period::Info);
        if matches!(member.reconf, ReconfState::Sent { .. } | ReconfState::Syncing)
            || is_master_paused && member.reconf == ReconfState::Promoted
        {
            info_period_ms = 0;
        } else if member.role == Role::Replica && (is_troubled || member.report.link_down_ms != 0) {
            info_period_ms = info_period_ms.min(URGENT_INFO_PERIOD_MS);
        }
        if member.info_ms < member.info_asked_ms {
            // The last one was refused, as during a long script.
            info_period_ms = info_period_ms.min(URGENT_INFO_PERIOD_MS);
        }
        if member.role != Role::Sentinel
            && !local.is_within(member.info_asked_ms, info_period_ms)
            && !member.awaits(SentCommand::Info)
        {
            member.ask_for_info(local, &self.settings);
        }
        let ping_period_ms = local.period_ms(Period::Ping).min(self.settings.down_after_ms);
        if local.since(member.replied_ms) > ping_period_ms
            && !local.is_within(member.pinged_ms, ping_period_ms / 2)
        {
            member.ping(local, &self.settings);
        }
        // A paused master would hold the `PUBLISH`, and behind it the end of the pause.
        let may_publish = at != MASTER || !is_master_paused;
        if may_publish && !local.is_within(member.hello_sent_ms, local.period_ms(Period::Publish)) {
            self.send_hello(local, at);
        }
    }

    pub(super) fn send_hello(&mut self, local: &mut LocalSentinel, at: usize) {
        let mut host = local.options.announce_ip.clone();
        if host.is_empty() {
            let peer = self.members[at].address.socket();
            let Some(ip) = peer.and_then(|peer| local.host.source_ip(peer)) else { return };
            host = ip.to_string();
        }
        let master = self.current_address();
        let announced_port = Some(local.options.announce_port).filter(|port| *port != 0);
        let hello = Hello {
            host: &host,
            port: announced_port.unwrap_or(local.setup.port),
            id: &local.id,
            current_epoch: local.current_epoch,
            name: &self.name,
            master_host: &master.announced(local),
            master_port: master.port,
            config_epoch: self.config_epoch,
        }
        .to_string();
        let words = [self.settings.command("PUBLISH"), HELLO_CHANNEL.as_bytes(), hello.as_bytes()];
        self.members[at].send(local, SentCommand::Hello, &words);
        self.members[at].hello_sent_ms = Some(local.now_ms);
    }

    fn check_sdown(&mut self, local: &mut LocalSentinel, at: usize) {
        let member = &mut self.members[at];
        let is_down = member.looks_down(local, &self.settings);
        if std::mem::replace(&mut member.is_down, is_down) == is_down {
            return;
        }
        if is_down {
            member.went_down_ms = Some(local.now_ms);
        }
        member.was_told_to_kill_script = false;
        self.warn(local, if is_down { "+sdown" } else { "-sdown" }, at);
    }

    pub fn lose_link(&mut self, local: &mut LocalSentinel, socket: SocketId) {
        let slot = self.members.iter_mut().find_map(|member| member.link_slot(socket));
        local.close_link(slot.and_then(Option::take));
    }

    /// Takes bytes from one of its links, and returns the hello messages among them.
    pub fn receive(
        &mut self,
        local: &mut LocalSentinel,
        socket: SocketId,
        bytes: &[u8],
    ) -> Vec<Vec<u8>> {
        let received = self.members.iter_mut().enumerate().find_map(|(at, member)| {
            let link = member.link_slot(socket)?.as_mut()?;
            link.heard_ms = local.now_ms;
            Some((at, link.receive(bytes)?))
        });
        let Some((at, answers)) = received else {
            self.lose_link(local, socket);
            return Vec::new();
        };
        let (mut hellos, mut has_news) = (Vec::new(), false);
        for (sent, answer) in answers {
            has_news |= matches!(
                sent,
                Some(SentCommand::Info | SentCommand::IsMasterDown | SentCommand::Unpause)
            );
            match (sent, answer) {
                (Some(SentCommand::Ping), answer) => self.handle_pong(local, at, &answer),
                (Some(SentCommand::Info), ReplyValue::Text(info)) => {
                    self.handle_info(local, at, &info)
                }
                (Some(SentCommand::IsMasterDown), ReplyValue::Array(items)) => {
                    self.handle_is_down_reply(local, at, &items);
                }
                (Some(SentCommand::Failover), answer) => self.handle_failover_reply(local, &answer),
                (Some(SentCommand::Login), ReplyValue::Error(error)) => {
                    let (member, error) = (self.describe(local, at), shown(&error));
                    local.host.log(Level::Notice, &format!("AUTH failed on {member}: {error}"));
                }
                (None, ReplyValue::Array(items)) => {
                    if let Ok([_, _, ReplyValue::Text(message)]) = <[_; 3]>::try_from(items) {
                        hellos.push(message);
                    }
                }
                _ => {}
            }
        }
        if has_news {
            self.advance(local);
        }
        hellos
    }

    fn handle_pong(&mut self, local: &mut LocalSentinel, at: usize, answer: &ReplyValue) {
        let member = &mut self.members[at];
        member.replied_ms = local.now_ms;
        let (ReplyValue::Text(text) | ReplyValue::Error(text)) = answer else { return };
        let says = |word: &str| text.starts_with(word.as_bytes());
        if says("PONG") || says("LOADING") || says("MASTERDOWN") {
            (member.available_ms, member.unanswered_ms) = (local.now_ms, None);
            member.rebooted_ms.take_if(|_| says("PONG"));
        } else if says("BUSY") && member.is_down && !member.was_told_to_kill_script {
            member.was_told_to_kill_script = true;
            member.send(local, SentCommand::Other, &[self.settings.command("SCRIPT"), b"KILL"]);
        }
    }

    /// Whether the master is fit to have replicas pointed at it.
    pub(super) fn is_master_sound(&self, local: &LocalSentinel) -> bool {
        let master = &self.members[MASTER];
        master.reported_role == Role::Master
            && !master.is_down
            && local.is_within(master.info_ms, 2 * local.period_ms(Period::Info))
    }
}
