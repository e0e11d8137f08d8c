//! What the commands of atomic slot migration need from whoever runs it. `rondo-migration`
//! implements it.

use crate::AllShards;
use crate::prelude::*;

pub trait SlotMigration: Send + Sync {
    /// Runs a client's subcommand of `CLUSTER`: `args.command().last_word()` says which.
    fn execute(&self, cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()>;

    /// Fails while any slot is on its way in or out.
    fn require_idle(&self) -> Result<()>;

    /// How many imports and exports have not ended.
    fn running_count(&self) -> usize;

    /// The writes that exports have yet to send.
    fn backlog_bytes(&self) -> usize;
}

/// Takes a connection's input for another thread, and is dropped when the connection closes.
pub trait Diversion: Send {
    fn receive(&self, bytes: &[u8]);

    /// Whether further input is to stay in the socket. It is asked again after each feed.
    fn is_full(&self) -> bool;
}
