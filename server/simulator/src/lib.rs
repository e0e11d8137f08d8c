//! Runs the real engine on a seeded schedule, clock and network.
//!
//! [`Simulation`] interleaves many cores. [`Solo`] is one core with no schedule at all, which
//! serves as the reference and as a bench.

mod baton;
mod host;
mod simulation;
mod solo;
mod wire;

pub use simulation::{Simulation, Socket};
pub use solo::Solo;
