//! Connections, rounds and commands, as state machines with no I/O.

pub mod config;
pub mod io;
