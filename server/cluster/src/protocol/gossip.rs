//! Who is in the cluster, and where: meeting, gossip and forgetting.

use super::{Bus, Node, NodeKey};
use crate::Id;
use crate::packet::{Body, Extensions, GossipEntry, Header, MessageFlags, NodeFlags, Ports};

const BAN_MS: u64 = 60_000;
/// Each ping lists the bans, and a peer can add to them.
const MOST_BANS: usize = 4096;
const LEAST_GOSSIP_ENTRIES: usize = 3;
/// How far ahead another node's clock may be for its word on a pong to be taken.
const CLOCK_SLACK_MS: u64 = 500;
const UNFIT: NodeFlags = NodeFlags::MYSELF.union(NodeFlags::HANDSHAKE).union(NodeFlags::NO_ADDRESS);

impl Bus {
    /// A tenth of the nodes, so that each is named often within the timeout, and all suspects.
    pub(super) fn choose_subjects(&mut self) -> Vec<NodeKey> {
        let count = (self.table.count() / 10).max(LEAST_GOSSIP_ENTRIES);
        let mut subjects = self.table.sample(&mut self.rng, count, |_, node| {
            !node.is(UNFIT | NodeFlags::SUSPECTED) && (node.outbound.is_some() || node.is_voter())
        });
        let is_named = |node: &Node| node.is(NodeFlags::SUSPECTED) && !node.is(UNFIT);
        subjects.extend(self.suspects.iter().filter(|&&key| is_named(&self.table[key])));
        subjects
    }

    /// Tells a node that has just been met of all others, and them of it. In a small cluster, where
    /// a ping has three gossip entries, gossip would take many seconds.
    pub(super) fn introduce_newcomers(&mut self) {
        let newcomers = std::mem::take(&mut self.newcomers);
        if !newcomers.is_empty() {
            let all = self.table.keys_where(|node| !node.is(UNFIT));
            let others = self.peers(|key, _| !newcomers.contains(&key));
            for (recipients, subjects) in [(&newcomers, &all), (&others, &newcomers)] {
                self.tell_of(recipients, subjects);
            }
        }
    }

    pub(super) fn gossip_about(&self, subjects: &[NodeKey], is_extended: bool) -> Body<'_> {
        let entries = subjects.iter().map(|&key| &self.table[key]).map(|node| GossipEntry {
            id: node.id,
            ping_sent_s: (node.ping_sent_ms / 1000) as u32,
            pong_received_s: (node.pong_received_ms / 1000) as u32,
            host: &node.host,
            ports: node.ports,
            flags: node.flags,
        });
        let seconds_left = |until_ms: &u64| until_ms.saturating_sub(self.now_ms) / 1000;
        let bans = self.banned.iter().map(|(id, until_ms)| (*id, seconds_left(until_ms)));
        let extensions = is_extended.then(|| Extensions {
            hostname: &self.me().hostname,
            human_name: &self.me().human_name,
            forgotten: bans.filter(|(_, seconds)| *seconds > 0).collect(),
            shard: Some(self.me().shard),
        });
        Body::Gossip(entries.collect(), extensions.unwrap_or_default())
    }

    /// Only a known sender can introduce nodes, or two clusters could merge by accident.
    pub(super) fn handle_gossip_entries(&mut self, sender: NodeKey, entries: &[GossipEntry]) {
        for entry in entries {
            let has_address =
                !entry.flags.contains(NodeFlags::NO_ADDRESS) && !entry.host.is_empty();
            match self.table.find(&entry.id) {
                Some(key) if key == self.myself => {}
                Some(key) => self.handle_gossip_entry(key, sender, entry, has_address),
                None if has_address && !self.banned.contains_key(&entry.id) => {
                    let role = entry.flags & (NodeFlags::MASTER | NodeFlags::REPLICA);
                    self.add_node(entry.id, role, entry.host, entry.ports);
                }
                None => {}
            }
        }
    }

    fn handle_gossip_entry(
        &mut self,
        key: NodeKey,
        sender: NodeKey,
        entry: &GossipEntry,
        has_address: bool,
    ) {
        let is_doubted = entry.flags.intersects(NodeFlags::SUSPECTED | NodeFlags::FAILED);
        self.note_report(key, sender, is_doubted);
        if is_doubted {
            return;
        }
        // Another node's recent pong saves a ping, which keeps a large cluster's traffic down.
        let (node, pong_ms) = (&mut self.table[key], u64::from(entry.pong_received_s) * 1000);
        if node.ping_sent_ms == 0
            && node.reports.is_empty()
            && pong_ms <= self.now_ms + CLOCK_SLACK_MS
        {
            node.pong_received_ms = node.pong_received_ms.max(pong_ms);
        }
        if node.is_in_doubt() && has_address {
            self.move_node(key, entry.host, entry.ports);
        }
    }

    pub(super) fn accept_extensions(
        &mut self,
        sender: NodeKey,
        header: &Header,
        news: &Extensions,
    ) {
        // A node that has yet to learn that this one reads extensions leaves them all out.
        let is_withheld = *news == Extensions::default();
        if is_withheld && header.marks.contains(MessageFlags::EXTENDED) {
            return;
        }
        let node = &mut self.table[sender];
        if node.hostname != news.hostname || node.human_name != news.human_name {
            (node.hostname, node.human_name) = (news.hostname.into(), news.human_name.into());
            self.note_change();
        }
        if let Some(shard) = news.shard.filter(|_| self.table[sender].master.is_none()) {
            self.set_shard(sender, shard);
        }
        for (id, seconds) in &news.forgotten {
            let is_needed = |key| key == self.myself || key == self.master_or_self(self.myself);
            if let Some(key) = self.table.find(id).filter(|&key| !is_needed(key)) {
                self.ban(key, seconds.saturating_mul(1000).min(BAN_MS));
            }
        }
    }

    /// With `introduces`, the other node is asked to add this one too.
    pub(super) fn begin_handshake(&mut self, host: &str, ports: Ports, introduces: bool) {
        let is_same = |node: &Node| node.host == host && node.ports.bus == ports.bus;
        let begun = self.table.keys_where(|node| node.is(NodeFlags::HANDSHAKE) && is_same(node));
        let placeholder = Id::random(&mut self.rng);
        let key = (begun.first().copied())
            .or_else(|| self.add_node(placeholder, NodeFlags::HANDSHAKE, host, ports));
        if let Some(key) = key.filter(|_| introduces) {
            self.table[key].meet_due_ms = Some(self.now_ms);
        }
    }

    pub(super) fn add_node(
        &mut self,
        id: Id,
        flags: NodeFlags,
        host: &str,
        ports: Ports,
    ) -> Option<NodeKey> {
        let node = Node::new(id, Id::random(&mut self.rng), flags, self.now_ms);
        if !node.is(NodeFlags::HANDSHAKE) {
            self.note_change();
        }
        self.table.insert(Node { host: host.to_owned(), ports, ..node })
    }

    /// An empty host means that the address is not known.
    pub(super) fn move_node(&mut self, key: NodeKey, host: &str, ports: Ports) {
        let node = &mut self.table[key];
        if node.host != host || node.ports != ports {
            (node.host, node.ports) = (host.to_owned(), ports);
            node.flags.set(NodeFlags::NO_ADDRESS, host.is_empty());
            log::info!("The address of node {} is now {host}:{}", node.id, ports.main);
            self.disconnect(key);
            self.note_change();
        }
    }

    pub(super) fn forget_node(&mut self, key: NodeKey) {
        self.ban(key, BAN_MS);
        self.owes_broadcast = true;
    }

    pub(super) fn remove_node(&mut self, key: NodeKey) {
        let node = &self.table[key];
        let (links, is_named) = ([node.outbound, node.inbound], !node.is(NodeFlags::HANDSHAKE));
        links.into_iter().flatten().for_each(|link| self.close(link));
        self.suspects.retain(|&suspect| suspect != key);
        self.newcomers.retain(|&newcomer| newcomer != key);
        self.table.remove(key);
        if is_named {
            self.note_change();
        }
    }

    fn ban(&mut self, key: NodeKey, span_ms: u64) {
        if self.banned.len() < MOST_BANS {
            self.banned.insert(self.table[key].id, self.now_ms + span_ms);
        }
        self.remove_node(key);
    }
}
