//! The settings of cluster mode, and the forms that they are written in.

use std::net::IpAddr;
use std::path::PathBuf;

use crate::format::Format;
use crate::{Config, ValueError};

/// The fields of the bus have room for this much and a zero byte.
const HOSTNAME_MAX_BYTES: usize = 255;
const ADDRESS_MAX_BYTES: usize = 45;

/// How redirections and `CLUSTER SLOTS` name a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndpointType {
    Ip,
    Hostname,
    /// By its port alone: the client keeps the host that it has used.
    Unknown,
}

/// An empty text or a port of 0 announces what the node really has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterConfig {
    pub is_enabled: bool,
    pub file: PathBuf,
    pub bus_port: u16,
    pub uses_tls: bool,
    pub node_timeout_ms: u64,
    pub announced_ip: String,
    pub announced_port: u16,
    pub announced_tls_port: u16,
    pub announced_bus_port: u16,
    pub announced_hostname: String,
    pub announced_name: String,
    pub endpoint_type: EndpointType,
    pub requires_full_coverage: bool,
    pub allows_reads_when_down: bool,
    pub allows_shard_channels_when_down: bool,
    pub allows_replica_migration: bool,
    pub migration_barrier: usize,
    pub replica_validity_factor: u64,
    pub forbids_failover: bool,
    pub link_buffer_limit_bytes: usize,
}

impl Default for ClusterConfig {
    fn default() -> Self {
        ClusterConfig {
            is_enabled: false,
            file: PathBuf::from("nodes.conf"),
            bus_port: 0,
            uses_tls: false,
            node_timeout_ms: 15_000,
            announced_ip: String::new(),
            announced_port: 0,
            announced_tls_port: 0,
            announced_bus_port: 0,
            announced_hostname: String::new(),
            announced_name: String::new(),
            endpoint_type: EndpointType::Ip,
            requires_full_coverage: true,
            allows_reads_when_down: false,
            allows_shard_channels_when_down: true,
            allows_replica_migration: true,
            migration_barrier: 1,
            replica_validity_factor: 10,
            forbids_failover: false,
            link_buffer_limit_bytes: 0,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("replicaof directive not allowed in cluster mode")]
pub struct ReplicaInCluster;

impl Config {
    /// Whether protected mode keeps other hosts out, as clients and on the bus.
    pub fn is_protected(&self) -> bool {
        self.protected_mode && self.users.default_user().takes_any_password()
    }

    /// As `INFO` and `HELLO` name it.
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

/// What a node says about itself. Nothing in it can be taken for a separator in `nodes.conf`.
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
