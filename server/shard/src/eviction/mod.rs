//! Which of a shard's keys are the best to evict.

mod meter;
mod pool;

pub use meter::{Meter, Rank};
pub(crate) use pool::{Pool, evictable_count};

/// The bounds of one slice of eviction, which also ends once the limit is kept.
#[derive(Clone, Copy)]
pub struct Errand {
    /// It frees this much however long that takes.
    pub least_bytes: usize,
    pub most_bytes: usize,
    pub time_ns: u64,
}

impl Errand {
    /// Only samples.
    pub const SAMPLING: Errand = Errand { least_bytes: 0, most_bytes: 0, time_ns: 0 };
}
