//! Asks each member how it is, hears its replies, and judges whether it is down.

use super::{Group, MASTER};
use crate::hello::{HELLO_CHANNEL, Hello};
use crate::host::{Level, SocketId};
use crate::instance::{Part, Role};
use crate::link::{Answer, Question};
use crate::node::Node;
use crate::text::shown;
use crate::timing::Period;

/// A member that is this far behind is asked nothing more.
const MOST_PENDING: usize = 100;
/// How often a replica is asked for `INFO` while it may soon be needed.
const URGENT_INFO_PERIOD_MS: u64 = 1000;

impl Group {
    /// Members are judged only here. Hello messages reach all Sentinels at once, so judging on
    /// their arrival would make them all stand for election at once.
    pub fn tick(&mut self, node: &mut Node) {
        for at in 0..self.members.len() {
            self.members[at].connect(node, &self.name, &self.settings);
            self.question(node, at);
            if !node.is_tilted() {
                self.members[at].drop_quiet_links(node, &self.settings);
                self.judge(node, at);
            }
        }
        self.advance(node);
    }

    fn question(&mut self, node: &mut Node, at: usize) {
        let is_troubled = self.master().is_down || self.failover.is_some();
        let member = &mut self.members[at];
        if !member.is_connected() || member.pending_count() >= MOST_PENDING {
            return;
        }
        let mut info_period_ms = node.period_ms(Period::Info);
        if matches!(member.part, Part::Told { .. } | Part::Syncing) {
            info_period_ms = 0;
        } else if member.role == Role::Replica && (is_troubled || member.report.link_down_ms != 0) {
            info_period_ms = info_period_ms.min(URGENT_INFO_PERIOD_MS);
        }
        if member.info_ms < member.info_asked_ms {
            // The last one was refused, as during a long script.
            info_period_ms = info_period_ms.min(URGENT_INFO_PERIOD_MS);
        }
        if member.role != Role::Sentinel
            && !node.is_within(member.info_asked_ms, info_period_ms)
            && !member.awaits(Question::Info)
        {
            member.ask_for_info(node, &self.settings);
        }
        let ping_period_ms = node.period_ms(Period::Ping).min(self.settings.down_after_ms);
        if node.since(member.replied_ms) > ping_period_ms
            && !node.is_within(member.pinged_ms, ping_period_ms / 2)
        {
            member.ping(node, &self.settings);
        }
        if !node.is_within(member.greeted_ms, node.period_ms(Period::Publish)) {
            self.greet(node, at);
        }
    }

    pub(super) fn greet(&mut self, node: &mut Node, at: usize) {
        let mut host = node.options.announce_ip.clone();
        if host.is_empty() {
            let peer = self.members[at].address.socket();
            let Some(ip) = peer.and_then(|peer| node.host.source_ip(peer)) else { return };
            host = ip.to_string();
        }
        let master = self.current_address();
        let announced_port = Some(node.options.announce_port).filter(|port| *port != 0);
        let hello = Hello {
            host: &host,
            port: announced_port.unwrap_or(node.setup.port),
            id: &node.id,
            current_epoch: node.current_epoch,
            name: &self.name,
            master_host: &master.announced(node),
            master_port: master.port,
            config_epoch: self.config_epoch,
        }
        .to_string();
        let words = [self.settings.command("PUBLISH"), HELLO_CHANNEL.as_bytes(), hello.as_bytes()];
        self.members[at].send(node, Question::Hello, &words);
        self.members[at].greeted_ms = Some(node.now_ms);
    }

    fn judge(&mut self, node: &mut Node, at: usize) {
        let member = &mut self.members[at];
        let is_down = member.looks_down(node, &self.settings);
        if std::mem::replace(&mut member.is_down, is_down) == is_down {
            return;
        }
        if is_down {
            member.went_down_ms = Some(node.now_ms);
        }
        member.was_told_to_kill_script = false;
        self.warn(node, if is_down { "+sdown" } else { "-sdown" }, at);
    }

    pub fn lose_link(&mut self, node: &mut Node, socket: SocketId) {
        let slot = self.members.iter_mut().find_map(|member| member.link_slot(socket));
        node.close_link(slot.and_then(Option::take));
    }

    /// Takes bytes from one of its links, and returns the hello messages among them.
    pub fn receive(&mut self, node: &mut Node, socket: SocketId, bytes: &[u8]) -> Vec<Vec<u8>> {
        let received = self.members.iter_mut().enumerate().find_map(|(at, member)| {
            let link = member.link_slot(socket)?.as_mut()?;
            link.heard_ms = node.now_ms;
            Some((at, link.receive(bytes)?))
        });
        let Some((at, answers)) = received else {
            self.lose_link(node, socket);
            return Vec::new();
        };
        let (mut hellos, mut has_news) = (Vec::new(), false);
        for (question, answer) in answers {
            has_news |= matches!(question, Some(Question::Info | Question::IsMasterDown));
            match (question, answer) {
                (Some(Question::Ping), answer) => self.hear_pong(node, at, &answer),
                (Some(Question::Info), Answer::Text(info)) => self.hear_info(node, at, &info),
                (Some(Question::IsMasterDown), Answer::Array(items)) => {
                    self.hear_opinion(node, at, &items);
                }
                (Some(Question::Login), Answer::Error(error)) => {
                    let (member, error) = (self.describe(node, at), shown(&error));
                    node.host.log(Level::Notice, &format!("AUTH failed on {member}: {error}"));
                }
                (None, Answer::Array(items)) => {
                    if let Ok([_, _, Answer::Text(message)]) = <[_; 3]>::try_from(items) {
                        hellos.push(message);
                    }
                }
                _ => {}
            }
        }
        if has_news {
            self.advance(node);
        }
        hellos
    }

    fn hear_pong(&mut self, node: &mut Node, at: usize, answer: &Answer) {
        let member = &mut self.members[at];
        member.replied_ms = node.now_ms;
        let (Answer::Text(text) | Answer::Error(text)) = answer else { return };
        let says = |word: &str| text.starts_with(word.as_bytes());
        if says("PONG") || says("LOADING") || says("MASTERDOWN") {
            (member.available_ms, member.unanswered_ms) = (node.now_ms, None);
            member.rebooted_ms.take_if(|_| says("PONG"));
        } else if says("BUSY") && member.is_down && !member.was_told_to_kill_script {
            member.was_told_to_kill_script = true;
            member.send(node, Question::Other, &[self.settings.command("SCRIPT"), b"KILL"]);
        }
    }

    /// Whether the master is fit to have replicas pointed at it.
    pub(super) fn is_master_sound(&self, node: &Node) -> bool {
        let master = &self.members[MASTER];
        master.reported_role == Role::Master
            && !master.is_down
            && node.is_within(master.info_ms, 2 * node.period_ms(Period::Info))
    }
}
