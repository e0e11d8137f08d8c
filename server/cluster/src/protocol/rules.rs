//! The directives that the protocol goes by.

use super::{Bus, Node};
use crate::packet::Ports;

const LEAST_HANDSHAKE_MS: u64 = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BusRules {
    pub node_timeout_ms: u64,
    pub validity_factor: u64,
    pub replication_ping_ms: u64,
    pub migration_barrier: usize,
    pub allows_migration: bool,
    pub requires_full_coverage: bool,
    pub never_fails_over: bool,
    /// A link with more than this unsent is closed.
    pub backlog_limit_bytes: usize,
    pub uses_tls: bool,
    /// What this node says of itself. Without a host it is known by its connections' address.
    pub host: String,
    pub ports: Ports,
    pub hostname: String,
    pub human_name: String,
}

impl BusRules {
    /// The node's TLS port or its plain one, or 0 if it has none of that kind.
    pub fn port_of(&self, node: &Node, is_tls: bool) -> u16 {
        if is_tls == self.uses_tls { node.ports.main } else { node.ports.other }
    }

    pub(super) fn handshake_timeout_ms(&self) -> u64 {
        self.node_timeout_ms.max(LEAST_HANDSHAKE_MS)
    }

    pub(super) fn timeouts_ms(&self, count: u64) -> u64 {
        self.node_timeout_ms.saturating_mul(count)
    }
}

impl Bus {
    pub fn set_rules(&mut self, rules: BusRules) {
        if rules == self.rules {
            return;
        }
        if rules.host.is_empty() && !self.rules.host.is_empty() {
            self.me_mut().host.clear();
        }
        self.announce_by(rules);
        self.owes_broadcast = true;
    }

    pub(super) fn announce_by(&mut self, rules: BusRules) {
        let me = self.me_mut();
        if !rules.host.is_empty() {
            me.host.clone_from(&rules.host);
        }
        me.ports = rules.ports;
        me.hostname.clone_from(&rules.hostname);
        me.human_name.clone_from(&rules.human_name);
        self.rules = rules;
        self.announce_candidacy();
        self.note_change();
    }
}
