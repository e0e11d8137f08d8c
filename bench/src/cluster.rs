//! Finds a cluster's masters, and keeps track of which one serves each slot.

use std::collections::BTreeMap;
use std::ops::Range;

use rondo_resp::slot::SLOT_COUNT;

use crate::error::excerpt;
use crate::scanner::Reply;
use crate::stream::Connector;
use crate::template::split_request;
use crate::{Error, Options, Result, handshake};

const ASKING: &[u8] = b"*1\r\n$6\r\nASKING\r\n";
/// An operation that is redirected more often than this counts as a wrong reply.
const HOPS_MAX: u32 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn of(options: &Options) -> Self {
        Address { host: options.host.clone(), port: options.port }
    }

    /// Reads `host:port`. A node that does not know its own address gives none.
    pub fn parse(text: &str, options: &Options) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let host = if host.is_empty() { &options.host } else { host };
        Some(Address { host: host.into(), port: port.parse().ok()? })
    }
}

/// An error that asks for an operation to be sent again.
#[derive(Debug, PartialEq, Eq)]
pub enum Redirection {
    Moved(usize, String),
    Ask(String),
    TryAgain,
    Down,
}

impl Redirection {
    pub fn parse(error: &[u8]) -> Option<Self> {
        match Vec::from_iter(str::from_utf8(error).ok()?.split(' '))[..] {
            ["MOVED", slot, address] => {
                let slot = slot.parse().ok().filter(|&slot| slot < SLOT_COUNT)?;
                Some(Self::Moved(slot, address.into()))
            }
            ["CLUSTERDOWN", "The", ..] => Some(Self::Down),
            ["ASK", _, address] => Some(Self::Ask(address.into())),
            ["TRYAGAIN", ..] => Some(Self::TryAgain),
            _ => None,
        }
    }
}

/// What it takes to send the redirected commands of an operation to another node, and no others.
pub struct ClusterRequest {
    request: Vec<u8>,
    pub slot: usize,
    hops: u32,
    /// The commands in flight.
    pub sent: Range<usize>,
    /// `ASKING` goes first, and has yet to be answered.
    pub asks: bool,
    /// Each redirected group of commands by its start, with its end.
    redirected: BTreeMap<usize, (usize, Redirection)>,
}

impl ClusterRequest {
    pub fn new(request: Vec<u8>, slot: usize, command_count: usize) -> Self {
        let (sent, redirected) = (0..command_count, BTreeMap::new());
        Self { request, slot, hops: 0, sent, asks: false, redirected }
    }

    pub fn write(&self, output: &mut Vec<u8>) {
        if self.hops == 0 {
            return output.extend_from_slice(&self.request);
        }
        if self.asks {
            output.extend_from_slice(ASKING);
        }
        for (bytes, _) in split_request(&self.request).take(self.sent.end).skip(self.sent.start) {
            output.extend_from_slice(&self.request[bytes]);
        }
    }

    /// Takes the reply to a command of `group`, and says whether that group was redirected.
    pub fn note(&mut self, reply: &Reply, group: &Range<usize>) -> bool {
        if let (Reply::Error(text), ..HOPS_MAX) = (reply, self.hops)
            && let Some(redirection) = Redirection::parse(text)
        {
            self.redirected.entry(group.start).or_insert((group.end, redirection));
        }
        self.redirected.contains_key(&group.start)
    }

    pub fn is_redirected(&self) -> bool {
        !self.redirected.is_empty()
    }

    /// Readies the first redirected group to be sent again, and gives the master to send it to.
    pub fn follow(&mut self, topology: &mut Topology, options: &Options) -> Result<usize> {
        let (start, (end, redirection)) = self.redirected.pop_first().expect("it was redirected");
        (self.sent, self.asks) = (start..end, matches!(redirection, Redirection::Ask(_)));
        self.hops += 1;
        topology.follow(self.slot, &redirection, options)
    }
}

#[derive(Clone)]
pub struct Topology {
    /// Those without slots too, since slots may come to them during a run.
    pub masters: Vec<Address>,
    /// The nodes that can still be asked once the masters are gone.
    others: Vec<Address>,
    /// For each slot, a place in `masters`.
    owners: Vec<u16>,
}

impl Topology {
    pub fn discover(connector: &Connector, node: &Address) -> Result<Self> {
        let nodes = handshake::open(connector, node, 0, &["CLUSTER", "NODES"])?.text;
        let topology = Self::parse(&nodes, connector.options);
        topology.ok_or_else(|| Error::Malformed(excerpt(nodes.as_bytes())))
    }

    /// Asks the nodes that it knows until one names masters that all hold the cluster to be up.
    pub fn rediscover(&self, connector: &Connector) -> Result<Self> {
        let is_up = |master: &Address| {
            let info = handshake::open(connector, master, 0, &["CLUSTER", "INFO"]);
            info.is_ok_and(|info| info.text.contains("cluster_state:ok"))
        };
        for node in self.masters.iter().chain(&self.others) {
            let Ok(mut found) = Self::discover(connector, node) else { continue };
            // A master that has just lost its slots may be dead without being flagged so.
            found.remove_slotless_masters_unless(is_up);
            if found.masters.iter().all(is_up) {
                return Ok(found);
            }
        }
        Err(Error::ClusterDown)
    }

    fn remove_slotless_masters_unless(&mut self, is_up: impl Fn(&Address) -> bool) {
        for place in (0..self.masters.len() as u16).rev() {
            if !self.owners.contains(&place) && !is_up(&self.masters[usize::from(place)]) {
                self.others.push(self.masters.remove(place.into()));
                self.owners.iter_mut().for_each(|owner| *owner -= u16::from(*owner > place));
            }
        }
    }

    fn parse(nodes: &str, options: &Options) -> Option<Self> {
        let mut topology =
            Topology { masters: Vec::new(), others: Vec::new(), owners: vec![0; SLOT_COUNT] };
        for line in nodes.lines() {
            let fields: Vec<_> = line.split(' ').collect();
            let ([_, address, flags, ..], ranges) = fields.split_first_chunk::<8>()?;
            let has = |wanted| flags.split(',').any(|flag| flag == wanted);
            let address = Address::parse(address.split('@').next()?, options)?;
            if has("slave") {
                topology.others.push(address);
                continue;
            }
            if !has("master") || has("fail") || has("noaddr") {
                continue;
            }
            for range in ranges.iter().filter(|range| !range.starts_with('[')) {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let owners = topology.owners.get_mut(first.parse().ok()?..=last.parse().ok()?)?;
                owners.fill(topology.masters.len().try_into().ok()?);
            }
            topology.masters.push(address);
        }
        (!topology.masters.is_empty()).then_some(topology)
    }

    #[inline]
    pub fn owner(&self, slot: usize) -> usize {
        self.owners[slot].into()
    }

    /// The master to send a redirected operation to.
    pub fn follow(&mut self, slot: usize, to: &Redirection, options: &Options) -> Result<usize> {
        let address = match to {
            Redirection::Moved(_, address) | Redirection::Ask(address) => address,
            Redirection::TryAgain => return Ok(self.owner(slot)),
            Redirection::Down => return Err(Error::ClusterDown),
        };
        let wanted = Address::parse(address, options);
        let master = self.masters.iter().position(|known| Some(known) == wanted.as_ref());
        let master = master.ok_or_else(|| Error::UnknownNode(excerpt(address.as_bytes())))?;
        if let Redirection::Moved(moved, _) = to {
            self.owners[*moved] = master as u16;
        }
        Ok(master)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_live_masters_and_follows_only_moved_for_good() {
        let nodes = "a :7000@17000 myself,master - 0 0 1 connected 0-9 [5->-b]\n\
                     b ::1:7001@17001,name master - 0 0 2 connected 10 12-16383\n\
                     c 127.0.0.1:7002@17002 slave a 0 0 1 connected\n\
                     d 127.0.0.1:7003@17003 master,fail - 0 0 3 disconnected\n";
        let options = Options::default();
        let mut topology = Topology::parse(nodes, &options).unwrap();
        let hosts = Vec::from_iter(topology.masters.iter().map(|master| &master.host));
        assert_eq!(hosts, ["127.0.0.1", "::1"]);
        for (error, owner) in [("ASK 5 ::1:7001", 0), ("MOVED 5 ::1:7001", 1)] {
            let redirection = Redirection::parse(error.as_bytes()).unwrap();
            assert_eq!(topology.follow(5, &redirection, &options).unwrap(), 1);
            assert_eq!([5, 9, 10].map(|slot| topology.owner(slot)), [owner, 0, 1]);
        }
        assert!(topology.follow(5, &Redirection::Ask(":7002".into()), &options).is_err());
        assert!(Topology::parse("a :1@2 master - 0 0 1 connected 0-16384", &options).is_none());
    }
}
