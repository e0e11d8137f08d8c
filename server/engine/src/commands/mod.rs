//! The handlers, one module for each family. Adding a command means one row and one handler.

mod client_control;
mod config;
mod connection;
mod database;
mod deadline;
mod debug;
mod generic;
mod info;
mod pubsub;
mod scan;
mod server;
mod string;
mod tracking;
mod transactions;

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
        client_control::family(),
        config::family(),
        connection::family(),
        debug::family(),
        database::family(),
        generic::family(),
        info::family(),
        pubsub::family(),
        server::family(),
        string::family(),
        tracking::family(),
        transactions::family(),
    ]
}
