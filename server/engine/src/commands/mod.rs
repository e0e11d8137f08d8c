//! The handlers, one module for each family. Adding a command means one row and one handler.

mod acl;
mod bitmap;
mod bloom;
mod client_control;
mod cluster;
mod config;
mod connection;
mod database;
mod deadline;
mod debug;
mod generic;
mod geo;
mod hash;
mod hotkeys;
mod hyperloglog;
pub(crate) mod info;
mod introspection;
mod lease;
mod list;
mod memory;
mod monitoring;
mod multi_pop;
mod persistence;
mod pubsub;
mod replication;
mod sampling;
mod scan;
mod scripting;
mod server;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod tracking;
mod transactions;

pub(crate) use connection::describe_client;
pub(crate) use pubsub::recount as recount_subscriptions;

use crate::command::Family;

/// What nearly every family needs.
mod prelude {
    pub use rondo_resp::Reply;

    pub use crate::command::{Categories, Family, KeyFlags, KeySpec, Merge, Way};
    pub use crate::config::EventClasses;
    pub use crate::{Args, Command, Context, Error, Event, Flags, Result};
}

pub(crate) fn families() -> Vec<Family> {
    vec![
        acl::family(),
        bitmap::family(),
        bloom::family(),
        client_control::family(),
        cluster::family(),
        cluster::server_family(),
        config::family(),
        connection::family(),
        database::family(),
        debug::family(),
        generic::family(),
        hash::family(),
        hotkeys::family(),
        hyperloglog::family(),
        geo::family(),
        info::family(),
        introspection::family(),
        lease::family(),
        list::family(),
        monitoring::family(),
        persistence::generic_family(),
        persistence::server_family(),
        memory::family(),
        pubsub::family(),
        replication::generic_family(),
        replication::server_family(),
        scripting::family(),
        server::family(),
        set::family(),
        sort::family(),
        sorted_set::family(),
        stream::family(),
        string::family(),
        tracking::family(),
        transactions::family(),
    ]
}
