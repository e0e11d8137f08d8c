//! Sentinels in a seeded world, with models for data servers.

mod chaos;
mod model;
mod network;
mod scenes;
mod simulation;
