//! What every part of the server speaks of: a command's specification and arguments, errors,
//! keyspace events, clients and positions. It knows no handler, no setting and no key.

#![forbid(unsafe_code)]

mod args;
pub mod client;
pub mod command;
mod endpoints;
pub mod error;
mod event;
mod position;
pub mod slot;
mod targets;

pub use args::Args;
pub use command::{Command, Flags};
pub use endpoints::{Endpoints, SocketId, Transport};
pub use error::{Error, Result};
pub use event::{Event, EventClasses};
pub use position::Position;
pub use targets::Targets;

/// What clients that choose their features by version are told.
pub const REDIS_VERSION: &str = "8.2.0";
