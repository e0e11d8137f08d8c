//! What nearly every family needs.

use rondo_engine::handler::{AllShardsHandler, Handler, SessionHandler};
pub use rondo_engine::{AllShards, Context};
pub use rondo_model::command::{Categories, KeyFlags, KeySpec, Route};
pub use rondo_model::{Args, Command, Error, Flags, Result};
pub use rondo_resp::Reply;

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
