//! The commands of the data types, one module for each family. Adding a command means one row and one
//! handler there. A handler reaches its keys through [`rondo_shard::Keys`], and can see nothing of
//! connections, rounds or scripts.

#![forbid(unsafe_code)]

mod bitmap;
mod bloom;
mod common;
mod database;
mod dump;
mod generic;
mod geo;
mod hash;
mod hyperloglog;
mod lease;
mod list;
mod prelude;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;

pub use database::flush;
pub use string::SET;

pub fn families() -> Vec<prelude::Family> {
    vec![
        bitmap::family(),
        bloom::family(),
        database::family(),
        generic::family(),
        hash::family(),
        hyperloglog::family(),
        geo::family(),
        lease::family(),
        list::family(),
        set::family(),
        sort::family(),
        sorted_set::family(),
        stream::family(),
        string::family(),
        dump::generic_family(),
        dump::server_family(),
    ]
}
