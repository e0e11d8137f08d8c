//! Connections, rounds and commands, as state machines with no I/O.
//!
//! A [`Core`] plans its connections' commands into rounds (`origin`), and runs its shard's parts
//! of everyone's rounds (`worker`). Handlers (`commands`) reach keys through a [`Context`].

#![forbid(unsafe_code)]

pub mod acl;
mod admission;
mod args;
pub mod audience;
pub mod client;
pub mod client_budget;
mod clock;
pub mod cluster;
pub mod command;
mod commands;
pub mod config;
pub mod context;
mod core_loop;
mod cross_shard;
pub mod effects;
pub mod error;
mod event;
pub mod eviction;
pub mod hotkeys;
pub mod io;
pub mod journal;
pub mod lazyfree;
pub mod leases;
pub mod loading;
mod mail;
pub mod migration;
pub mod monitoring;
mod origin;
pub mod position;
pub mod replication;
mod round;
pub mod scripts;
mod server;
pub mod settings;
pub mod shard;
pub mod slot;
pub mod snapshot;
pub mod stats;
pub mod storage;
pub mod worker;

pub use args::Args;
pub use command::{Command, Flags};
pub use commands::info::REDIS_VERSION;
pub use context::{Context, Deferral};
pub use core_loop::Core;
pub use error::{Error, Result};
pub use event::Event;
pub use round::Task;
pub use server::Server;
