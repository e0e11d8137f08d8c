//! The process and its threads.

use super::Directive;
use crate::config::MAX_SHARDS;
use crate::config::format::{FilePath, Integer};

pub const ROWS: &[Directive] = directives! {
    "dir" => dir: FilePath, Protected,
        "The working directory.";
    "shards" => shards: Integer(1, MAX_SHARDS as i64), Immutable,
        "Threads that serve clients, each with its share of the keys. At most 256.";
};
