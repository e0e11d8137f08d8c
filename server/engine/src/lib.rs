//! Connections, rounds, the journal and scripts, as state machines with no I/O.
//!
//! A [`Core`] plans its connections' commands into rounds (`origin`, which asks `admission`), and
//! runs its shard's parts of everyone's rounds (`executor`). Commands and tasks reach the
//! [`Server`] through a [`Context`]. The engine names no command's handler: see [`handler`].

#![forbid(unsafe_code)]

mod admission;
mod clock;
mod compaction;
mod compression;
pub mod context;
mod core_loop;
mod executor;
pub mod handler;
mod incoming_names;
pub mod io;
pub mod journal;
mod offload;
mod origin;
mod prelude;
mod round;
pub mod scripts;
mod server;
pub mod services;
pub mod snapshot;
mod stalls;

pub use context::{AllShards, Context, Deferral, Task};
pub use core_loop::Core;
pub use incoming_names::IncomingNames;
pub use origin::database_to_select;
pub use server::Server;
