//! Starts server processes and sends them commands. The test kit, `rondo-tune` and `rondo-compare`
//! all use it, so it returns errors and knows nothing of the engine.

mod client;
mod frame;
mod process;

use std::time::Duration;

pub use client::{Client, encode, info_field};
pub use frame::Frame;
pub use process::{Port, READY_MESSAGE, ServerProcess, spawn};

/// How long a server may take to start or to reply. It is generous, for loaded machines.
pub const PATIENCE: Duration = Duration::from_secs(30);
