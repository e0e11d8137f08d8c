//! The one order of rounds, and how cores share the shards that run them: loans and the frontier.
//!
//! Nothing here knows what a round or a shard holds, so that loom can check all of it.

mod board;
mod frontier;
mod parcel;
mod ring;
mod round;
mod shard_set;

pub use board::{Board, HeldShard, NEVER};
pub use frontier::FrontierReader;
pub use parcel::Parcel;
pub use ring::{Cursor, Full, Published, Sequence};
pub use round::{Executor, RoundState};
pub use shard_set::{MAX_SHARDS, ShardSet};

#[cfg(loom)]
use loom::sync::atomic;
#[cfg(not(loom))]
use std::sync::atomic;
