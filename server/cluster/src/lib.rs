//! Redis Cluster's bus: how nodes find each other, agree on who serves each slot, and replace a
//! master that has failed.
//!
//! `packet` is the format of the packets, and `protocol` the state machine, which has no I/O and no
//! clock. A [`ClusterRuntime`] runs it on the control thread, and keeps the engine in line with it.

mod id;
pub mod packet;
pub mod protocol;
mod runtime;
mod slot_set;

pub use id::Id;
pub use runtime::{ClusterRuntime, LoadedState, SaveFile, bus_port};
pub use slot_set::SlotSet;

/// How far above the client port the bus port is, unless it is given.
const BUS_PORT_OFFSET: u16 = 10_000;
