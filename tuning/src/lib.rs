//! Runs experiments on servers: reads their files, starts the servers, loads them with
//! `rondo-bench`, and reports the results.
//!
//! `rondo-tune` is its command line. `rondo-compare` uses the same experiments and servers.

pub mod capacity;
mod case_result;
pub mod chart;
pub mod cpus;
mod curve;
pub mod doctor;
pub mod experiment;
pub mod host;
mod info;
pub mod inspect;
mod measurement;
pub mod preset;
mod report;
pub mod server;
pub mod statistics;
pub mod sweep;
mod sweep_result;
pub mod target;
mod trial_log;
pub mod trials;
mod units;
mod warmup;
