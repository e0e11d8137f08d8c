//! Where an instance is: the name that was given for it, and what that name stands for.

use std::net::{IpAddr, SocketAddr};

use crate::local::LocalSentinel;
use crate::text;

#[derive(Clone, Debug, Default)]
pub struct Address {
    pub host: String,
    /// `None` while the name does not resolve.
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl Address {
    /// Takes a host name only under `resolve-hostnames`.
    pub fn new(local: &mut LocalSentinel, host: &[u8], port: u16) -> Option<Address> {
        let mut address = Address { host: text::word(host)?.to_owned(), ip: None, port };
        address.resolve(local);
        (address.ip.is_some() || local.options.resolves_hostnames).then_some(address)
    }

    /// Resolves the host again. If that fails, the last known address stays.
    pub fn resolve(&mut self, local: &mut LocalSentinel) {
        let look_up =
            || local.options.resolves_hostnames.then(|| local.host.resolve(&self.host))?;
        self.ip = self.host.parse().ok().or_else(look_up).or(self.ip);
    }

    pub fn socket(&self) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.ip?, self.port))
    }

    pub fn is(&self, other: &Address) -> bool {
        let has_same_ip = self.ip.is_some() && self.ip == other.ip;
        self.port == other.port && (has_same_ip || self.host.eq_ignore_ascii_case(&other.host))
    }

    /// The host as clients and other instances are told it.
    pub fn announced(&self, local: &LocalSentinel) -> String {
        let ip = self.ip.filter(|_| !local.options.announces_hostnames);
        ip.map_or_else(|| self.host.clone(), |ip| ip.to_string())
    }

    /// The host and the port, as events have them.
    pub fn spaced(&self, local: &LocalSentinel) -> String {
        format!("{} {}", self.announced(local), self.port)
    }

    /// The host and the port, as a replica is named.
    pub fn joined(&self, local: &LocalSentinel) -> String {
        match (self.announced(local), self.port) {
            (host, port) if host.contains(':') => format!("[{host}]:{port}"),
            (host, port) => format!("{host}:{port}"),
        }
    }
}
