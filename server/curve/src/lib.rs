//! The hit rate that recent traffic would get under LRU, at any size of the cache.
//!
//! A read hits if the keys that were used since its key's last use fit in the cache. Their bytes
//! are the read's *distance*. Only the keys whose hash is under a threshold are followed, and
//! each stands for the many that are not (SHARDS: Waldspurger and others, FAST 2015).
//!
//! Each shard has a [`Sampler`], which passes the uses of those keys to the one [`Curve`].
//! The threshold falls to bound the keys and the events in a second, and rises again. The sample
//! gives only the difference from the misses that really happened.

#![forbid(unsafe_code)]

mod history;
mod sampler;
mod stack;
mod tracker;

pub use sampler::{Curve, Sampler};
pub use tracker::{Event, Stored};
