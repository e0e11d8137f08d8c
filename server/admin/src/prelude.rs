//! What nearly every family needs.

pub use std::sync::Arc;

pub use rondo_engine::handler::{AllShardsHandler, Handler, SessionHandler};
pub use rondo_engine::scripts::HasPrograms;
pub use rondo_engine::{AllShards, Context};
pub use rondo_model::client::{Client, ClientFlags};
pub use rondo_model::command::{COMMANDS, Categories, Cost, KeyFlags, KeySpec, Route};
pub use rondo_model::error::{
    AclError, AdminError, ClusterError, PersistenceError, Quoted, ReplicationError, ScriptError,
    SessionError,
};
pub use rondo_model::{Args, Command, Error, Flags, REDIS_VERSION, Result};
pub use rondo_resp::{Arguments, Reply, glob};
pub use rondo_shard::monitoring::Stats;
pub use rondo_shard::subscriber_table::Topic;

/// The tips that make a cluster client send a command to every node, or to every master.
pub const ON_ALL_NODES: &str = "request_policy:all_nodes response_policy:all_succeeded";
pub const ON_ALL_MASTERS: &str = "request_policy:all_shards response_policy:all_succeeded";

pub type Row = rondo_model::command::Row<Handler>;
pub type Family = rondo_model::command::Family<Handler>;

/// A command that sees its connection and the server.
pub fn session_row(name: &'static str, arity: i32, handler: SessionHandler) -> Row {
    Row::new(name, arity, Handler::Session(handler))
}

/// A command that borrows all shards, and so may change what they share.
pub fn all_shards_row(name: &'static str, arity: i32, handler: AllShardsHandler) -> Row {
    Row::new(name, arity, Handler::AllShards(handler)).route(Route::AllShards)
}

/// `DEBUG` is admitted during a load, and so is a transaction that was queued before it. Neither
/// may save or promote half of the data.
pub fn refuse_while_loading(cx: &Context) -> Result<()> {
    if cx.settings().is_loading { Err(PersistenceError::Loading.into()) } else { Ok(()) }
}
