//! Tests that drive the real binary over sockets, one module for each family of commands.

mod accounting;
mod acl;
mod admin;
mod admission;
mod auth;
mod bad_input;
mod bitmap;
mod bloom;
mod caching_manual;
mod client_buffers;
mod client_control;
mod cluster;
mod command_table;
mod concurrency;
mod config_file;
mod differential;
mod eviction;
mod generic;
mod geo;
mod hang_ups;
mod hash;
mod hyperloglog;
mod leases;
mod libraries;
mod linearizability;
mod list;
mod list_blocking;
mod listeners;
mod manual;
mod memory;
mod migrate;
mod monitoring;
mod persistence;
mod process;
mod pubsub;
mod readiness;
mod repeated_commands;
mod replication;
mod sandbox;
mod scripting;
mod sentinel;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod stream_groups;
mod string;
mod tls;
mod tls_trust;
mod tracking;
mod transactions;
mod trial;

use rondo_testkit::{Client, Server, on_shard_counts};

const BINARY: &str = env!("CARGO_BIN_EXE_rondo-server");

/// Runs `test` on a new server with one shard, and again on one with five.
fn with_server(test: impl Fn(&Server)) {
    on_shard_counts(BINARY, &[], test);
}

/// Like [`with_server`], for a test that needs only one connection.
fn with_client(test: impl Fn(&mut Client)) {
    with_server(|server| test(&mut server.client()));
}

/// Like [`with_client`], for a test that is only a transcript: see [`Client::check_all`].
fn check_transcript(transcript: &str) {
    with_client(|client| client.check_all(transcript));
}
