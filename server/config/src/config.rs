//! The value of every directive, and its default.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rondo_model::command::Renames;
use rondo_model::{Endpoints, EventClasses};
use rondo_store::Limits;

use crate::acl::{Channels, Declaration, Secret, Users};
use crate::sections::cluster::ClusterConfig;
use crate::sections::disk::DiskConfig;
use crate::sections::host::{IoBackend, LogLevel, Supervisor, TlsConfig};
use crate::sections::memory::MemoryConfig;
use crate::sections::monitoring::{Percentile, SlowLogConfig};
use crate::sections::output_limits::OutputLimits;
use crate::sections::replication::ReplicationConfig;

pub const MAX_SHARDS: usize = 256;

/// Who may run a command that is off by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    No,
    Yes,
    /// Only clients on the loopback interface.
    Local,
}

impl Permission {
    pub fn allows(self, endpoints: &Endpoints) -> bool {
        self == Permission::Yes || self == Permission::Local && endpoints.is_local
    }
}

/// One field for each directive, under its name. [`DIRECTIVES`] says what each means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// The configuration file that was read, if any.
    pub file: Option<PathBuf>,
    pub bind: Vec<String>,
    pub port: u16,
    pub tcp_backlog: i32,
    pub tcp_keepalive_s: u64,
    pub unixsocket: PathBuf,
    pub unixsocketperm: u32,
    pub io_backend: IoBackend,
    pub tls: TlsConfig,
    pub server_cpulist: Vec<usize>,
    pub disable_thp: bool,
    pub busy_poll_us: u64,
    pub daemonize: bool,
    pub supervised: Supervisor,
    pub pidfile: PathBuf,
    pub logfile: PathBuf,
    pub loglevel: LogLevel,
    /// The values given to directives that have no meaning here.
    pub ignored: BTreeMap<&'static str, String>,
    pub dir: PathBuf,
    pub shards: usize,
    pub databases: usize,
    /// Pairs of seconds and changes after which a snapshot is due.
    pub save: Vec<(u64, u64)>,
    pub appendonly: bool,
    pub disk: DiskConfig,
    pub replication: ReplicationConfig,
    pub cluster: ClusterConfig,
    pub enable_debug_command: Permission,
    pub enable_module_command: Permission,
    pub enable_protected_configs: Permission,
    pub protected_mode: bool,
    pub requirepass: Secret,
    pub aclfile: PathBuf,
    pub acllog_max_len: usize,
    pub acl_pubsub_default: Channels,
    /// The `user` lines that are not yet in `users`.
    pub declared_users: Vec<Declaration>,
    pub users: Users,
    pub renamed_commands: Renames,
    pub slowlog: SlowLogConfig,
    pub latency_monitor_threshold_ms: u64,
    pub latency_tracking: bool,
    pub latency_percentiles: Vec<Percentile>,
    pub metrics_port: u16,
    pub metrics_bind: Vec<String>,
    pub maxclients: usize,
    pub timeout_s: u64,
    pub client_query_buffer_limit: usize,
    pub proto_max_bulk_len: usize,
    pub client_output_buffer_limit: OutputLimits,
    pub limits: Limits,
    /// What a new stream starts with.
    pub stream_idmp: rondo_store::stream::Retention,
    pub memory: MemoryConfig,
    pub lazyfree_lazy_user_del: bool,
    pub lazyfree_lazy_user_flush: bool,
    pub lazyfree_lazy_expire: bool,
    pub lazyfree_lazy_server_del: bool,
    pub lazyfree_lazy_eviction: bool,
    pub replica_lazy_flush: bool,
    pub notify_keyspace_events: EventClasses,
    pub busy_reply_threshold_ms: u64,
    pub script_memory_limit: usize,
    pub tracking_table_max_keys: usize,
}

impl Default for Config {
    /// Call this before pinning the thread, since `shards` follows its affinity mask.
    fn default() -> Self {
        Config {
            file: None,
            bind: vec!["*".to_owned(), "-::*".to_owned()],
            port: 6379,
            tcp_backlog: 511,
            tcp_keepalive_s: 300,
            unixsocket: PathBuf::new(),
            unixsocketperm: 0,
            io_backend: IoBackend::Auto,
            tls: TlsConfig::default(),
            server_cpulist: Vec::new(),
            disable_thp: true,
            busy_poll_us: 50,
            daemonize: false,
            supervised: Supervisor::No,
            pidfile: PathBuf::new(),
            logfile: PathBuf::new(),
            loglevel: LogLevel::Notice,
            ignored: BTreeMap::new(),
            dir: PathBuf::from("."),
            shards: std::thread::available_parallelism().map_or(1, usize::from).min(MAX_SHARDS),
            databases: 16,
            save: vec![(3600, 1), (300, 100), (60, 10_000)],
            appendonly: false,
            disk: DiskConfig::default(),
            replication: ReplicationConfig::default(),
            cluster: ClusterConfig::default(),
            enable_debug_command: Permission::No,
            enable_module_command: Permission::No,
            enable_protected_configs: Permission::No,
            protected_mode: true,
            requirepass: Secret::default(),
            aclfile: PathBuf::new(),
            acllog_max_len: 128,
            acl_pubsub_default: Channels::None,
            declared_users: Vec::new(),
            users: Users::default(),
            renamed_commands: Renames::default(),
            slowlog: SlowLogConfig::default(),
            latency_monitor_threshold_ms: 0,
            latency_tracking: true,
            latency_percentiles: Percentile::defaults(),
            metrics_port: 0,
            metrics_bind: vec!["127.0.0.1".to_owned()],
            maxclients: 10_000,
            timeout_s: 0,
            client_query_buffer_limit: 1 << 30,
            proto_max_bulk_len: 512 << 20,
            client_output_buffer_limit: OutputLimits::default(),
            limits: Limits::default(),
            stream_idmp: Default::default(),
            memory: MemoryConfig::default(),
            lazyfree_lazy_user_del: true,
            lazyfree_lazy_user_flush: true,
            lazyfree_lazy_expire: true,
            lazyfree_lazy_server_del: true,
            lazyfree_lazy_eviction: true,
            replica_lazy_flush: true,
            notify_keyspace_events: EventClasses::empty(),
            busy_reply_threshold_ms: 5000,
            script_memory_limit: 1 << 30,
            tracking_table_max_keys: 1_000_000,
        }
    }
}
