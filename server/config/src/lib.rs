//! How the server is configured. One table of directives drives the configuration file, the command
//! line, `CONFIG GET`, `CONFIG SET` and the manual.
//!
//! From the bottom up: `format` reads and prints values, `sections` and [`acl`] hold them,
//! [`Config`] gathers those, and `directives` and `file` fill it. [`settings`] adds what changes as
//! the server runs.

#![forbid(unsafe_code)]

pub mod acl;
mod config;
mod directives;
mod file;
mod format;
mod prelude;
mod sections;
pub mod settings;

pub use config::{Config, MAX_SHARDS, Permission};
pub use directives::{Change, DIRECTIVES, Directive};
pub use file::{Cause, ConfigError, Files};
pub use format::ValueError;
pub use sections::client_limit::ClientLimit;
pub use sections::cluster::{ClusterConfig, EndpointType, ReplicaInCluster};
pub use sections::disk::{DiskConfig, Fsync, ShutdownOptions};
pub use sections::host::{ClientCertificates, IoBackend, LogLevel, Supervisor, TlsConfig, given};
pub use sections::memory::{Basis, MemoryConfig, Policy, Scope};
pub use sections::monitoring::{Percentile, SizeLogConfig, SlowLogConfig};
pub use sections::output_limits::{OutputLimit, OutputLimits};
pub use sections::replication::{DisklessLoad, HostPort, ReplicationConfig, parse_host};
pub use sections::slot_metrics::SlotMetrics;
