//! Key prefixes: finding a key's, and adding up what each holds.
//!
//! The settings hold the declared [`Prefixes`]. Each keyspace keeps a [`Tally`] of their keys and
//! bytes, and each shard their [`Counters`]. A [`Census`] finds prefixes that nobody has declared.

#![forbid(unsafe_code)]

mod census;
mod counters;
mod table;
mod tally;
mod trie;
mod usage;

pub use census::{Census, Found};
pub use counters::{Counters, Counts};
pub use table::{Declarations, Prefix, PrefixTable, Prefixes};
pub use tally::{Holding, TableHash, Tally, Weight};
pub use usage::{Quota, Usage};
