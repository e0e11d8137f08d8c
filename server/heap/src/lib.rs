//! The memory that holds keys and values.
//!
//! A general allocator cannot tell which of its blocks are worth moving, and mixes data with
//! buffers that nobody can move. So whatever is allocated in a [`DataScope`] comes from pages of
//! our own, which all threads share. A page holds blocks of one size, a [`Mover`] empties the
//! sparse ones, and an empty page serves any size or goes back to the system.
//!
//! All this takes effect where [`Allocator`] is the global allocator. Under any other, the same
//! code runs on that allocator's blocks and finds no sparse page.

mod allocator;
mod cache;
mod class;
mod mover;
mod page;
mod pool;
mod size;

pub use allocator::{Allocator, Host};
pub use cache::{DataScope, flush_thread_cache, use_thread_cache};
pub use class::{reclaimable_bytes, slack_bytes};
pub use mover::{MoveCounts, Mover};
pub use pool::{active_bytes, idle_bytes, release_all, release_down_to, release_unused};
pub use size::{arc_bytes, block_bytes, roomy_bytes, shared_bytes, vec_bytes};
