//! The suites. One that only sweeps settings is a file in `experiments/`. The others are modules,
//! which share the imports of this one.

mod big_keys;
mod cache;
mod cluster;
mod commands;
mod complexity;
mod compression;
mod curve;
mod every_command;
mod everyday;
mod eviction;
mod failover;
mod floods;
mod instructions;
mod light_load;
mod maxmemory;
mod memory;
mod messaging;
mod persistence;
mod prefixes;
mod production;
mod removals;
mod replication;
mod scripts;
mod shapes;
mod slot_migration;
mod slow_commands;
mod stalls;
mod throughput;
mod unused;
mod ways;

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rondo_bench::Options;
use rondo_harness::PATIENCE;
use rondo_tune::server::{Product, Work};
use rondo_tune::target::Baseline::{Absolute, FasterPeer, Redis, Valkey};
use rondo_tune::target::Target::{AtLeast, AtMost};

use crate::benchmark::{Benchmark, each_product, measure, measure_products};
use crate::load::{self, expect_count};
use crate::row::{Row, Sample};
use crate::server::{Server, Setup};

const EXTREMES: &str = include_str!("../../experiments/extremes.toml");
const ONE_CONNECTION: &str = include_str!("../../experiments/one-connection.toml");
const TRANSACTIONS: &str = include_str!("../../experiments/transactions.toml");

/// Some suites leave Valkey out, because their targets are set against Redis and they are slow.
const RONDO_AND_REDIS: [Product; 2] = [Product::Rondo, Product::Redis];

/// A suite's name, its function, and what it measures.
type Suite = (&'static str, fn(&Benchmark) -> Result<()>, &'static str);

#[rustfmt::skip]
pub const SUITES: &[Suite] = &[
    ("shapes", shapes::run, "Twitter's cache clusters, with deadlines, a limit and a subscriber"),
    ("throughput", throughput::one_shard, "GET and SET, the server on one CPU and the load on the other"),
    ("shards", throughput::two_shards, "two shards against io-threads 2, sharing both CPUs with the load"),
    ("instructions", instructions::run,
        "instructions for each command by callgrind, on epoll; no measure of contention"),
    ("one-connection", |bench| bench.run_experiment(ONE_CONNECTION).map(drop),
        "one connection with no pipeline, two shards"),
    ("light-load", light_load::run,
        "CPU time and p99 of 32 connections with no pipeline at 10,000 a second, two and four shards"),
    ("extremes", |bench| bench.run_experiment(EXTREMES).map(drop),
        "values of 1 KB to 1 MB, one hot key, and 5,000 connections"),
    ("memory", memory::strings, "resident bytes for each key of 16 bytes with a 32-byte value"),
    ("growth", stalls::growth, "the longest pause while the keyspace grows"),
    ("idle", unused::idle, "CPU use with keys but no requests, four shards"),
    ("big-keys", big_keys::run, "the worst stall on removing a set of 2 million members"),
    ("removals", removals::run, "another client's worst wait while half of a million elements go"),
    ("slow-commands", slow_commands::run,
        "another client's worst wait in each slow command, its own time, and the memory of an unread reply"),
    ("commands", commands::run, "each test of redis-benchmark, MGET and scripts, at depth 16"),
    ("everyday", everyday::run, "sessions, rate limits, locks, feeds, leaderboards, tags and events, at depth 16"),
    ("every-command", every_command::run, "each data command with small and large arguments, the worst first"),
    ("ways", ways::run, "the main commands through each protocol, socket and kind of client"),
    ("collection-memory", memory::collections,
        "resident bytes for each element, in many small collections and in one large"),
    ("complexity", complexity::run, "how CPU time for each operation grows from 100,000 elements to 1 million"),
    ("scripts", scripts::run, "Lua scripts at depth 16, two shards"),
    ("transactions", |bench| bench.run_experiment(TRANSACTIONS).map(drop),
        "EXEC and RENAME across shards at depth 16, two shards"),
    ("messaging", messaging::run, "pub/sub and blocking pops at depth 16, two shards"),
    ("persistence", persistence::run, "memory and latency during snapshots, SET with the AOF on, and loading"),
    ("stalls", stalls::run, "p99.9 at half of Redis's top rate, while saving, rewriting, expiring and deleting"),
    ("floods", floods::run, "a light client's p99 beside bulk pipelines, and in storms of connections and handshakes"),
    ("unused-features", unused::features,
        "GET and SET after scripts, WATCH, pub/sub and BLPOP, over a server that saw none"),
    ("replication", replication::run, "SET with one replica, and a full sync under writes"),
    ("failover", failover::run, "from a master's death until Sentinels name the next, and the gap of a graceful stop"),
    ("cluster", cluster::run, "a node against a single server, a failover, and resharding under load"),
    ("slot-migration", slot_migration::run, "atomic slot migration under writes, against Valkey's"),
    ("cache", cache::run, "hit rates, memory at the limit, mass expiry, leases, Bloom filters and --pipe"),
    ("maxmemory", maxmemory::run,
        "resident memory at the limit and for each key, evictions by buffers, and compaction"),
    ("eviction", eviction::run, "each policy's misses on real traces, and SET while evicting adaptively"),
    ("curve", curve::run, "MEMORY CURVE against servers at a third and at three times the size, on real traces"),
    ("compression", compression::run,
        "records held in a limit and CPU with value-compression, on the files of --records"),
    ("prefixes", prefixes::run, "the cost of declared prefixes, a reserve under a flood, and UNLINK.MATCH"),
    ("production", production::run, "access control and the slow log, epoll, TLS and idle connections"),
];
