//! Finds a cluster's masters, and keeps track of which one serves each slot.

use rondo_resp::slot::SLOT_COUNT;

use crate::error::excerpt;
use crate::stream::Connector;
use crate::{Error, Options, Result, handshake};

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
    fn parse(text: &str, options: &Options) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let host = if host.is_empty() { &options.host } else { host };
        Some(Address { host: host.into(), port: port.parse().ok()? })
    }
}

/// An error that asks for an operation to be sent again.
#[derive(Debug, PartialEq, Eq)]
pub enum Redirection {
    Moved(String),
    Ask(String),
    TryAgain,
}

impl Redirection {
    pub fn parse(error: &[u8]) -> Option<Self> {
        match Vec::from_iter(str::from_utf8(error).ok()?.split(' '))[..] {
            ["MOVED", _, address] => Some(Self::Moved(address.into())),
            ["ASK", _, address] => Some(Self::Ask(address.into())),
            ["TRYAGAIN", ..] => Some(Self::TryAgain),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct Topology {
    /// Those without slots too, since slots may come to them during a run.
    pub masters: Vec<Address>,
    /// For each slot, a place in `masters`.
    owners: Vec<u16>,
}

impl Topology {
    pub fn discover(connector: &Connector) -> Result<Self> {
        let options = connector.options;
        let (server, mut nodes) = (Address::of(options), Vec::new());
        handshake::open(connector, &server, 0, "CLUSTER NODES", |text| nodes = text.to_vec())?;
        let topology = Self::parse(&String::from_utf8_lossy(&nodes), options);
        topology.ok_or_else(|| Error::Malformed(excerpt(&nodes)))
    }

    fn parse(nodes: &str, options: &Options) -> Option<Self> {
        let mut topology = Topology { masters: Vec::new(), owners: vec![0; SLOT_COUNT] };
        for line in nodes.lines() {
            let fields: Vec<_> = line.split(' ').collect();
            let ([_, address, flags, ..], ranges) = fields.split_first_chunk::<8>()?;
            let has = |wanted| flags.split(',').any(|flag| flag == wanted);
            if !has("master") || has("fail") || has("noaddr") {
                continue;
            }
            for range in ranges.iter().filter(|range| !range.starts_with('[')) {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let owners = topology.owners.get_mut(first.parse().ok()?..=last.parse().ok()?)?;
                owners.fill(topology.masters.len().try_into().ok()?);
            }
            topology.masters.push(Address::parse(address.split('@').next()?, options)?);
        }
        (!topology.masters.is_empty()).then_some(topology)
    }

    #[inline]
    pub fn owner(&self, slot: usize) -> usize {
        self.owners[slot].into()
    }

    /// The master to send a redirected operation to.
    pub fn follow(&mut self, slot: usize, to: &Redirection, options: &Options) -> Result<usize> {
        let (Redirection::Moved(address) | Redirection::Ask(address)) = to else {
            return Ok(self.owner(slot));
        };
        let wanted = Address::parse(address, options);
        let master = self.masters.iter().position(|known| Some(known) == wanted.as_ref());
        let master = master.ok_or_else(|| Error::UnknownNode(excerpt(address.as_bytes())))?;
        if matches!(to, Redirection::Moved(_)) {
            self.owners[slot] = master as u16;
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
