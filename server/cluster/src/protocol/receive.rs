//! What a node does with a packet. A stranger gets an answer to its ping and may ask to meet;
//! all else counts only from a known node.

use std::net::IpAddr;

use super::{Bus, LinkId, Message, NodeKey};
use crate::packet::{Body, Extensions, GossipEntry, Header, Kind, MessageFlags, NodeFlags, Packet};

impl Bus {
    pub(super) fn handle(&mut self, link: LinkId, Packet { header, body }: &Packet) {
        self.counts.received[header.kind as usize] += 1;
        let is_peer =
            |&key: &NodeKey| !self.table[key].is(NodeFlags::HANDSHAKE | NodeFlags::MYSELF);
        let sender = self.table.find(&header.sender).filter(is_peer);
        if let Some(sender) = sender {
            self.bind_inbound(link, sender);
            self.note_header(sender, header);
        }
        match (body, sender) {
            (Body::Gossip(entries, extensions), _) => {
                self.handle_gossip(link, sender, header, entries, extensions);
            }
            (_, None) => {}
            (Body::Fail(id), Some(sender)) => self.accept_fail_message(sender, id),
            (Body::Update { owner, config_epoch, slots }, _) => {
                self.accept_update(owner, *config_epoch, slots);
            }
            (Body::Message { channel, payload }, _) => self.output.messages.push(Message {
                channel: channel.to_vec(),
                payload: payload.to_vec(),
                is_sharded: header.kind == Kind::ShardPublish,
            }),
            (Body::Empty, Some(sender)) => match header.kind {
                Kind::VoteRequest => self.consider_vote(sender, header),
                Kind::Vote => self.count_vote(sender, header.current_epoch),
                Kind::PauseRequest => self.begin_pause(sender),
                _ => {}
            },
        }
    }

    fn note_header(&mut self, sender: NodeKey, header: &Header) {
        let node = &mut self.table[sender];
        node.heard_ms = self.now_ms;
        node.offset = header.offset;
        self.is_unsaved |= node.foreign_offset.take_if(|it| *it != header.offset).is_some();
        node.current_epoch = node.current_epoch.max(header.current_epoch);
        node.reads_extensions |= header.marks.contains(MessageFlags::EXTENDED);
        if header.master.is_none() && header.config_epoch > node.config_epoch {
            node.config_epoch = header.config_epoch;
            self.is_unsaved = true;
        }
        if header.current_epoch > self.current_epoch {
            self.current_epoch = header.current_epoch;
            self.is_unsaved = true;
        }
        if header.marks.contains(MessageFlags::PAUSED) {
            self.note_paused_master(sender, header.offset);
        }
    }

    fn handle_gossip(
        &mut self,
        id: LinkId,
        mut sender: Option<NodeKey>,
        header: &Header,
        entries: &[GossipEntry],
        extensions: &Extensions,
    ) {
        let Some(link) = self.links.open.get(&id) else { return };
        match (link.ends, link.node) {
            (Some(ends), _) => self.note_caller(ends, sender, header),
            (None, Some(callee)) => match self.note_answer(callee, header) {
                true => sender = Some(callee),
                false => return,
            },
            (None, None) => {}
        }
        if let Some(sender) = sender {
            let no_failover = header.flags.contains(NodeFlags::NO_FAILOVER);
            self.table[sender].flags.set(NodeFlags::NO_FAILOVER, no_failover);
            self.accept_role(sender, header);
            self.handle_gossip_entries(sender, entries);
            self.accept_extensions(sender, header, extensions);
        }
        if header.kind != Kind::Pong {
            self.send_gossip(id, Kind::Pong, header.marks.contains(MessageFlags::EXTENDED));
        }
    }

    /// A node learns its own address from the connections that reach it.
    fn note_caller(
        &mut self,
        (peer, local): (IpAddr, IpAddr),
        sender: Option<NodeKey>,
        header: &Header,
    ) {
        let is_meeting = header.kind == Kind::Meet;
        if self.rules.host.is_empty() && (is_meeting || self.me().host.is_empty()) {
            let host = local.to_string();
            if self.me().host != host {
                log::info!("This node's address is {host}");
                self.me_mut().host = host;
                self.note_change();
            }
        }
        let host = if header.host.is_empty() { &peer.to_string() } else { header.host };
        match sender {
            Some(sender) => {
                self.table[sender].meet_due_ms = None;
                self.move_node(sender, host, header.ports);
            }
            None if is_meeting => self.begin_handshake(host, header.ports, false),
            None => {}
        }
    }

    /// Returns whether the link has led to the node that it was made for.
    fn note_answer(&mut self, callee: NodeKey, header: &Header) -> bool {
        if self.table[callee].is(NodeFlags::HANDSHAKE) {
            if let Some(known) = self.table.find(&header.sender) {
                let host = self.table[callee].host.clone();
                self.remove_node(callee);
                if self.table.find(&header.sender).is_some() && known != self.myself {
                    let host = if header.host.is_empty() { &host } else { header.host };
                    self.move_node(known, host, header.ports);
                    self.table[known].meet_due_ms = Some(self.now_ms);
                }
                return false;
            }
            self.table.rename(callee, header.sender);
            let node = &mut self.table[callee];
            node.flags.remove(NodeFlags::HANDSHAKE);
            node.ports.other = header.ports.other;
            self.note_header(callee, header);
            self.newcomers.push(callee);
            self.note_change();
        } else if self.table[callee].id != header.sender {
            log::info!("Another node answers at the address of {}", self.table[callee]);
            self.move_node(callee, "", Default::default());
            return false;
        }
        if header.kind == Kind::Pong {
            self.note_pong(callee);
        }
        true
    }
}
