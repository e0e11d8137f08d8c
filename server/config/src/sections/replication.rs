//! The settings of replication, and the forms that they are written in.

use std::fmt;

use crate::acl::Secret;
use crate::prelude::*;

const HOST_MAX_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPort {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for HostPort {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

/// Reads a host name or an address, and refuses whatever is a separator in `INFO` or in a file.
pub fn parse_host(text: &[u8]) -> Option<String> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_:%".contains(byte);
    let is_host = (1..=HOST_MAX_BYTES).contains(&text.len()) && text.iter().all(is_plain);
    is_host.then(|| String::from_utf8_lossy(text).into())
}

/// All but the first act alike, and are told apart for `CONFIG GET`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DisklessLoad {
    #[default]
    Disabled,
    OnEmptyDb,
    SwapDb,
    FlushDb,
    FlushBeforeLoad,
}

#[derive(Clone, Debug, PartialEq, Eq, SmartDefault)]
pub struct ReplicationConfig {
    pub master: Option<HostPort>,
    pub user: Secret,
    pub password: Secret,
    pub uses_tls: bool,
    #[default(true)]
    pub is_read_only: bool,
    #[default(true)]
    pub serves_stale_data: bool,
    #[default(100)]
    pub priority: u32,
    #[default(true)]
    pub is_announced: bool,
    pub announced_host: Option<String>,
    pub announced_port: u16,
    #[default(60)]
    pub timeout_s: u64,
    #[default(10)]
    pub ping_period_s: u64,
    #[default(1 << 20)]
    pub backlog_bytes: usize,
    #[default(3600)]
    pub backlog_ttl_s: u64,
    #[default(true)]
    pub is_diskless: bool,
    #[default(5)]
    pub diskless_delay_s: u64,
    pub diskless_max_replicas: usize,
    pub diskless_load: DisklessLoad,
    #[default(true)]
    pub throttles_writes: bool,
    pub min_replicas: usize,
    #[default(10)]
    pub max_lag_s: u64,
    #[default(10)]
    pub shutdown_timeout_s: u64,
}

impl ReplicationConfig {
    /// How many good replicas a write needs. Either directive turns the rule off with 0.
    #[inline]
    pub fn replicas_needed(&self) -> usize {
        if self.max_lag_s == 0 { 0 } else { self.min_replicas }
    }
}

/// The format of `replicaof`: `host port`, or `no one` or nothing for no master.
pub struct Master;

impl Format<Option<HostPort>> for Master {
    const IS_LIST: bool = true;

    fn parse(&self, text: &[u8], setting: &mut Option<HostPort>) -> Result<(), ValueError> {
        *setting = match Vec::from_iter(list_words(&text.to_ascii_lowercase()))[..] {
            [] | [b"no", b"one"] => None,
            [_, port] => {
                let host = list_words(text).next().and_then(parse_host).ok_or(ValueError::Host)?;
                let port = parse_i64(port).and_then(|port| port.try_into().ok());
                Some(HostPort { host, port: port.ok_or(ValueError::HostPort)? })
            }
            _ => return Err(ValueError::HostPort),
        };
        Ok(())
    }

    fn print(&self, setting: &Option<HostPort>) -> String {
        setting.iter().map(|HostPort { host, port }| format!("{host} {port}")).collect()
    }
}

/// A host, or nothing.
pub struct Host;

impl Format<Option<String>> for Host {
    fn parse(&self, text: &[u8], setting: &mut Option<String>) -> Result<(), ValueError> {
        let host = (!text.is_empty()).then(|| parse_host(text).ok_or(ValueError::Host));
        *setting = host.transpose()?;
        Ok(())
    }

    fn print(&self, setting: &Option<String>) -> String {
        setting.clone().unwrap_or_default()
    }
}

pub struct Credential;

impl Format<Secret> for Credential {
    fn parse(&self, text: &[u8], setting: &mut Secret) -> Result<(), ValueError> {
        setting.0 = text.to_vec();
        Ok(())
    }

    fn print(&self, setting: &Secret) -> String {
        String::from_utf8_lossy(&setting.0).into()
    }
}
