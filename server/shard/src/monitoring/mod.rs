//! What the server remembers about the time that its work takes.
//!
//! Each shard keeps its own records, so that recording needs no lock. The commands that show them
//! hold all shards and merge them.

pub mod hotkeys;
mod latencies;
mod latency_events;
mod rate_counter;
mod secrets;
mod slow_log;
mod stats;

pub use latencies::Latencies;
pub use latency_events::{LatencyEvents, Series};
pub use rate_counter::RateCounter;
pub use secrets::redacted;
pub use slow_log::{SlowCall, SlowLog};
pub use stats::{CommandStats, Stats, Traffic};
