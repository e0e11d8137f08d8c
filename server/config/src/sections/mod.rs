//! The groups of related directives, each with its own types and formats.

pub(crate) mod client_limit;
pub(crate) mod cluster;
pub(crate) mod disk;
pub(crate) mod events;
pub(crate) mod host;
pub(crate) mod memory;
pub(crate) mod monitoring;
pub(crate) mod output_limits;
pub(crate) mod replication;
