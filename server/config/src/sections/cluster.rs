//! The settings of cluster mode, and the forms that they are written in.

use std::net::IpAddr;
use std::path::PathBuf;

use crate::SlotMetrics;
use crate::format::Memory;
use crate::prelude::*;

/// A bus packet has room for this many bytes and a terminating zero.
const HOSTNAME_MAX_BYTES: usize = 255;
const ADDRESS_MAX_BYTES: usize = 45;

/// How redirections and `CLUSTER SLOTS` name a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndpointType {
    Ip,
    Hostname,
    /// Only the port is given, so the client keeps the host that it already uses.
    Unknown,
}

/// The `cluster-*` directives. An empty or zero `announced_*` field announces the real value.
#[derive(Clone, Debug, PartialEq, Eq, SmartDefault)]
pub struct ClusterConfig {
    pub is_enabled: bool,
    #[default("nodes.conf")]
    pub file: PathBuf,
    pub bus_port: u16,
    pub uses_tls: bool,
    pub slot_metrics: SlotMetrics,
    #[default(15_000)]
    pub node_timeout_ms: u64,
    pub announced_ip: String,
    pub announced_port: u16,
    pub announced_tls_port: u16,
    pub announced_bus_port: u16,
    pub announced_hostname: String,
    pub announced_name: String,
    #[default(EndpointType::Ip)]
    pub endpoint_type: EndpointType,
    #[default(true)]
    pub requires_full_coverage: bool,
    pub allows_reads_when_down: bool,
    #[default(true)]
    pub allows_shard_channels_when_down: bool,
    #[default(true)]
    pub allows_replica_migration: bool,
    #[default(1)]
    pub migration_barrier: usize,
    #[default(10)]
    pub replica_validity_factor: u64,
    pub forbids_failover: bool,
    pub link_buffer_limit_bytes: usize,
    #[default(1000)]
    pub migration_log_len: usize,
    /// `None` pauses whatever is still unsent.
    #[default(Some(0))]
    pub migration_backlog_bytes: Option<usize>,
    #[default(10_000)]
    pub migration_pause_timeout_ms: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("replicaof directive not allowed in cluster mode")]
pub struct ReplicaInCluster;

impl Config {
    /// Whether protected mode keeps other hosts out, as clients and on the bus.
    pub fn is_protected(&self) -> bool {
        self.protected_mode && self.users.default_user().takes_any_password()
    }

    /// The server's mode, as `INFO` and `HELLO` name it.
    pub fn mode(&self) -> &'static str {
        if self.cluster.is_enabled { "cluster" } else { "standalone" }
    }

    /// Fits the other directives to cluster mode, once all are read.
    pub fn settle_cluster(&mut self) -> Result<(), ReplicaInCluster> {
        if self.cluster.is_enabled {
            self.databases = 1;
            self.replication.master.is_none().then_some(()).ok_or(ReplicaInCluster)?;
        }
        Ok(())
    }
}

/// The formats of `cluster-announce-*`. They refuse whatever is a separator in `nodes.conf`.
pub enum Announced {
    Hostname,
    /// An IP address, or a short host name.
    Address,
    Name,
}

impl Format<String> for Announced {
    fn parse(&self, text: &[u8], setting: &mut String) -> Result<(), ValueError> {
        let text = String::from_utf8_lossy(text);
        let is_hostname =
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        let is_plain =
            |c: char| c.is_ascii_graphic() && !"!#$%&()*+:;<>?@[]^{|}~,=\"'\\".contains(c);
        match self {
            Announced::Address if text.len() > ADDRESS_MAX_BYTES => Err(ValueError::LongAddress),
            Announced::Address if text.parse::<IpAddr>().is_ok() => Ok(()),
            _ if text.len() > HOSTNAME_MAX_BYTES => Err(ValueError::LongHostname),
            Announced::Name => text.chars().all(is_plain).then_some(()).ok_or(ValueError::NodeName),
            _ => is_hostname.then_some(()).ok_or(ValueError::Hostname),
        }?;
        *setting = text.into();
        Ok(())
    }

    fn print(&self, setting: &String) -> String {
        setting.clone()
    }
}

/// A number of bytes, or -1 for no bound.
pub struct BytesOrUnbounded;

impl Format<Option<usize>> for BytesOrUnbounded {
    fn parse(&self, text: &[u8], setting: &mut Option<usize>) -> Result<(), ValueError> {
        let mut bytes = 0;
        let parsed = (text != b"-1").then(|| Memory { least: 0 }.parse(text, &mut bytes));
        *setting = parsed.transpose()?.map(|()| bytes);
        Ok(())
    }

    fn print(&self, setting: &Option<usize>) -> String {
        setting.map_or("-1".to_owned(), |bytes| bytes.to_string())
    }
}
