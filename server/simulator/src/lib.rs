//! Runs the real engine on a seeded schedule, clock and network.
//!
//! [`Simulation`] interleaves many cores. [`SingleCore`] is one core with no schedule at all, which
//! serves as the reference and as a bench. [`Machine`] adds the real persistence, on a
//! [`MemoryDisk`].

mod disk;
mod driver;
mod host;
mod machine;
mod scheduler;
mod simulation;
mod single_core;

pub use disk::{Faults, MemoryDisk};
pub use machine::{Connection, Machine};
pub use simulation::{Simulation, Socket};
pub use single_core::SingleCore;
