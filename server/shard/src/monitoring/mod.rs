//! What the server remembers about the time and the traffic of its work.
//!
//! Each shard keeps its own records, so that recording needs no lock. The commands that show them
//! hold all shards and merge them.

mod command_log;
pub mod hotkeys;
mod latencies;
mod latency_events;
mod rate_counter;
mod secrets;
mod slot_stats;
mod stats;

pub use command_log::{CommandLog, LogKind, LoggedCall};
pub use latencies::Latencies;
pub use latency_events::{LatencyEvents, Series};
pub use rate_counter::RateCounter;
pub use secrets::redacted;
pub use slot_stats::{SlotStats, SlotUsage};
pub use stats::{CommandStats, SlowCalls, Stats, Traffic, TurnCounts};
