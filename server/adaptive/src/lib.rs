//! The adaptive eviction policy: evict the key with the fewest hits to expect for each byte and for
//! each unit of time that it stays (hit density: Beckmann, Chen and Cidon, NSDI 2018).
//!
//! A key's [`Usage`] gives its age and its class. Each shard has a [`Learner`], which counts the
//! hits for each class and age, and from a sample the keys that were waiting for one. Evicted keys
//! are remembered for a while and count in both, so the policy also learns what it should have
//! kept. All shards report to one [`Model`], so their ranks can be compared.
//!
//! Time is measured in keys added and evicted, as a share of all keys. Nothing here depends on the
//! request rate or on the size of the cache.

#![forbid(unsafe_code)]

mod evicted_keys;
mod evidence;
mod learner;
mod model;
mod usage;

pub use learner::Learner;
pub use model::Model;
pub use usage::Usage;
