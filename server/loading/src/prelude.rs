//! The names from other crates that loading uses throughout.

pub(crate) use std::ops::Range;
pub(crate) use std::sync::Arc;
pub(crate) use std::sync::atomic::Ordering;
pub(crate) use std::time::Duration;

pub(crate) use rondo_model::client::Gauge;
pub(crate) use rondo_model::command::{Control, Route};
pub(crate) use rondo_model::slot::shard_of;
pub(crate) use rondo_model::{Command, Flags, Position, Targets};
pub(crate) use rondo_resp::number::parse_i64;
pub(crate) use rondo_resp::{Arguments, Output, Parser, Protocol, Reply, Requests};
pub(crate) use rondo_sequence::ShardSet;
pub(crate) use rondo_store::KeyHash;
