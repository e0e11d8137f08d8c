//! The bus's formats, and its real code on a simulated network with a simulated clock.

mod chaos;
mod file;
mod growth;
mod network;
mod packets;
mod recovery;
mod scenes;
mod slot_migration;
mod world;
