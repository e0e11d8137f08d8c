//! Snapshots and the append-only file.

use super::Directive;
use crate::config::format::{AppendOnly, SavePoints};

pub const ROWS: &[Directive] = directives! {
    "save" => save: SavePoints, Mutable,
        "When to write snapshots. Only the empty value, never, is accepted.";
    "appendonly" => appendonly: AppendOnly, Mutable,
        "Whether to log every write to disk. Only `no` is accepted.";
};
