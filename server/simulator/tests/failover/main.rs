//! Sentinels and replication in a seeded world.

mod chaos;
mod link;
mod network;
mod scenes;
mod server;
mod simulation;
