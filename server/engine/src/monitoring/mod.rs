//! What the server remembers about the time that its work takes.
//!
//! Each shard keeps its own records, so that recording needs no lock. The commands that show them
//! hold all shards and merge them.

mod latencies;
mod meter;
pub mod metrics;
pub mod readiness;
mod secrets;
mod slow_log;
mod spikes;

pub use latencies::Latencies;
pub use meter::Meter;
pub use secrets::redacted;
pub use slow_log::{SlowCall, SlowLog};
pub use spikes::{Series, Spikes};
