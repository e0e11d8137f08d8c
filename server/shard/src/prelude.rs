//! The names that most files of this crate use.

pub use std::collections::{BTreeMap, BTreeSet};
pub use std::sync::Arc;

pub use foldhash::HashMap;
pub use rondo_model::client::{Address, Client, ClientFlags, ClientId, Gauge};
pub use rondo_model::{Command, Error, Event, Position, Result, Targets};
pub use rondo_resp::{Arguments, Output, Protocol, Reply, Requests};
pub use rondo_sequence::{NEVER, ShardSet};
pub use rondo_store::{Databases, EntryRef, KeyHash, Keyspace, Kind, Slot, Typed};
pub use smallvec::SmallVec;

pub use crate::keys::{FreeReason, KeyLocation, Keys};
