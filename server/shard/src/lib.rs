//! A shard's state, and the gate through which its keys are read and changed.
//!
//! From the bottom up: [`monitoring`], [`eviction`], [`subscriber_table`], [`delivery`] and
//! [`effects`] are plain data. [`shared`] is what all shards have in common, [`state`] is one
//! shard's own, and [`Keys`] is the gate. Nothing here knows of connections, rounds, tasks or Lua.

#![forbid(unsafe_code)]

pub mod delivery;
pub mod effects;
pub mod eviction;
pub mod keys;
pub mod monitoring;
mod prelude;
pub mod shared;
pub mod snapshot;
pub mod state;
pub mod subscriber_table;
pub mod write_hold;

pub use keys::Keys;
pub use shared::Shared;
pub use state::Shard;
