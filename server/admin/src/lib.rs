//! The commands about connections and the server, one module for each family, and the function that
//! installs them together with those of the data types.

#![forbid(unsafe_code)]

mod acl;
mod client_control;
mod cluster;
mod config;
mod connection;
mod debug;
mod hotkeys;
mod info;
mod introspection;
mod lease;
mod memory;
pub mod metrics;
mod monitoring;
mod persistence;
mod prefixes;
mod prelude;
mod pubsub;
pub mod readiness;
mod replication;
mod scripting;
mod server;
mod tracking;
mod transactions;

use rondo_engine::handler::{self, Handler};
use rondo_model::command::{COMMANDS, Command};

/// Gives the process its commands, and returns them. This has to come before a configuration is
/// read or a server is made, and may be called any number of times.
pub fn install_commands() -> &'static [Command] {
    handler::install(families, Handler::Session(introspection::help));
    &COMMANDS
}

fn families() -> Vec<prelude::Family> {
    let data_types = rondo_commands::families().into_iter().map(|it| it.map(Handler::Keys));
    let others = [
        acl::family(),
        client_control::family(),
        cluster::family(),
        cluster::server_family(),
        config::family(),
        connection::family(),
        debug::family(),
        hotkeys::family(),
        info::family(),
        introspection::family(),
        lease::family(),
        monitoring::family(),
        persistence::generic_family(),
        persistence::server_family(),
        memory::family(),
        prefixes::family(),
        pubsub::family(),
        replication::generic_family(),
        replication::server_family(),
        scripting::family(),
        server::family(),
        tracking::family(),
        transactions::family(),
    ];
    data_types.chain(others).collect()
}
