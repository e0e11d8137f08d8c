//! What the server remembers about the time that its work takes.
//!
//! Each shard keeps its own records, so that recording needs no lock. The commands that show them
//! hold all shards and merge them.

pub mod hotkeys;
mod latencies;
mod meter;
mod secrets;
mod slow_log;
mod spikes;
mod stats;

pub use latencies::Latencies;
pub use meter::Meter;
pub use secrets::redacted;
pub use slow_log::{SlowCall, SlowLog};
pub use spikes::{Series, Spikes};
pub use stats::{CommandStats, Stats, Traffic};
