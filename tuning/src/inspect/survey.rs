//! Finds the nodes of a cluster, reads each, and adds their figures up.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::connection::{Access, Connection, string};
use super::keys::{BigKey, Usage};
use super::node::{DECLARED_FIELDS, Node, Reader};
use crate::curve::Curve;
use crate::experiment::split_address;
use crate::units::printable;

/// Opens another connection to the node that is being read.
type Connect<'a> = &'a dyn Fn() -> Result<Connection>;

pub struct Survey {
    /// There is at least one.
    pub nodes: Vec<Node>,
    /// Each node that could not be read, with the cause.
    pub unread: Vec<String>,
}

impl Survey {
    /// `read_more` is given each node once its `INFO` and its curve are read.
    pub fn take(
        address: &str,
        access: &Access,
        read_more: impl Fn(&mut Node, &mut Reader, Connect) -> Result<()>,
    ) -> Result<Self> {
        let read = |address: &str| {
            let (host, port) = split_address(address)
                .context("an address is a host and a port, such as 127.0.0.1:6379")?;
            let connect = || access.connect(host, port);
            let mut reader = Reader { connection: connect()?, gaps: Vec::new() };
            let mut node = Node::read(&mut reader, printable(address.as_bytes()))?;
            let mut others = Vec::new();
            if node.info.text("cluster_enabled") == Some("1") {
                node.holds_data = node.info.text("role") == Some("master");
                let table = reader.ask("CLUSTER NODES")?;
                let table = table.with_context(|| reader.gaps.join("; "))?;
                others = other_nodes(&String::from_utf8_lossy(string(&table)));
            }
            read_more(&mut node, &mut reader, &connect)?;
            anyhow::Ok((Node { gaps: reader.gaps, ..node }, others))
        };
        let failure = |address: &str| format!("cannot read {}", printable(address.as_bytes()));
        let (first, others) = read(address).with_context(|| failure(address))?;
        let mut survey = Self { nodes: vec![first], unread: Vec::new() };
        for address in others {
            match read(&address).with_context(|| failure(&address)) {
                Ok((node, _)) => survey.nodes.push(node),
                Err(error) => survey.unread.push(format!("{error:#}")),
            }
        }
        survey.nodes.sort_by_key(|node| (!node.holds_data, node.address.clone()));
        Ok(survey)
    }

    pub fn masters(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.holds_data)
    }

    pub fn total(&self, figure: impl Fn(&Node) -> f64) -> f64 {
        self.masters().fold(0.0, |sum, node| sum + figure(node))
    }

    /// The share of all reads that hit, since the counters were last reset.
    pub fn hit_rate(&self) -> Option<f64> {
        let rate = self.total(|node| node.number("keyspace_hits")) / self.total(Node::reads);
        rate.is_finite().then_some(rate)
    }

    /// The sum of the masters' limits, if each has one.
    pub fn limit_bytes(&self) -> Option<f64> {
        let limits = self.masters().map(|node| node.info.number("maxmemory").filter(|&n| n > 0.0));
        limits.sum::<Option<f64>>().filter(|&sum| sum > 0.0)
    }

    /// The curve of all masters together, or why there is none.
    pub fn curve(&self) -> Result<Curve, String> {
        let mut curves = Vec::new();
        for node in self.masters() {
            let address = &node.address;
            match &node.curve {
                Some(curve) => curves.push((curve, node.reads())),
                None if !node.is_rondo() => {
                    let version = printable(node.info.version().as_bytes());
                    return Err(format!("{version} keeps no hit-rate curve. Only Rondo does"));
                }
                None if node.gaps.iter().any(|gap| gap.starts_with("MEMORY CURVE")) => {
                    return Err(format!("{address} refused MEMORY CURVE"));
                }
                None => return Err(format!("{address} has had too few reads for a curve")),
            }
        }
        Curve::sum(&curves).ok_or_else(|| "No master was read".into())
    }

    /// The largest comes first.
    pub fn prefixes(&self) -> Vec<(&[u8], Usage)> {
        let mut sums = BTreeMap::<&[u8], Usage>::new();
        for (prefix, usage) in self.masters().flat_map(|node| &node.keys.prefixes) {
            sums.entry(prefix).or_default().add(*usage);
        }
        let mut prefixes = Vec::from_iter(sums);
        prefixes.sort_by(|one, other| other.1.bytes.total_cmp(&one.1.bytes));
        prefixes
    }

    pub fn declared_prefixes(&self) -> BTreeMap<&[u8], [f64; DECLARED_FIELDS.len()]> {
        let mut sums = BTreeMap::<&[u8], [f64; DECLARED_FIELDS.len()]>::new();
        for (prefix, figures) in self.masters().flat_map(|node| &node.declared) {
            let sum = sums.entry(prefix).or_default();
            sum.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += figure);
        }
        sums
    }

    /// The largest comes first.
    pub fn big_keys(&self) -> Vec<(&Node, &BigKey)> {
        let keys = self.masters().flat_map(|node| node.keys.big.iter().map(move |key| (node, key)));
        let mut keys = Vec::from_iter(keys);
        keys.sort_by(|one, other| other.1.bytes.total_cmp(&one.1.bytes));
        keys
    }

    /// The calls and the microseconds of each command on all nodes. The costliest comes first.
    pub fn commands(&self) -> Vec<(&str, [f64; 2])> {
        let mut sums = BTreeMap::<&str, [f64; 2]>::new();
        for Node { info, .. } in &self.nodes {
            for name in info.names_after("cmdstat_") {
                let part = |part| info.part(&format!("cmdstat_{name}"), part).unwrap_or(0.0);
                let sum = sums.entry(name).or_default();
                *sum = [sum[0] + part("calls"), sum[1] + part("usec")];
            }
        }
        let mut commands = Vec::from_iter(sums.into_iter().filter(|(_, [calls, _])| *calls > 0.0));
        commands.sort_by(|one, other| other.1[1].total_cmp(&one.1[1]));
        commands
    }
}

/// The addresses in the text of `CLUSTER NODES`, but for the node's own.
fn other_nodes(table: &str) -> Vec<String> {
    let address = |line: &str| {
        let [_, endpoint, flags, ..] = Vec::from_iter(line.split(' '))[..] else { return None };
        if flags.split(',').any(|flag| ["myself", "handshake"].contains(&flag)) {
            return None;
        }
        let (ip, port) = endpoint.split('@').next()?.rsplit_once(':')?;
        let hostname = endpoint.split(',').nth(1).filter(|name| !name.is_empty());
        Some(format!("{}:{port}", hostname.unwrap_or(ip)))
    };
    table.lines().filter_map(address).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_other_nodes_by_name_or_by_address() {
        let table = "a 10.0.0.1:1@2 myself,master - 0\nb ::1:3@4, slave a 0\n\
                     c 10.0.0.3:5@6,cache-3,shard-id=x master,fail - 0\nd 10.0.0.4:7@8 handshake -";
        assert_eq!(other_nodes(table), ["::1:3", "cache-3:5"]);
    }
}
