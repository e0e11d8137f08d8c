//! The groups of related directives, each with its own types and formats.

pub mod client_limit;
pub mod cluster;
pub mod disk;
pub mod events;
pub mod host;
pub mod memory;
pub mod monitoring;
pub mod output_limits;
mod prefixes;
pub mod replication;
pub mod slot_metrics;
