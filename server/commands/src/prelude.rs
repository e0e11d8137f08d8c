//! The imports that nearly every file of handlers needs.

pub use rondo_model::command::{Categories, Cost, KeyFlags, KeySpec, Merge, Route};
pub use rondo_model::{Args, Error, Event, EventClasses, Flags, Result};
pub use rondo_resp::Reply;
pub use rondo_shard::Keys;
pub use rondo_shard::keys::{Budget, PopBudget};

pub use crate::common::work;

/// Writes exactly one reply, or returns an error, which replaces whatever it has written.
pub type Handler = fn(&mut Keys, &mut Args, &mut Reply) -> Result<()>;
pub type Row = rondo_model::command::Row<Handler>;
pub type Family = rondo_model::command::Family<Handler>;
