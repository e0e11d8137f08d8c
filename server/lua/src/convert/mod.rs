//! Replies as Lua values, and Lua values as replies.

mod from_reply;
mod to_reply;

pub use from_reply::{push_error, push_reply, push_wrapped};
pub use to_reply::{error_of_table, write_result};

/// The field that marks an error table as counted in the error statistics.
const COUNTED_FIELD: &str = "ignore_error_stats_update";
