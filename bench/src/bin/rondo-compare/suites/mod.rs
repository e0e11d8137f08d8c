//! The suites. A new one is a module with a `SUITE`, a row here and a row in `docs/benchmarking.md`.

mod big_keys;
mod cache;
mod cluster;
mod collection_memory;
mod commands;
mod complexity;
mod extremes;
mod failover;
mod growth;
mod idle;
mod instructions;
mod maxmemory;
mod memory;
mod messaging;
mod one_connection;
mod persistence;
mod production;
mod replication;
mod scripts;
mod shards;
mod stalls;
mod throughput;
mod transactions;
mod unused_features;

use crate::error::Result;
use crate::lab::Lab;

pub struct Suite {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(&Lab) -> Result<()>,
}

pub const SUITES: &[Suite] = &[
    throughput::SUITE,
    shards::SUITE,
    instructions::SUITE,
    one_connection::SUITE,
    extremes::SUITE,
    memory::SUITE,
    growth::SUITE,
    idle::SUITE,
    big_keys::SUITE,
    commands::SUITE,
    collection_memory::SUITE,
    complexity::SUITE,
    scripts::SUITE,
    transactions::SUITE,
    messaging::SUITE,
    persistence::SUITE,
    stalls::SUITE,
    unused_features::SUITE,
    replication::SUITE,
    failover::SUITE,
    cluster::SUITE,
    cache::SUITE,
    maxmemory::SUITE,
    production::SUITE,
];
