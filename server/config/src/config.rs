//! The value of every directive, and its default.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use rondo_model::command::Renames;
use rondo_model::{Endpoints, EventClasses};
use rondo_store::Limits;
use smart_default::SmartDefault;

use crate::acl::{Channels, Declaration, Secret, Users};
use crate::{
    ClusterConfig, DiskConfig, IoBackend, LogLevel, MemoryConfig, OutputLimits, Percentile,
    ReplicationConfig, SizeLogConfig, SlowLogConfig, Supervisor, TlsConfig,
};

pub const MAX_SHARDS: usize = 256;

/// Who may run a command that is off by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Permission {
    #[default]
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
#[derive(Clone, Debug, PartialEq, Eq, SmartDefault)]
pub struct Config {
    /// The configuration file that was read, if any.
    pub file: Option<PathBuf>,
    #[default(vec!["*".to_owned(), "-::*".to_owned()])]
    pub bind: Vec<String>,
    #[default(6379)]
    pub port: u16,
    #[default(511)]
    pub tcp_backlog: i32,
    #[default(300)]
    pub tcp_keepalive_s: u64,
    pub availability_zone: String,
    pub unixsocket: PathBuf,
    pub unixsocketperm: u32,
    #[default(IoBackend::Auto)]
    pub io_backend: IoBackend,
    pub tls: TlsConfig,
    pub server_cpulist: Vec<usize>,
    #[default(true)]
    pub disable_thp: bool,
    #[default(50)]
    pub busy_poll_us: u64,
    #[default(500)]
    pub offload_threshold_us: i64,
    pub daemonize: bool,
    #[default(Supervisor::No)]
    pub supervised: Supervisor,
    pub pidfile: PathBuf,
    pub logfile: PathBuf,
    #[default(LogLevel::Notice)]
    pub loglevel: LogLevel,
    /// The values given to directives that have no meaning here.
    pub ignored: BTreeMap<&'static str, String>,
    /// The errors of the lines that were left out at the start, for the log.
    pub skipped_lines: Vec<String>,
    #[default(".")]
    pub dir: PathBuf,
    /// The default follows the affinity mask, so take it before the thread is pinned.
    #[default(std::thread::available_parallelism().map_or(1, usize::from).min(MAX_SHARDS))]
    pub shards: usize,
    #[default(16)]
    pub databases: usize,
    /// Pairs of seconds and changes after which a snapshot is due.
    #[default(vec![(3600, 1), (300, 100), (60, 10_000)])]
    pub save: Vec<(u64, u64)>,
    pub appendonly: bool,
    pub disk: DiskConfig,
    pub replication: ReplicationConfig,
    pub cluster: ClusterConfig,
    pub enable_debug_command: Permission,
    pub enable_module_command: Permission,
    pub enable_protected_configs: Permission,
    #[default(true)]
    pub protected_mode: bool,
    pub requirepass: Secret,
    pub aclfile: PathBuf,
    #[default(128)]
    pub acllog_max_len: usize,
    #[default(Channels::None)]
    pub acl_pubsub_default: Channels,
    /// The `user` lines that are not yet in `users`.
    pub declared_users: Vec<Declaration>,
    pub users: Users,
    /// For a Sentinel, the place and the words of each `sentinel` statement outside its own file.
    pub sentinel_statements: Option<Vec<(String, Vec<Vec<u8>>)>>,
    pub renamed_commands: Renames,
    pub prefixes: Arc<rondo_prefix::Declarations>,
    pub slowlog: SlowLogConfig,
    pub large_requests: SizeLogConfig,
    pub large_replies: SizeLogConfig,
    pub latency_monitor_threshold_ms: u64,
    #[default(true)]
    pub latency_tracking: bool,
    #[default(Percentile::defaults())]
    pub latency_percentiles: Vec<Percentile>,
    pub metrics_port: u16,
    #[default(vec!["127.0.0.1".to_owned()])]
    pub metrics_bind: Vec<String>,
    #[default(10_000)]
    pub maxclients: usize,
    pub timeout_s: u64,
    #[default(1 << 30)]
    pub client_query_buffer_limit: usize,
    #[default(512 << 20)]
    pub proto_max_bulk_len: usize,
    pub client_output_buffer_limit: OutputLimits,
    pub limits: Limits,
    /// The idempotency limits that a new stream starts with.
    pub stream_idmp: rondo_store::stream::Retention,
    pub memory: MemoryConfig,
    #[default(true)]
    pub lazyfree_lazy_user_del: bool,
    #[default(true)]
    pub lazyfree_lazy_user_flush: bool,
    #[default(true)]
    pub lazyfree_lazy_expire: bool,
    #[default(true)]
    pub lazyfree_lazy_server_del: bool,
    #[default(true)]
    pub lazyfree_lazy_eviction: bool,
    #[default(true)]
    pub replica_lazy_flush: bool,
    pub notify_keyspace_events: EventClasses,
    #[default(5000)]
    pub busy_reply_threshold_ms: u64,
    #[default(1 << 30)]
    pub script_memory_limit: usize,
    #[default(1_000_000)]
    pub tracking_table_max_keys: usize,
}
