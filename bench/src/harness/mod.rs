//! Starts servers, talks to them and accounts for what they use: the ground that `rondo-compare`
//! and `rondo-tune` stand on.

pub mod chart;
pub mod client;
pub mod cpus;
pub mod error;
pub mod process;
pub mod statistics;
