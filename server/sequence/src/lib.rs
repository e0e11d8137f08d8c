//! The one order of rounds, and how cores share the shards that run them: loans and the frontier.
//!
//! Nothing here knows what a round or a shard holds, so that loom can check all of it.

mod atomic_box;
mod frontier;
mod ring;
mod round;
mod scheduler;
mod shard_set;

pub use atomic_box::AtomicBox;
pub use frontier::FrontierReader;
pub use ring::{Full, Sequence};
pub use round::{Executor, Published, RoundState};
pub use scheduler::{NEVER, Scheduler};
pub use shard_set::{MAX_SHARDS, ShardSet};

#[cfg(loom)]
use loom::sync::{Arc, atomic};
#[cfg(not(loom))]
use {rondo_atomic as atomic, std::sync::Arc};
