//! Which of a shard's keys are the best to evict.

mod access_tracker;
mod pool;
mod recorder;

pub use access_tracker::{AccessTracker, Rank};
use pool::sample_scope;
pub(crate) use pool::{EvictionPool, Ranking, evictable_count};
pub(crate) use recorder::discard;
pub use recorder::{KeyId, UsageRecorder, follow_policy};

/// The bounds of one slice of eviction, which also ends once the limit is kept.
#[derive(Clone, Copy)]
pub struct EvictionSlice {
    /// The slice frees at least this much, however long that takes.
    pub least_bytes: usize,
    pub most_bytes: usize,
    pub time_ns: u64,
}

impl EvictionSlice {
    /// A slice that samples keys and evicts none.
    pub const SAMPLING: EvictionSlice = EvictionSlice { least_bytes: 0, most_bytes: 0, time_ns: 0 };
}
