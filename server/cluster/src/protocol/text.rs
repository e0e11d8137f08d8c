//! A node as a line of `CLUSTER NODES` or of `nodes.conf`.

use std::fmt::{self, Write};
use std::ops::RangeInclusive;

use super::{Bus, NodeKey, OpenSlot};
use crate::packet::NodeFlags;

pub(super) const FLAG_NAMES: [(NodeFlags, &str); 8] = [
    (NodeFlags::MYSELF, "myself"),
    (NodeFlags::MASTER, "master"),
    (NodeFlags::REPLICA, "slave"),
    (NodeFlags::SUSPECTED, "fail?"),
    (NodeFlags::FAILED, "fail"),
    (NodeFlags::HANDSHAKE, "handshake"),
    (NodeFlags::NO_ADDRESS, "noaddr"),
    (NodeFlags::NO_FAILOVER, "nofailover"),
];

#[derive(Clone, Copy)]
enum Target {
    Client { uses_tls: bool },
    File,
}

impl Bus {
    /// A line for each of these nodes, with the ports of the client's kind.
    pub fn describe(&self, keys: &[NodeKey], uses_tls: bool) -> String {
        self.lines(keys, Target::Client { uses_tls })
    }

    pub fn file_text(&self) -> String {
        let keys = self.table.keys_where(|node| !node.is(NodeFlags::HANDSHAKE));
        let (current, last_vote) = (self.current_epoch, self.last_vote_epoch);
        // Redis and Valkey skip a variable that they do not know, but refuse such a field of a node.
        let nodes = keys.iter().map(|&key| &self.table[key]);
        let offsets = String::from_iter(nodes.filter_map(|node| {
            Some(format!(" foreignOffset {}:{}", node.id, node.foreign_offset?))
        }));
        self.lines(&keys, Target::File)
            + &format!("vars currentEpoch {current} lastVoteEpoch {last_vote}{offsets}\n")
    }

    pub(super) fn is_connected(&self, key: NodeKey) -> bool {
        key == self.myself || self.outbound_link(key).is_some_and(|link| link.has_spoken)
    }

    fn lines(&self, keys: &[NodeKey], target: Target) -> String {
        let (mut text, runs) = (String::new(), self.table.runs_by_owner());
        for &key in keys {
            let runs = runs.get(&key).map_or(&[][..], Vec::as_slice);
            self.write_line(&mut text, key, runs, target).expect("a string takes any text");
        }
        text
    }

    fn write_line(
        &self,
        text: &mut String,
        key: NodeKey,
        runs: &[RangeInclusive<usize>],
        target: Target,
    ) -> fmt::Result {
        let node = &self.table[key];
        let port = match target {
            Target::Client { uses_tls } => self.rules.port_of(node, uses_tls),
            Target::File => node.ports.main,
        };
        write!(text, "{} {}:{port}@{}", node.id, node.host, node.ports.bus)?;
        if let Target::File = target {
            let other = if self.rules.uses_tls { "tcp" } else { "tls" };
            write!(text, ",{},{other}-port={}", node.hostname, node.ports.other)?;
            if !node.human_name.is_empty() {
                write!(text, ",nodename={}", node.human_name)?;
            }
            write!(text, ",shard-id={}", node.shard)?;
        } else if !node.hostname.is_empty() {
            write!(text, ",{}", node.hostname)?;
        }

        let names = FLAG_NAMES.iter().filter(|(flag, _)| node.is(*flag)).map(|(_, name)| *name);
        let flags = Vec::from_iter(names).join(",");
        write!(text, " {} ", if flags.is_empty() { "noflags" } else { &flags })?;
        match node.master {
            Some(master) => write!(text, "{}", self.table[master].id)?,
            None => text.push('-'),
        }
        let link = if self.is_connected(key) { "connected" } else { "disconnected" };
        let (ping_ms, pong_ms) = (node.ping_sent_ms, node.pong_received_ms);
        write!(text, " {ping_ms} {pong_ms} {} {link}", self.epoch_of(key))?;

        for run in runs {
            match (run.start(), run.end()) {
                (first, last) if first == last => write!(text, " {first}")?,
                (first, last) => write!(text, " {first}-{last}")?,
            }
        }
        for (slot, open) in self.table.moves.iter().filter(|_| key == self.myself) {
            match *open {
                OpenSlot::To(peer) => write!(text, " [{slot}->-{}]", self.table[peer].id)?,
                OpenSlot::From(peer) => write!(text, " [{slot}-<-{}]", self.table[peer].id)?,
            }
        }
        writeln!(text)
    }
}
