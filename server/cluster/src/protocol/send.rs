//! Builds packets, and queues them for one node or for many.

use rondo_resp::Chunk;

use super::{Bus, LinkId, Node, NodeKey};
use crate::packet::{Body, Header, Kind, MessageFlags, NodeFlags, Packet};

impl Bus {
    /// Passes on what a client has published: to all nodes, or to those of this shard.
    pub fn publish(&mut self, channel: &[u8], payload: &[u8], is_sharded: bool) {
        let body = Body::Message { channel, payload };
        if is_sharded {
            let shard_master = self.master_or_self(self.myself);
            let shard =
                self.peers(|key, node| key == shard_master || node.master == Some(shard_master));
            self.send(&shard, Kind::ShardPublish, body);
        } else {
            self.broadcast(Kind::Publish, body);
        }
    }

    /// The nodes that are wanted, of those that have a name and a link.
    pub(super) fn peers(&self, is_wanted: impl Fn(NodeKey, &Node) -> bool) -> Vec<NodeKey> {
        let is_reached = |node: &Node| node.outbound.is_some() && !node.is(NodeFlags::HANDSHAKE);
        let all = self.table.iter().filter(|(key, node)| is_reached(node) && is_wanted(*key, node));
        all.map(|(key, _)| key).collect()
    }

    pub(super) fn broadcast(&mut self, kind: Kind, body: Body) {
        self.send(&self.peers(|_, _| true), kind, body);
    }

    pub(super) fn send(&mut self, nodes: &[NodeKey], kind: Kind, body: Body) {
        if nodes.is_empty() {
            return;
        }
        self.table.cache_slots_of(self.master_or_self(self.myself));
        let packet = self.encode(kind, body);
        self.queue_for(nodes, kind, &packet);
    }

    fn queue_for(&mut self, nodes: &[NodeKey], kind: Kind, packet: &Chunk) {
        for &key in nodes {
            self.table[key].outbound.into_iter().for_each(|link| self.queue(link, kind, packet));
        }
    }

    /// Redis before 7.0 drops a packet with extensions, so they go only to who reads them.
    pub(super) fn send_gossip(&mut self, link: LinkId, kind: Kind, is_extended: bool) {
        self.table.cache_slots_of(self.master_or_self(self.myself));
        let subjects = self.choose_subjects();
        let packet = self.encode(kind, self.gossip_about(&subjects, is_extended));
        self.queue(link, kind, &packet);
    }

    pub(super) fn ping(&mut self, key: NodeKey) {
        let (now_ms, node) = (self.now_ms, &mut self.table[key]);
        let Some(link) = node.outbound else { return };
        if node.ping_sent_ms == 0 {
            node.ping_sent_ms = now_ms;
        }
        let is_due = node.meet_due_ms.is_some_and(|due_ms| due_ms <= now_ms);
        let is_meeting = is_due || node.meet_due_ms.is_some() && node.is(NodeFlags::HANDSHAKE);
        if is_meeting {
            node.meet_due_ms = Some(now_ms.saturating_add(self.rules.handshake_timeout_ms()));
        }
        let is_extended = node.reads_extensions;
        self.send_gossip(link, if is_meeting { Kind::Meet } else { Kind::Ping }, is_extended);
    }

    /// Tells these nodes how things stand, with a pong that they have not asked for.
    pub(super) fn inform(&mut self, is_wanted: impl Fn(NodeKey, &Node) -> bool) {
        for key in self.peers(is_wanted) {
            if let Node { outbound: Some(link), reads_extensions, .. } = self.table[key] {
                self.send_gossip(link, Kind::Pong, reads_extensions);
            }
        }
    }

    /// One pong for all of `recipients`, which is told of these nodes in place of random ones.
    pub(super) fn tell_of(&mut self, recipients: &[NodeKey], subjects: &[NodeKey]) {
        for is_extended in [false, true] {
            let is_reader = |key: &NodeKey| self.table[*key].reads_extensions == is_extended;
            let readers = Vec::from_iter(recipients.iter().copied().filter(is_reader));
            let packet = self.encode(Kind::Pong, self.gossip_about(subjects, is_extended));
            self.queue_for(&readers, Kind::Pong, &packet);
        }
    }

    pub(super) fn inform_all(&mut self) {
        self.owes_broadcast = false;
        self.inform(|_, _| true);
    }

    fn encode(&self, kind: Kind, body: Body) -> Chunk {
        let (me, shard_master, final_offset) =
            (self.me(), self.master_or_self(self.myself), self.final_offset());
        let mut marks = MessageFlags::EXTENDED;
        marks.set(MessageFlags::PAUSED, final_offset.is_some());
        marks.set(MessageFlags::FORCED, kind == Kind::VoteRequest && self.may_take_over());
        let header = Header {
            kind,
            sender: me.id,
            master: self.my_master().map(|master| master.id),
            current_epoch: self.current_epoch,
            config_epoch: self.table[shard_master].config_epoch,
            slots: self.claimed_slots(shard_master),
            offset: final_offset.unwrap_or(self.progress.offset),
            host: &self.rules.host,
            ports: me.ports,
            flags: me.flags,
            is_down: !self.is_up(),
            marks,
        };
        Chunk::new(Packet { header, body }.encode())
    }
}
