//! What commands need from whoever keeps the files. `rondo-persist` implements it.

use crate::prelude::*;
use crate::{AllShards, Context};

/// Whether work in the background has begun, or waits for its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Started,
    Scheduled,
}

/// The steps of `DEBUG RELOAD`.
#[derive(Clone, Copy, Debug)]
pub struct Reload {
    pub saves: bool,
    pub flushes: bool,
    pub merges: bool,
}

pub trait Storage: Send + Sync {
    /// Writes the snapshot file here and now.
    fn save(&self, cx: &mut AllShards) -> Result<()>;

    fn save_in_background(&self, cx: &mut AllShards, may_schedule: bool) -> Result<Start>;

    /// In Unix seconds.
    fn last_save_time_s(&self) -> u64;

    /// Makes the append-only file anew, from the data.
    fn rewrite(&self, cx: &mut AllShards) -> Result<Start>;

    /// How many bytes the append-only file has ever been given.
    fn appended_bytes(&self) -> u64;

    /// The memory of what the append-only file has refused so far.
    fn unwritten_bytes(&self) -> usize;

    /// Whether that many of them are safe from a loss of power. If not, this asks for a sync.
    fn is_synced(&self, appended_bytes: u64) -> bool;

    fn reload_snapshot(&self, cx: &mut AllShards, steps: Reload) -> Result<()>;

    /// Loads the append-only file again. The caller must be alone in its round.
    fn reload_log(&self, cx: &mut AllShards) -> Result<()>;

    /// `FLUSHALL` has run.
    fn follow_flush(&self, cx: &mut AllShards);

    /// A master's snapshot is about to replace all data. The files stay as they are until the
    /// load has ended and [`Storage::follow_config`] is called.
    fn prepare_to_replace(&self, cx: &mut AllShards);

    /// The configuration has changed.
    fn follow_config(&self, cx: &mut AllShards);

    /// Saves what has to be saved. After an error the server has to go on.
    fn prepare_to_stop(&self, cx: &mut AllShards, options: ShutdownOptions) -> Result<()>;

    /// The fields of `INFO persistence`. `changes` counts all that the shards have ever made.
    fn report(&self, cx: &Context, changes: u64) -> Vec<(&'static str, String)>;

    fn reset_stats(&self);
}
