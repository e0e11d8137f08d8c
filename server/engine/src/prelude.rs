//! The names from other crates that the engine uses throughout. The engine's own items are
//! imported by name, so that each file shows which layers it depends on.

pub(crate) use std::borrow::Cow;
pub(crate) use std::collections::{BTreeMap, BTreeSet, VecDeque};
pub(crate) use std::ops::Range;
pub(crate) use std::sync::Arc;
pub(crate) use std::sync::atomic::Ordering;
pub(crate) use std::time::Duration;

pub(crate) use rondo_config::settings::{Pause, Routing, Settings, SharedMap, SlotRequest};
pub(crate) use rondo_config::{ClientLimit, Config, HostPort, OutputLimit, ShutdownOptions};
pub(crate) use rondo_model::client::{
    Address, Caller, Client, ClientFlags, ClientId, Gauge, Usage,
};
pub(crate) use rondo_model::command::{Control, Merge, Route};
pub(crate) use rondo_model::error::{
    AclError, ClusterError, DenialContext, PersistenceError, ReplicationError, ScriptError,
    SessionError,
};
pub(crate) use rondo_model::slot::shard_of;
pub(crate) use rondo_model::{
    Args, Command, Endpoints, Error, Flags, Position, SocketId, Targets, Transport,
};
pub(crate) use rondo_resp::number::parse_i64;
pub(crate) use rondo_resp::slot::{SLOT_COUNT, slot_of};
pub(crate) use rondo_resp::{Arguments, Mark, Output, Parser, Protocol, Reply, Requests};
pub(crate) use rondo_sequence::{NEVER, Published, RoundState, ShardSet};
pub(crate) use rondo_shard::delivery::{Charged, Delivery, QueuedDelivery};
pub(crate) use rondo_shard::effects::Effects;
pub(crate) use rondo_shard::keys::Wait;
pub(crate) use rondo_shard::monitoring::hotkeys::HotKeysSession;
pub(crate) use rondo_shard::state::Waiter;
pub(crate) use rondo_shard::subscriber_table::Topic;
pub(crate) use rondo_shard::{Keys, Shard};
pub(crate) use rondo_store::KeyHash;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
