//! The settings of replication, and the forms that they are written in.

use std::fmt;

use rondo_resp::number::parse_i64;

use crate::ValueError;
use crate::acl::Secret;
use crate::format::{Format, list_words};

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

/// A name or an address. Nothing in it can be taken for a separator in `INFO` or in a file.
pub fn parse_host(text: &[u8]) -> Option<String> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_:%".contains(byte);
    let is_host = (1..=HOST_MAX_BYTES).contains(&text.len()) && text.iter().all(is_plain);
    is_host.then(|| String::from_utf8_lossy(text).into())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicationConfig {
    pub master: Option<HostPort>,
    pub user: Secret,
    pub password: Secret,
    pub uses_tls: bool,
    pub is_read_only: bool,
    pub serves_stale_data: bool,
    pub priority: u32,
    pub is_announced: bool,
    pub announced_host: Option<String>,
    pub announced_port: u16,
    pub timeout_s: u64,
    pub ping_period_s: u64,
    pub backlog_bytes: usize,
    pub backlog_ttl_s: u64,
    pub is_diskless: bool,
    pub diskless_delay_s: u64,
    pub diskless_max_replicas: usize,
    pub min_replicas: usize,
    pub max_lag_s: u64,
    pub shutdown_timeout_s: u64,
}

impl Default for ReplicationConfig {
    fn default() -> Self {
        ReplicationConfig {
            master: None,
            user: Secret::default(),
            password: Secret::default(),
            uses_tls: false,
            is_read_only: true,
            serves_stale_data: true,
            priority: 100,
            is_announced: true,
            announced_host: None,
            announced_port: 0,
            timeout_s: 60,
            ping_period_s: 10,
            backlog_bytes: 1 << 20,
            backlog_ttl_s: 3600,
            is_diskless: true,
            diskless_delay_s: 5,
            diskless_max_replicas: 0,
            min_replicas: 0,
            max_lag_s: 10,
            shutdown_timeout_s: 10,
        }
    }
}

impl ReplicationConfig {
    /// How many good replicas a write needs. Either directive turns the rule off with 0.
    #[inline]
    pub fn replicas_needed(&self) -> usize {
        if self.max_lag_s == 0 { 0 } else { self.min_replicas }
    }
}

/// `host port`. Nothing, or `no one`, is none.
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
