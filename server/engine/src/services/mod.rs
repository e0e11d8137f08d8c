//! What the engine and its commands need from the crates that keep files, links and the bus.

pub mod cluster;
pub mod migration;
pub mod replication;
pub mod slot_migration;
pub mod storage;
