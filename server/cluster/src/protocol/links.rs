//! Connections. A node pings each peer on a link of its own making, and answers on the peer's.

use std::mem;
use std::net::IpAddr;

use foldhash::HashMap;
use rondo_resp::Chunk;

use super::{Bus, LinkAction, NodeKey};
use crate::packet::{Kind, Malformed, Packet, Prefix};

/// Ids are never reused, so a late event for a closed link cannot be taken for another's.
pub type LinkId = u64;

pub struct Link {
    /// For an inbound link it is known from the first packet of a known node.
    pub node: Option<NodeKey>,
    pub created_ms: u64,
    pub unsent_bytes: usize,
    /// The peer's address and this node's, if the peer has connected.
    pub(super) ends: Option<(IpAddr, IpAddr)>,
    pub(super) has_spoken: bool,
    /// The beginning of a packet.
    input: Vec<u8>,
}

impl Link {
    pub fn is_inbound(&self) -> bool {
        self.ends.is_some()
    }
}

#[derive(Default)]
pub(super) struct Links {
    pub open: HashMap<LinkId, Link>,
    /// Inbound links that may not have sent a packet yet.
    unheard: Vec<LinkId>,
    last_id: LinkId,
}

impl Bus {
    pub fn accepted(&mut self, peer: IpAddr, local: IpAddr) -> LinkId {
        let link = self.add_link(None, Some((peer, local)));
        self.links.unheard.push(link);
        link
    }

    pub fn received(&mut self, id: LinkId, bytes: &[u8]) {
        let Some(link) = self.links.open.get_mut(&id) else { return };
        let mut input = mem::take(&mut link.input);
        let is_continued = !input.is_empty();
        if is_continued {
            input.extend_from_slice(bytes);
        }
        let all = if is_continued { &input } else { bytes };
        match self.read_packets(id, all) {
            Ok(used_bytes) => {
                let is_same = is_continued && used_bytes == 0;
                let rest = if is_same { input } else { all[used_bytes..].to_vec() };
                if let Some(link) = self.links.open.get_mut(&id) {
                    link.input = rest;
                }
            }
            Err(fault) => {
                log::warn!("Closing a link of the cluster bus for a bad packet: {fault}");
                self.close(id);
            }
        }
    }

    pub fn sent(&mut self, id: LinkId, byte_count: usize) {
        if let Some(link) = self.links.open.get_mut(&id) {
            link.unsent_bytes = link.unsent_bytes.saturating_sub(byte_count);
        }
    }

    /// Also for a link that has broken, or could not be made.
    pub fn close(&mut self, id: LinkId) {
        let Some(link) = self.links.open.remove(&id) else { return };
        if let Some(key) = link.node {
            let node = &mut self.table[key];
            *if link.is_inbound() { &mut node.inbound } else { &mut node.outbound } = None;
        }
        self.output.actions.push(LinkAction::Close(id));
    }

    /// The links to and from known nodes.
    pub fn links(&self) -> impl Iterator<Item = &Link> {
        let ids = self.table.iter().flat_map(|(_, node)| [node.outbound, node.inbound]);
        ids.filter_map(|id| self.links.open.get(&id?))
    }

    pub(super) fn outbound_link(&self, key: NodeKey) -> Option<&Link> {
        self.links.open.get(&self.table[key].outbound?)
    }

    pub(super) fn connect(&mut self, key: NodeKey) {
        let link = self.add_link(Some(key), None);
        let node = &mut self.table[key];
        node.outbound = Some(link);
        let (host, port) = (node.host.clone(), node.ports.bus);
        self.output.actions.push(LinkAction::Connect { link, host, port });
        self.ping(key);
    }

    pub(super) fn disconnect(&mut self, key: NodeKey) {
        self.table[key].outbound.into_iter().for_each(|link| self.close(link));
    }

    /// The links share each published message, so the longest queue tells the memory that all of
    /// them take.
    pub fn link_bytes(&self) -> usize {
        let links = || self.links.open.values();
        let own_bytes: usize = links().map(|link| size_of::<Link>() + link.input.capacity()).sum();
        own_bytes + links().map(|link| link.unsent_bytes).max().unwrap_or(0)
    }

    /// A node has one inbound link, so an older one is a leftover.
    pub(super) fn bind_inbound(&mut self, id: LinkId, key: NodeKey) {
        if let Some(link) = self.links.open.get_mut(&id).filter(|link| link.node.is_none()) {
            link.node = Some(key);
            self.table[key].inbound.into_iter().for_each(|old| self.close(old));
            self.table[key].inbound = Some(id);
        }
    }

    /// The limit is checked first, so that one message may be larger than it.
    pub(super) fn queue(&mut self, id: LinkId, kind: Kind, packet: &Chunk) {
        let Some(link) = self.links.open.get_mut(&id) else { return };
        if link.unsent_bytes > self.rules.backlog_limit_bytes {
            log::warn!("Closing a link of the cluster bus with {} bytes unsent", link.unsent_bytes);
            self.counts.overflows += 1;
            return self.close(id);
        }
        link.unsent_bytes += packet.len();
        self.counts.sent[kind as usize] += 1;
        self.output.actions.push(LinkAction::Send(id, packet.clone()));
    }

    /// Closes inbound links that have sent nothing. A real node pings as soon as it has connected.
    pub(super) fn close_mute_links(&mut self) {
        for id in mem::take(&mut self.links.unheard) {
            match self.links.open.get(&id).filter(|link| !link.has_spoken) {
                Some(link) if self.since(link.created_ms) > self.rules.handshake_timeout_ms() => {
                    self.close(id);
                }
                Some(_) => self.links.unheard.push(id),
                None => {}
            }
        }
    }

    fn add_link(&mut self, node: Option<NodeKey>, ends: Option<(IpAddr, IpAddr)>) -> LinkId {
        let (created_ms, input) = (self.now_ms, Vec::new());
        let link = Link { node, created_ms, unsent_bytes: 0, ends, has_spoken: false, input };
        self.links.last_id += 1;
        self.links.open.insert(self.links.last_id, link);
        self.links.last_id
    }

    /// Returns how many bytes the whole packets took.
    fn read_packets(&mut self, id: LinkId, all: &[u8]) -> Result<usize, Malformed> {
        let mut rest = all;
        while let Some(prefix) = Prefix::read(rest)? {
            if prefix.is_bulky() && self.table.find(&prefix.sender).is_none() {
                return Err(Malformed::Length);
            }
            let Some(link) = self.links.open.get_mut(&id) else { break };
            let Some(bytes) = rest.split_off(..prefix.len) else { break };
            link.has_spoken = true;
            if let Some(packet) = Packet::decode(bytes)? {
                self.handle(id, &packet);
            }
        }
        Ok(all.len() - rest.len())
    }
}
