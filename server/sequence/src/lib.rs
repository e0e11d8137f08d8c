//! The one order of rounds, and how cores hand shards to each other.
//!
//! Nothing here knows what a round or a shard holds, so that loom can check all of it.

mod board;
mod parcel;
mod ring;
mod shard_set;

pub use board::{Board, NEVER, Seat};
pub use parcel::Parcel;
pub use ring::{Cursor, Full, Published, Sequence};
pub use shard_set::{MAX_SHARDS, ShardSet};

#[cfg(loom)]
use loom::sync::atomic;
#[cfg(not(loom))]
use std::sync::atomic;
