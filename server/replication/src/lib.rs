//! Redis's replication protocol, as a master and as a replica.
//!
//! `protocol` holds the state machines, which have no I/O and no clock. The rest runs them:
//!
//! | Thread | Does |
//! |---|---|
//! | the cores | feed the stream to the replicas, and change roles, in the sequence |
//! | replication, in [`Replicator::run`] | pings, timeouts, `FAILOVER` and shutdowns, and starts the others |
//! | transfer, while there is one | sends a snapshot to the replicas that wait for it |
//! | link, on a replica | reads from the master, and hands its stream to the cores |
//!
//! Whatever changes the history does so in a marker of the journal, so it sees the stream exactly
//! as far as its own position.

mod commands;
mod cron;
pub mod error;
mod failover;
mod link;
mod overflow;
pub mod protocol;
mod replicator;
mod report;
mod roles;
mod shutdown;
mod stop_file;
mod traffic;
mod transfer;

pub use replicator::Replicator;
