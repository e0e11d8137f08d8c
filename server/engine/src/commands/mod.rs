//! The handlers, one module for each family. Adding a command means one row and one handler.

mod client_control;
mod connection;
mod generic;
mod pubsub;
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
        connection::family(),
        generic::family(),
        pubsub::family(),
        string::family(),
        tracking::family(),
        transactions::family(),
    ]
}
