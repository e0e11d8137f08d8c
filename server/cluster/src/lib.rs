//! Redis Cluster's bus: how nodes find each other, agree on who serves each slot, and replace a
//! master that has failed.
//!
//! `wire` is the format of the packets, and `protocol` the state machine, which has no I/O and no
//! clock. An [`Agent`] runs it on the control thread, and keeps the engine in line with it.

mod agent;
mod id;
pub mod protocol;
mod slot_set;
pub mod wire;

pub use agent::{Agent, Recollection, Store, bus_port};
pub use id::Id;
pub use slot_set::SlotSet;

/// How far above the client port the bus port is, unless it is given.
const BUS_PORT_OFFSET: u16 = 10_000;
