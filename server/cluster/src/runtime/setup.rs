//! What the protocol takes from the configuration, and what a node starts from.

use std::time::{Instant, SystemTime};

use rondo_config::{ClientLimit, Config, HostPort};

use crate::BUS_PORT_OFFSET;
use crate::packet::Ports;
use crate::protocol::{Bus, BusRules, FileError};

/// Counts from the Unix epoch, and never jumps.
pub(super) struct BusClock {
    started: Instant,
    started_ms: u64,
}

impl BusClock {
    pub fn now_ms(&self) -> u64 {
        self.started_ms + self.started.elapsed().as_millis() as u64
    }
}

/// What `nodes.conf` says, before there is a server.
pub struct LoadedState {
    pub(super) bus: Bus,
    pub(super) clock: BusClock,
    pub(super) bus_port: u16,
}

impl LoadedState {
    /// Makes `config` that of a replica if the node is one, so that its data is loaded as such.
    pub fn read(
        file: &[u8],
        config: &mut Config,
        bus_port: u16,
        seed: u64,
    ) -> Result<LoadedState, FileError> {
        let started_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |age| age.as_millis() as u64);
        let clock = BusClock { started: Instant::now(), started_ms };
        let bus = Bus::load(file, rules_of(config, bus_port), seed, started_ms)?;
        log::info!("This is cluster node {}", bus.me().id);
        config.replication.master = master_of(&bus, config);
        Ok(LoadedState { bus, clock, bus_port })
    }
}

/// The port to listen on, unless the client port leaves no room above it.
pub fn bus_port(config: &Config) -> Option<u16> {
    let client_port = if config.cluster.uses_tls { config.tls.port } else { config.port };
    match config.cluster.bus_port {
        0 => client_port.checked_add(BUS_PORT_OFFSET).filter(|_| client_port != 0),
        port => Some(port),
    }
}

pub(super) fn master_of(bus: &Bus, config: &Config) -> Option<HostPort> {
    let master = bus.my_master()?;
    let port = bus.rules().port_of(master, config.replication.uses_tls);
    Some(HostPort { host: master.host.clone(), port })
}

pub(super) fn rules_of(config: &Config, bus_port: u16) -> BusRules {
    let cluster = &config.cluster;
    let either = |announced, real| if announced == 0 { real } else { announced };
    let tcp = either(cluster.announced_port, config.port);
    let tls = either(cluster.announced_tls_port, config.tls.port);
    let (main, other) = if cluster.uses_tls { (tls, tcp) } else { (tcp, tls) };
    BusRules {
        node_timeout_ms: cluster.node_timeout_ms,
        validity_factor: cluster.replica_validity_factor,
        replication_ping_ms: config.replication.ping_period_s.saturating_mul(1000),
        migration_barrier: cluster.migration_barrier,
        allows_migration: cluster.allows_replica_migration,
        requires_full_coverage: cluster.requires_full_coverage,
        never_fails_over: cluster.forbids_failover,
        backlog_limit_bytes: match (cluster.link_buffer_limit_bytes, ClientLimit::of(config)) {
            (0, ClientLimit::Auto { private_bytes, .. }) => private_bytes,
            (0, _) => usize::MAX,
            (limit_bytes, _) => limit_bytes,
        },
        uses_tls: cluster.uses_tls,
        host: cluster.announced_ip.clone(),
        ports: Ports { main, other, bus: either(cluster.announced_bus_port, bus_port) },
        hostname: cluster.announced_hostname.clone(),
        human_name: cluster.announced_name.clone(),
    }
}
