//! The atomics and queues by which cores meet.
//!
//! In a release build they are those of `std` and `crossbeam`. In a debug build each access is also
//! shown to an observer, so that the simulator can count what cores write for each other.

#![forbid(unsafe_code)]

#[cfg(debug_assertions)]
mod observed;

#[cfg(not(debug_assertions))]
pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
pub use std::sync::atomic::{Ordering, fence};

#[cfg(not(debug_assertions))]
pub use crossbeam::queue::{ArrayQueue, SegQueue};
#[cfg(debug_assertions)]
pub use observed::*;
